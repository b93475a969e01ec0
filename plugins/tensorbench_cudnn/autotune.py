"""This module chooses the algorithm for `algo=auto`."""

import math
from collections.abc import Callable
from contextlib import suppress

import tensorbench as tb
from tensorbench_cudnn.candidates import GEMM, Candidates
from tensorbench_cudnn.library import CudnnError

FINALISTS = 2
"""This many algorithms are checked and timed in full. An estimate rests on a few samples, so it may
have the first two in the wrong order, and each further trial costs a check.
"""


def without_timing(candidates: Candidates) -> str:
    """Return the choice without autotuning: `gemm1x1` if it applies, or else the heuristic's."""
    allowed = candidates.allowed()
    return GEMM if GEMM in allowed else candidates.heuristic or allowed[0]


def fastest_correct(
    candidates: Candidates,
    estimate: Callable[[str, float], float],
    trial: Callable[[str], float],
) -> str:
    """Estimate every candidate's time, then check and time the best until enough have passed.

    Engines that compile a kernel take seconds each, so only the heuristic's pick is tried of them.
    """
    estimates: dict[str, float] = {}
    for name in candidates.allowed():
        if name == candidates.heuristic or not candidates.algorithms[name].compiles:
            with suppress(tb.Unsupported, CudnnError):
                estimates[name] = estimate(name, min(estimates.values(), default=math.inf))
    if not estimates:
        raise tb.Unsupported("cuDNN offered algorithms, and then ran none of them")
    finalists: dict[str, float] = {}
    for name in sorted(estimates, key=estimates.__getitem__):
        if (seconds := trial(name)) < math.inf:
            finalists[name] = seconds
        if len(finalists) == FINALISTS:
            break
    if not finalists:
        raise tb.WrongResult(f"all {len(estimates)} algorithms failed the check")
    return min(finalists, key=finalists.__getitem__)
