"""Axes: the named parameters that a benchmark or a backend is swept over."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np

Scalar: TypeAlias = int | float | str
Value: TypeAlias = Scalar | tuple[Scalar, ...]

SIZE = "N"
"""The axis that `range` and `arg` fill."""

IMPLIED = {"math": ("tf32",)}
"""The values that count as declared methods on an axis of this name, even without `methods=`."""

log = logging.getLogger(__name__)


def as_text(value: object) -> str:
    """Spell a value as `-a` takes it, so that a tuple is `8x128x64`."""
    return "x".join(map(str, value)) if isinstance(value, tuple) else str(value)


def label(value: object) -> str:
    """Spell a value for a case's name, where '/' and ':' have a meaning."""
    return re.sub(r"[/:\s]", "_", as_text(value))


@dataclass(frozen=True)
class Axis:
    """A named parameter, and the values that it was declared with."""

    name: str
    declared: tuple[Value, ...]
    default: Value | None = None
    methods: tuple[str, ...] = ()
    """The values that declare the approximate method of the same name."""

    by_keyword: bool = False
    """Whether a benchmark takes it by keyword, which makes even an `N` an ordinary axis."""

    @classmethod
    def declare(
        cls, name: str, values: Iterable[Value], default: Value | None, methods: Iterable[str] = ()
    ) -> Self:
        """Make an axis from a plugin's declaration, or raise ValueError."""
        plain = list(map(_plain, values))
        if not name.isidentifier():
            raise ValueError(f"an axis is passed by keyword, so {name!r} cannot name one")
        if not plain or not all(map(_is_value, plain)):
            raise ValueError(
                f"the axis {name} needs integers, floats or strings, or tuples of them, not {plain}"
            )
        if default is not None and default not in plain:
            raise ValueError(f"the default {default!r} is not a value of the axis {name}")
        methods = tuple(methods)
        implied = [method for method in IMPLIED.get(name, ()) if method not in methods]
        if any(method in plain for method in implied):
            log.warning(
                f"{name}={implied[0]} gets a wider bound, but its axis does not say so; "
                f"declare the axis with methods={implied}"
            )
        return cls(name, tuple(dict.fromkeys(plain)), _plain(default), (*methods, *implied))

    @property
    def values(self) -> tuple[Value, ...]:
        """The values that run unless `-a` says otherwise."""
        return self.declared if self.default is None else (self.default,)

    @property
    def is_size(self) -> bool:
        """Whether it is the axis that `range` and `arg` fill."""
        return self.name == SIZE and not self.by_keyword


def _plain(value: Any) -> Any:
    """Convert NumPy's scalars to Python's, which is how a results file gives them back."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _is_value(value: object) -> bool:
    parts = value if isinstance(value, tuple) else (value,)
    return bool(parts) and all(isinstance(part, Scalar) for part in parts)
