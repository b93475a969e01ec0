"""The right answer on one filling of the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tensorbench.api import Array, ArrayModule, Problem, results_of, traits
from tensorbench.api.dtypes import comparable
from tensorbench.verify.float8 import readable

KEEPS_ROWS = "keeps rows"


@dataclass(frozen=True, eq=False)
class Reference:
    """One filling of the inputs. Its right answer is computed when it is first needed."""

    xp: ArrayModule
    problem: Problem
    originals: Sequence[Array]
    """The inputs as they were before the kernel ran, in their own types."""

    widen: bool = False
    """Whether the problem gets them in 64 bits."""

    whole: Self | None = None
    """The filling of which these are some rows."""

    memo: dict[Any, Any] = field(default_factory=dict, init=False)
    """Holds whatever else is computed from these inputs, for as long as the right answer is."""

    _runs: dict[tuple[int, int], Self] = field(default_factory=dict, init=False)

    @cached_property
    def inputs(self) -> Sequence[Array]:
        """The inputs as the problem's methods get them."""
        return list(map(self._converted, self.originals))

    @cached_property
    def values(self) -> list[Array]:
        """The right answer, as one array for each result."""
        # A reference may overwrite its inputs, so it gets copies. Runs of rows share some inputs.
        protected = self.widen and not self.whole
        inputs = list(map(self._converted, self.originals)) if protected else self.inputs
        values = self.problem.reference(self.xp, *inputs)
        count = len(results_of(self.problem))
        if count > 1 and not (isinstance(values, tuple | list) and len(values) == count):
            raise ValueError(f"the reference must return a tuple of {count} arrays")
        several = count > 1 or (isinstance(values, tuple) and len(values) == 1)
        return list(map(self.xp.asarray, values if several else [values]))

    def of_rows(self, rows: slice) -> Self:
        """Return the reference of some rows. Unless rows are kept, that frees the last one."""
        if (key := (rows.start, rows.stop)) not in self._runs:
            if KEEPS_ROWS not in self.memo:
                self._forget_rows()
            originals = self.problem.inputs_of_rows(rows, *self.originals)
            sources = set(map(_owner_of_memory, self.originals))
            if not sources.issuperset(map(_owner_of_memory, originals)):
                # They are computed, and not only selected, so they need the wide inputs.
                originals = self.problem.inputs_of_rows(rows, *self.inputs)
            self._runs[key] = replace(self, originals=originals, whole=self)
        return self._runs[key]

    def keep_rows(self) -> None:
        """Keep the reference of each run of rows from now on, for other kernels to use."""
        self.memo[KEEPS_ROWS] = True

    @property
    def is_computed(self) -> bool:
        return "values" in vars(self)

    def forget(self) -> None:
        """Free all that was computed. It is computed again if it is needed."""
        self._forget_rows()
        self.memo.clear()
        for name in ("inputs", "values"):
            vars(self).pop(name, None)

    def _forget_rows(self) -> None:
        while self._runs:
            self._runs.popitem()[1].forget()

    def _converted(self, array: Array) -> Array:
        if self.whole and any(array is original for original in self.whole.originals):
            # Every run of rows needs all of this input, so it is converted only once.
            if (key := ("converted", id(array))) not in self.whole.memo:
                self.whole.memo[key] = self.whole._converted(array)
            return self.whole.memo[key]
        array = readable(self.xp, array)
        if not self.widen:
            return comparable(array)
        if traits(array.dtype).is_float:
            return array.astype(np.float64)
        return array.astype(np.uint64 if array.dtype == np.uint64 else np.int64)


def _owner_of_memory(array: Array) -> int:
    while (base := getattr(array, "base", None)) is not None:
        array = base
    return id(array)
