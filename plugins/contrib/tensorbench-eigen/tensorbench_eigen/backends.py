"""This module declares the two backends, and the way to give them an operation."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tensorbench as tb
from tensorbench_eigen import compilers, headers, kernels

Entries = Callable[[Any], Sequence[str]]


class EigenBackend(tb.Backend):
    def unavailable(self, options: Mapping[str, Any]) -> str | None:
        try:
            headers.include_folder()
            compilers.cxx()
            if self.device == "cuda":
                compilers.nvcc()
        except tb.Unsupported as missing:
            return str(missing)
        return super().unavailable(options)


cpu = EigenBackend("eigen", default=False)
cuda = EigenBackend(
    "eigen-cuda", "cuda", default=False, requires=["cupy"], install="make bench-peers-gpu"
)


def implement(operation: str, source: Path, entries: Entries | None = None) -> None:
    """Give both backends the operation of that name in the table of a C++ source file.

    `entries(problem)` may name several loops of the table instead, of which the fastest is timed.
    It may also raise `tb.Unsupported`.
    """

    def set_up(gpu: bool, problem: tb.Problem, *arrays: Any) -> tb.Loop:
        names = entries(problem) if entries else [operation]
        return kernels.set_up(source, names, gpu, problem, arrays)

    cpu.implements(operation, threaded=True)(partial(set_up, False))
    cuda.implements(operation)(partial(set_up, True))
