"""`--stopping-criterion entropy`: stop once new samples no longer tell anything new."""

import math
import sys
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

from tensorbench.api import Criterion, Option
from tensorbench.api.parsers import fraction, non_negative

WINDOW = 299
"""The line is fitted to this many of the latest entropies, as in NVBench."""

ONE = 2**60
"""The fit is in fixed point, so that its sums do not drift however long the window slides."""


class Entropy(Criterion):
    """NVBench's criterion of that name, whose defaults it has."""

    name = "entropy"
    parameters = (
        Option("--max-angle", "steepest rise of the entropy", non_negative, 0.048, "DEGREES"),
        Option("--min-r2", "least R^2 of the line fitted to it", fraction, 0.36, "R2"),
    )
    step = 0.001

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._count = 0
        self._repeats: Counter[float] = Counter()
        self._sum_of_terms = 0.0
        self._line = _SlidingLine()

    def add(self, seconds: float) -> None:
        self._count += 1
        self._repeats[seconds] += 1
        repeats = self._repeats[seconds]
        self._sum_of_terms += _term(repeats) - _term(repeats - 1)
        self._line.add(max(0.0, math.log2(self._count) - self._sum_of_terms / self._count))

    def finished(self) -> bool:
        return self._count % 2 == 0 and not self.unmet()

    def unmet(self) -> list[str]:
        if self._count < 2:
            return ["--max-angle", "--min-r2"]
        slope, r2 = self._line.fit()
        met = {
            "--max-angle": math.degrees(math.atan(slope)) <= self.options["max_angle"],
            "--min-r2": r2 >= self.options["min_r2"],
        }
        return [flag for flag, holds in met.items() if not holds]


def _term(repeats: int) -> float:
    return repeats * math.log2(repeats) if repeats else 0.0


class _SlidingLine:
    """The least-squares line through the latest values, against 0, 1, 2 and so on."""

    def __init__(self) -> None:
        self._values: deque[int] = deque()
        self._sum_y = self._sum_yy = self._sum_xy = 0

    def add(self, value: float) -> None:
        if len(self._values) == WINDOW:
            oldest = self._values.popleft()
            self._sum_y -= oldest
            self._sum_yy -= oldest**2
            self._sum_xy -= self._sum_y  # Every other value moves one place to the left.
        y = round(value * ONE)
        self._sum_y += y
        self._sum_yy += y**2
        self._sum_xy += len(self._values) * y
        self._values.append(y)

    def fit(self) -> tuple[float, float]:
        """Return the slope and R^2. There must be two values or more."""
        n = len(self._values)
        # Variances and the covariance, each times n^2.
        xx = n**2 * (n**2 - 1) // 12
        xy = n * self._sum_xy - n * (n - 1) // 2 * self._sum_y
        yy = n * self._sum_yy - self._sum_y**2
        flat = yy / (n * ONE) ** 2 < sys.float_info.epsilon
        return xy / (xx * ONE), 1.0 if flat else xy**2 / (xx * yy)
