"""The formats of problems and solutions that `tensorbench judge` reads."""

import tensorbench as tb
from tensorbench_formats.kernelbench import KernelBench


@tb.hookimpl
def tensorbench_formats() -> list[tb.Format]:
    return [KernelBench()]
