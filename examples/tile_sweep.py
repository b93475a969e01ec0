"""This script finds the best tile size for a transpose, and plots the time of each size.

    python examples/tile_sweep.py

It needs matplotlib, and writes tile_sweep.png.
"""

import numpy as np

import tensorbench as tb


def whole(x, tile):
    return x.T.copy()


def tiled(x, tile):
    rows, columns = x.shape
    out = np.empty((columns, rows), x.dtype)
    for i in range(0, rows, tile):
        for j in range(0, columns, tile):
            out[j : j + tile, i : i + tile] = x[i : i + tile, j : j + tile].T
    return out


x = np.random.default_rng(0).standard_normal((1024, 1024), dtype=np.float32)


def make_arguments(tile):
    return x, tile


results = tb.sweep([whole, tiled], make_arguments, {"tile": [16, 32, 64, 256]}, name="transpose")
print(results)
results.raise_for_status()
results.plot().savefig("tile_sweep.png")
