"""What `algo=auto` picks."""

import math
from collections.abc import Callable
from contextlib import suppress

import tensorbench as tb
from tensorbench_cudnn.field import GEMM, Field
from tensorbench_cudnn.library import CudnnError

FINALISTS = 2


def without_timing(field: Field) -> str:
    allowed = field.allowed()
    return GEMM if GEMM in allowed else field.heuristic or allowed[0]


def fastest_right(
    field: Field,
    glance: Callable[[str, float], float],
    trial: Callable[[str], float],
) -> str:
    """Glance at every candidate, then check and time the best until enough have passed.

    Engines that compile a kernel take seconds each, so only the heuristic's pick is tried of them.
    """
    glances: dict[str, float] = {}
    for name in field.allowed():
        if name == field.heuristic or not field.algorithms[name].compiles:
            with suppress(tb.Unsupported, CudnnError):
                glances[name] = glance(name, min(glances.values(), default=math.inf))
    if not glances:
        raise tb.Unsupported("cuDNN offered algorithms, and then ran none of them")
    finalists: dict[str, float] = {}
    for name in sorted(glances, key=glances.__getitem__):
        if (seconds := trial(name)) < math.inf:
            finalists[name] = seconds
        if len(finalists) == FINALISTS:
            break
    if not finalists:
        raise tb.WrongResult(f"all {len(glances)} algorithms failed the check")
    return min(finalists, key=finalists.__getitem__)
