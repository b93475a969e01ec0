"""The argument of `-a`, which replaces an axis's values."""

import math
import re
from dataclasses import dataclass
from typing import Self

from tensorbench.errors import UsageError
from tensorbench.plan.axes import SIZE, Axis, Value

TYPE_AXIS = "dtype"

_SPEC = re.compile(r"\s*(?P<name>\w+)\s*=\s*(?:\[(?P<listed>[^][]*)\]|(?P<bare>[^][]*))\s*")


@dataclass(frozen=True)
class AxisSpec:
    text: str
    name: str
    items: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _SPEC.fullmatch(text)
        items = (match["listed"] or match["bare"] or "").split(",") if match else []
        if not match or not all(item.strip() for item in items):
            raise UsageError(f"bad axis {text!r}: expected NAME=VALUE or NAME=[VALUE,VALUE]")
        return cls(text, match["name"], tuple(item.strip() for item in items))

    def values_for(self, axis: Axis) -> tuple[Value, ...]:
        """The values, in the type that the axis was declared with."""
        values = dict.fromkeys(self._convert(item, axis) for item in self.items)
        if axis.name == TYPE_AXIS:
            return tuple(value for value in axis.declared if value in values)
        return tuple(values)

    def _convert(self, item: str, axis: Axis) -> Value:
        if all(isinstance(value, int) for value in axis.declared):
            if not re.fullmatch(r"[+-]?\d{1,100}", item):
                raise self._error(f"{item!r} is not a whole number")
            if axis.name == SIZE and int(item) < 1:
                raise self._error(f"{SIZE} must be at least 1")
            return int(item)
        if not any(isinstance(value, str) for value in axis.declared):
            return self._finite(item)
        if axis.name == TYPE_AXIS and item not in axis.declared:
            raise self._error(f"{item!r} is not one of {', '.join(map(str, axis.declared))}")
        return item

    def _finite(self, item: str) -> float:
        try:
            if math.isfinite(float(item)):
                return float(item)
        except ValueError:
            pass
        raise self._error(f"{item!r} is not a number")

    def _error(self, cause: str) -> UsageError:
        return UsageError(f"bad axis {self.text!r}: {cause}")
