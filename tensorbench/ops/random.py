"""The one operation without a right answer. It is checked by its statistics."""

from numpy.typing import DTypeLike

from tensorbench.ops.problem import Problem, Tensor


class Random(Problem):
    """Uniform values in [0, 1), new at each call."""

    name = "random"

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        self.output = Tensor((n, n), dtype)
