"""The right answer on one filling of the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from tensorbench.api import Array, ArrayModule, Problem, results_of


@dataclass(frozen=True)
class Reference:
    """One filling of the inputs. Its right answer is computed when it is first needed."""

    xp: ArrayModule
    problem: Problem
    inputs: Sequence[Array]
    """Copies of the inputs, taken before the kernel ran."""

    protected: bool = False
    """Whether the problem's reference gets copies of those, which it may then overwrite."""

    @cached_property
    def values(self) -> list[Array]:
        """The right answer, as one array for each result."""
        inputs = [array.copy("K") for array in self.inputs] if self.protected else self.inputs
        values = self.problem.reference(self.xp, *inputs)
        count = len(results_of(self.problem))
        if count > 1 and not (isinstance(values, tuple | list) and len(values) == count):
            raise ValueError(f"the reference must return a tuple of {count} arrays")
        several = count > 1 or (isinstance(values, tuple) and len(values) == 1)
        return list(map(self.xp.asarray, values if several else [values]))

    def of_rows(self, rows: slice) -> Self:
        inputs = self.problem.inputs_of_rows(rows, *self.inputs)
        return replace(self, inputs=inputs, protected=False)
