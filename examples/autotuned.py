"""This plugin tries several kernels during set-up, and keeps the fastest one that is right.

    tensorbench -p examples/autotuned.py shuffling/640/ --backend tiled,numpy --quick

The table gets a column for the tile size that it chose.
"""

from itertools import product

import numpy as np

import tensorbench as tb

tiled = tb.Backend("tiled")


def transposer(a, out, tile):
    spans = [slice(start, start + tile) for start in range(0, len(a), tile)]
    tiles = [(out[i, j], a[j, i].T) for i, j in product(spans, spans)]

    def run():
        for destination, source in tiles:
            np.copyto(destination, source)

    return run


@tiled.implements("shuffling")
def with_the_best_tile(problem, a, out):
    context = tb.context()
    candidates = {tile: transposer(a, out, tile) for tile in (32, 64, 128)}
    best = min(candidates, key=lambda tile: context.trial(candidates[tile]))
    context.note("tile", best)
    return candidates[best]


@tb.hookimpl
def tensorbench_backends():
    return [tiled]


@tb.hookimpl
def tensorbench_metrics():
    return [tb.Metric("tile", title="tile")]
