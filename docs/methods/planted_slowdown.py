"""This plugin tests `compare`: SLOWDOWN=2 makes one case, `memcpy` at SLOW_N, twice as slow."""

import os

import numpy as np

import tensorbench as tb

SLOWDOWN = float(os.environ.get("SLOWDOWN", "1"))
SLOW_N = int(os.environ.get("SLOW_N", "640"))

cpu = tb.Backend("planted")
gpu = tb.Backend("planted-cuda", device="cuda")


def repeated(call, times):
    def loop(iterations):
        for _ in range(round(iterations * times)):
            call()

    return tb.Loop(loop)


for backend in (cpu, gpu):

    @backend.implements("memcpy")
    def copy(problem, a, out):
        return repeated(lambda: np.positive(a, out=out), SLOWDOWN if len(a) == SLOW_N else 1)

    @backend.implements("shuffling")
    def transpose(problem, a, out):
        return repeated(lambda: np.positive(a.T, out=out), 1)


@tb.hookimpl
def tensorbench_backends():
    return [cpu, gpu]
