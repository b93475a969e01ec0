"""The look-up of an embedding table."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.api import Array, ArrayModule, Pass, Problem, Tensor, Uniform
from tensorbench.api.problem import REFILLED
from tensorbench.ops.rows import floats_only


class Gather(Problem):
    """Looks up `table[indices]`, for a table of [rows, columns] and `count` indices of int64.

    `count` may be several dimensions, which are joined.
    """

    name = "gather"

    def __init__(
        self, table: Sequence[int], count: int | Sequence[int], dtype: DTypeLike = "float32"
    ) -> None:
        floats_only(self.name, dtype)
        self.rows, self.columns = table
        self.count = math.prod(count) if isinstance(count, Sequence) else count
        indices = Tensor((self.count,), "int64", Uniform(0, self.rows - 1))
        self.inputs = [Tensor(table, dtype), indices]
        self.output = Tensor((self.count, self.columns), dtype)
        # A row that is looked up twice need be read only once.
        rows_read = round(self.rows * (1 - (1 - 1 / self.rows) ** self.count))
        row_bytes = self.output.nbytes // self.count
        self.bytes = rows_read * row_bytes + indices.nbytes + self.output.nbytes

    def reference(self, xp: ArrayModule, table: Array, indices: Array) -> Array:
        return table[indices]

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        passes = Pass(), replace(REFILLED, prepare=self._ask_for_both_ends)
        return [replace(one, exact=True, widen=False) for one in passes]

    def checking_bytes(self) -> int:
        table, _ = self.inputs
        return 2 * max(self.dtype.itemsize, 4) * (table.size + self.output.size)

    def _ask_for_both_ends(
        self, xp: ArrayModule, rng: np.random.Generator, table: Array, indices: Array
    ) -> None:
        indices[0] = 0
        indices[-2:] = self.rows - 1
