"""The `cuda` device, and the `cupy` and `cupy-stock` backends. Only a worker imports CuPy."""

import tensorbench as tb
from tensorbench_cupy import stock, tuned
from tensorbench_cupy.device import Cuda
from tensorbench_cupy.options import OPTIONS


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [tuned.backend, stock.backend]


@tb.hookimpl
def tensorbench_devices() -> list[tb.Device]:
    return [Cuda()]


@tb.hookimpl
def tensorbench_options() -> list[tb.Option]:
    return OPTIONS
