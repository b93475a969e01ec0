"""The argument of `-a`, which replaces an axis's values."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self, cast

from tensorbench.api import SIZE, Axis, UsageError, Value
from tensorbench.api.axes import Scalar, as_text, label
from tensorbench.plan.case import MAX_CASES

TYPE_AXIS = "dtype"
LARGEST_EXPONENT = 63
"""The largest exponent of `pow2`. No larger power fits in 64 bits."""

HELP = f"""\
-a SPEC replaces an axis's values. Quote it, or the shell reads the brackets.

  spec   := NAME=VALUES | NAME[pow2]=VALUES
  values := V | V,V,... | [V,V,...] | [START:END] | [START:END:STRIDE]

  N=640                 640
  N=[100,333]           100, 333; so does N=100,333
  N=[2:8:3]             2, 5, 8: the end is included if the stride reaches it
  N=[9:1:-4]            9, 5, 1
  N=4K                  4096; K, M and G are powers of 1024
  N[pow2]=[6:10:2]      64, 256, 1024: the values are exponents, from 0 to {LARGEST_EXPONENT}
  F=[3.5:4.2:0.6]       3.5, 4.1
  S=[ fo br , baz ]     "fo br", "baz": only blanks around a value are dropped
  T=8x128x64,16x16x16   the tuples (8, 128, 64) and (16, 16, 16)
  dtype=float16         one of the types that the benchmark declares

An axis keeps the type that it was declared with; strings and tuples take no
ranges. Before the first -b, a spec applies to every benchmark that has the
axis, and after a -b only to that one. tensorbench --list shows the axes.
A plan holds at most {MAX_CASES} cases.
"""

_SPEC = re.compile(
    r"\s*(?P<name>\w+)\s*(?:\[(?P<flag>[^][]*)\]\s*)?="
    r"(?:\s*\[(?P<listed>[^][]*)\]\s*|(?P<bare>[^][]*))"
)
# The lengths are bounded, because the values are computed exactly.
_WHOLE = re.compile(r"[+-]?[0-9]{1,100}[KMG]?", re.IGNORECASE)
_FLOAT = re.compile(
    r"[+-]?([0-9]{1,100}\.?[0-9]{0,100}|\.[0-9]{1,100})(E[+-]?[0-9]{1,3})?[KMG]?", re.IGNORECASE
)
_MULTIPLIERS = {"K": 2**10, "M": 2**20, "G": 2**30}


@dataclass(frozen=True)
class AxisSpec:
    """One `-a`. Its values stay text until an axis says what type they have."""

    text: str
    name: str
    items: tuple[str, ...]
    """The values, or a range's start, its end and perhaps its stride."""

    is_range: bool
    pow2: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _SPEC.fullmatch(text)
        if not match:
            raise _bad(text, "expected NAME=V, NAME=[V,V] or NAME=[START:END]; see --help-axes")
        flag, listed = (match["flag"] or "").strip(), match["listed"] or ""
        if flag not in ("", "pow2"):
            raise _bad(text, f"the only flag is pow2, not {flag!r}")
        is_range = ":" in listed and "," not in listed
        parts = (listed or match["bare"] or "").split(":" if is_range else ",")
        items = tuple(part.strip() for part in parts)
        if not all(items):
            raise _bad(text, "a value is missing")
        if is_range and len(items) > 3:
            raise _bad(text, "a range is [START:END] or [START:END:STRIDE]")
        return cls(text, match["name"], items, is_range, pow2=bool(flag))

    def values_for(self, axis: Axis) -> tuple[Value, ...]:
        """Return the values without repeats, in the type that the axis was declared with."""
        if all(isinstance(value, int) for value in axis.declared):
            return tuple(dict.fromkeys(self._integers(axis)))
        if self.pow2:
            raise self.error(f"pow2 is for integers, which {axis.name} does not hold")
        if any(isinstance(value, tuple) for value in axis.declared):
            if self.is_range:
                raise self.error(f"{axis.name} holds tuples, and takes no range")
            return tuple(dict.fromkeys(self._among_tuples(item, axis) for item in self.items))
        if any(isinstance(value, str) for value in axis.declared):
            return self._strings(axis)
        return tuple(dict.fromkeys(map(float, self._numbers(whole=False))))

    def error(self, cause: str) -> UsageError:
        """Return an error that quotes this argument."""
        return _bad(self.text, cause)

    def _strings(self, axis: Axis) -> tuple[Value, ...]:
        if self.is_range:
            raise self.error(f"{axis.name} holds strings, and takes no range")
        if axis.name != TYPE_AXIS:
            return tuple(dict.fromkeys(self.items))
        for item in self.items:
            if item not in axis.declared:
                raise self.error(f"{item!r} is not one of {', '.join(map(str, axis.declared))}")
        return tuple(value for value in axis.declared if value in self.items)

    def _among_tuples(self, item: str, axis: Axis) -> Value:
        """Return a declared value, or a new one with the types of a declared tuple like it."""
        for value in axis.declared:
            if item in (as_text(value), label(value)):
                return value
        tuples = [value for value in axis.declared if isinstance(value, tuple)]
        # A word may hold an x of its own, as "max" does.
        forms = ("x".join("(.+)" if isinstance(p, str) else "([^x]+)" for p in t) for t in tuples)
        found = next(filter(None, (re.fullmatch(form, item) for form in forms)), None)
        parts = found.groups() if found else item.split("x")
        scalars = [value for value in axis.declared if not isinstance(value, tuple)]
        if scalars and not found and (len(parts) == 1 or not all(map(_FLOAT.fullmatch, parts))):
            return self._like(item, scalars)
        # A single number is refused: `8,128` is more likely a misspelt tuple than two short ones.
        if not (found or (len(parts) > 1 and all(parts))):
            raise self.error(f"{axis.name} holds tuples such as {as_text(tuples[0])}, not {item!r}")
        every = [part for one in tuples for part in one]
        columns = list(zip(*(one for one in tuples if len(one) == len(parts)), strict=True))
        return tuple(self._like(p, columns[i] if columns else every) for i, p in enumerate(parts))

    def _like(self, item: str, declared: Iterable[Value]) -> Scalar:
        (value,) = replace(self, items=(item,)).values_for(Axis("", tuple(declared)))
        return cast(Scalar, value)

    def _integers(self, axis: Axis) -> list[int]:
        values = list(map(int, self._numbers(whole=True)))
        if self.pow2:
            if not all(0 <= value <= LARGEST_EXPONENT for value in values):
                raise self.error(f"an exponent must be from 0 to {LARGEST_EXPONENT}")
            values = [1 << value for value in values]
        if axis.is_size and min(values) < 1:
            raise self.error(f"{SIZE} must be at least 1")
        return values

    def _numbers(self, whole: bool) -> Iterable[Fraction | int]:
        """Return exact numbers, so that a range of floats neither misses nor overshoots its end."""
        numbers = [self._number(item, whole) for item in self.items]
        if not self.is_range:
            return numbers
        start, end, stride = (*numbers, 1)[:3]
        if not stride:
            raise self.error("the stride is zero")
        length = (end - start) // stride + 1
        if length < 1:
            raise self.error("the range is empty")
        if length > MAX_CASES:
            raise self.error(f"it has more values than the limit of {MAX_CASES} cases")
        return (start + index * stride for index in range(length))

    def _number(self, item: str, whole: bool) -> Fraction | int:
        if not (_WHOLE if whole else _FLOAT).fullmatch(item):
            raise self.error(f"{item!r} is not a {'whole ' if whole else ''}number")
        number = Fraction(item.upper().rstrip("KMG")) * _MULTIPLIERS.get(item[-1].upper(), 1)
        if abs(number) > sys.float_info.max:
            raise self.error(f"{item!r} is too large")
        return int(number) if whole else number


def _bad(text: str, cause: str) -> UsageError:
    return UsageError(f"bad axis {text!r}: {cause}")
