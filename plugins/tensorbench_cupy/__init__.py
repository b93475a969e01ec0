"""This plugin offers the `cupy` and `cupy-stock` backends. Only a worker imports CuPy."""

import tensorbench as tb
from tensorbench_cupy import stock, tuned


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [tuned.backend, stock.backend]
