"""How far an output may be from the reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tensorbench.ops.problem import SAFETY, Array, ArrayModule, Problem
from tensorbench.ops.sums import Sum

HALF_ROUNDOFF = 2.0**-11
"""Of half precision, and of TF32, which has as many digits."""

HALF_UNDERFLOW = 2.0**-25


@dataclass(frozen=True)
class Tolerance:
    exact: bool = False
    """The output must equal the reference, rounded to the output's type."""

    tf32: bool = False
    """The case's name admits that its products are made in TF32."""

    def bound(
        self, xp: ArrayModule, problem: Problem, reference: Array, inputs: Sequence[Array]
    ) -> Any:
        if self.exact:
            return 0.0
        bound = problem.error_bound(xp, reference, *inputs)
        if self.tf32 and isinstance(problem, Sum):
            bound = xp.maximum(bound, SAFETY * HALF_ROUNDOFF * (problem.spread + abs(reference)))
        if problem.output.dtype == "float16":
            bound = bound + HALF_ROUNDOFF * abs(reference) + HALF_UNDERFLOW
        return bound
