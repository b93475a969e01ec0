"""This plugin has a kernel that takes a known 200 us, and a benchmark that adds 300 us untimed."""

import time

import numpy as np

import tensorbench as tb


def spin(microseconds: float) -> None:
    end = time.perf_counter() + microseconds / 1e6
    while time.perf_counter() < end:
        pass


waiting = tb.Backend("busy-wait")


@waiting.implements("memcpy")
def copy(problem, a, out):
    def run():
        np.copyto(out, a)
        spin(200)

    return run


def with_stopped_time(state: tb.State) -> None:
    for _ in range(state.iterations):
        spin(200)
        state.stop_timing()
        spin(300)
        state.start_timing()


tb.benchmark(with_stopped_time)


@tb.hookimpl
def tensorbench_backends():
    return [waiting]
