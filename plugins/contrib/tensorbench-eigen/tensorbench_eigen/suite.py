"""Where each operation of the suite is, among the C++ files."""

from pathlib import Path

import tensorbench as tb
from tensorbench_eigen.backends import Entries
from tensorbench_eigen.build import SOURCES

MOVEMENT, ELEMENTWISE = SOURCES / "movement.cpp", SOURCES / "elementwise.cpp"
SUMS, CONTRACTION = SOURCES / "sums.cpp", SOURCES / "contraction.cpp"


def _sum(problem: tb.Problem) -> list[str]:
    if problem.dtype == "float16":
        raise tb.Unsupported("Eigen accumulates half precision in half precision")
    return [problem.name]


def _convolution(problem: tb.ops.Convolution) -> list[str]:
    """A filter of one row or column can also be given to Eigen as a vector."""
    as_vector = {"convolution along x": problem.ky == 1, "convolution along y": problem.kx == 1}
    return _sum(problem) + [entry for entry, applies in as_vector.items() if applies]


def _random(problem: tb.Problem) -> list[str]:
    if tb.context().stream:
        tb.context().note("generator", "reseeded for each packet, or GPU threads repeat each other")
    return [problem.name]


OPERATIONS: dict[str, tuple[Path, Entries | None]] = {
    "memcpy": (MOVEMENT, None),
    "typeCasting": (MOVEMENT, None),
    "slicing": (MOVEMENT, None),
    "rowChip": (MOVEMENT, None),
    "colChip": (MOVEMENT, None),
    "shuffling": (MOVEMENT, None),
    "padding": (MOVEMENT, None),
    "striding": (MOVEMENT, None),
    "broadcasting": (MOVEMENT, None),
    "random": (ELEMENTWISE, _random),
    "coeffWiseOp": (ELEMENTWISE, None),
    "algebraicFunc": (ELEMENTWISE, None),
    "transcendentalFunc": (ELEMENTWISE, None),
    "reduction": (SUMS, _sum),
    "colReduction": (SUMS, _sum),
    "fullReduction": (SUMS, _sum),
    "convolution": (SUMS, _convolution),
    "contraction": (CONTRACTION, _sum),
}


def sources(dtype: str) -> list[Path]:
    """The files that the suite needs in that type, the slowest to compile first."""
    everywhere = [MOVEMENT, ELEMENTWISE]
    return everywhere if dtype == "float16" else [CONTRACTION, SUMS, *everywhere]
