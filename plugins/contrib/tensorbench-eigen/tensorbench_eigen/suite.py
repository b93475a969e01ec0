"""This module says which C++ file has each operation of the suite, and what Eigen cannot do."""

from pathlib import Path
from typing import Any

import tensorbench as tb
from tensorbench_eigen.build import SOURCES

# The slowest to compile comes first.
FAMILIES = {
    "contraction": ["contraction"],
    "movement": [
        "memcpy",
        "typeCasting",
        "slicing",
        "rowChip",
        "colChip",
        "shuffling",
        "padding",
        "striding",
        "broadcasting",
    ],
    "convolution": ["convolution"],
    "reduction": ["reduction", "colReduction", "fullReduction"],
    "elementwise": ["random", "coeffWiseOp", "algebraicFunc", "transcendentalFunc"],
}


def source_of(family: str) -> Path:
    return SOURCES / f"{family}.cpp"


def why_unsupported(family: str, dtype: str, gpu: bool) -> str | None:
    if dtype == "float16" and family in ("reduction", "contraction", "convolution"):
        return "Eigen accumulates half precision in half precision"
    if dtype == "float64" and gpu and family in ("contraction", "convolution"):
        return "Eigen's GPU kernel does not compile in double precision"
    return None


def entries(family: str, problem: Any) -> list[str]:
    """Return the loops in the family's table that solve the problem."""
    context = tb.context()
    gpu = context.stream != 0
    if reason := why_unsupported(family, problem.dtype.name, gpu):
        raise tb.Unsupported(reason)
    if gpu and problem.name == "random":
        context.note("generator", "reseeded for each packet, or GPU threads repeat each other")
    if family != "convolution":
        return [problem.name]
    # A filter of one row or column can also be given to Eigen as a vector.
    as_vector = {"convolution along x": problem.ky == 1, "convolution along y": problem.kx == 1}
    return [problem.name, *(entry for entry, applies in as_vector.items() if applies)]
