"""The plugin behind the results files: a row of each kind, and Ctrl-C at a chosen moment."""

import os
import signal
import time
from pathlib import Path

import numpy as np

import tensorbench as tb

moody = tb.Backend("moody")


def count_set_up():
    """The number of this set-up, among those of all workers."""
    with Path("set-ups").open("a") as log:
        log.write(".")
        number = log.tell()
    if str(number) == os.getenv("INTERRUPT_AT_SET_UP"):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)
    return number


@moody.implements("memcpy")
def copy(problem, a, out):
    tb.context().note("choice", f"plan {count_set_up()}")
    tb.context().note("library", "numpy | copyto")
    return lambda: np.copyto(out, a)


@moody.implements("shuffling")
def forget_to_transpose(problem, a, out):
    return lambda: np.copyto(out, a)


@moody.implements("striding")
def crash(problem, a, out):
    raise RuntimeError("out of luck")


@moody.implements("colChip")
def decline(problem, a, out):
    raise tb.Unsupported("no chips today")


def sort(state, n):
    data = np.arange(n)
    for _ in range(state.iterations):
        np.sort(data)
    state.set_bytes_processed(data.nbytes * state.iterations)


tb.benchmark(sort).arg(10)


@tb.hookimpl
def tensorbench_backends():
    return [moody]
