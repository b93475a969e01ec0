"""This module defines what classic algorithms, engines and `gemm1x1` have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, TypeAlias

import tensorbench as tb
from tensorbench_cuda import Array, Launch

Method: TypeAlias = Literal["direct", "fft", "winograd"]

_NAN_BYTE = 0xFF
"""Memory that is filled with this byte is NaN in every floating-point type."""


@dataclass(frozen=True)
class Arithmetic:
    """An arithmetic says in which precision a layer is to be computed."""

    compute: str | None = None
    """This names the type of the sums. None means float32, or float64 for float64 tensors."""

    math: Literal["strict", "default", "tensor_op"] = "strict"
    """All values but `strict` let float32 be rounded to TF32. Other types may always use tensor
    cores.
    """


class Algorithm(ABC):
    """An algorithm is one way to compute one layer.

    Any member that asks cuDNN may raise tb.Unsupported.
    """

    name: str
    """The name is the same in every process, and fits in a case's name."""

    kind: Literal["classic", "engine", "gemm"]

    number: int | None = None
    """This is the number by which a denylist knows a classic algorithm or an engine."""

    tensor_ops: bool = False
    """This is true if a classic algorithm is asked to use tensor cores, or an engine says it does.
    """

    method: Method = "direct"

    tf32: bool = False
    """This is true if it may round float32 inputs to TF32."""

    accumulates_in_half: bool = False

    reduces_in_low_precision: bool = False
    """This is true if partial sums may be rounded to the output's type before they are added."""

    compiles: bool = False
    """This is true if binding it compiles a kernel, which takes seconds."""

    @property
    @abstractmethod
    def workspace_bytes(self) -> int: ...

    @abstractmethod
    def bind(self, first: Array, second: Array, out: Array) -> Launch:
        """Return a launch on these operands, in the problem's order. It owns its workspace."""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"


def poisoned_workspace(nbytes: int, stream: int) -> Array:
    """Return a workspace full of NaN, which exposes an algorithm that reads it before writing."""
    import cupy

    try:
        workspace = cupy.empty(nbytes, "uint8")
    except cupy.cuda.memory.OutOfMemoryError:
        raise tb.Unsupported(f"no room for a workspace of {nbytes / 2**20:.0f} MiB") from None
    if nbytes:
        cupy.cuda.runtime.memsetAsync(workspace.data.ptr, _NAN_BYTE, nbytes, stream)
    return workspace
