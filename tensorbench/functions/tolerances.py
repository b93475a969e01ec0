"""Reads `rtol=` and `atol=`: one number for all results, or numbers in the form of the result."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

Tolerance: TypeAlias = float | Sequence[Any] | Mapping[Any, Any] | None

Keys = tuple[Any, ...]
"""The indices, keys or attribute names that lead to one result."""


def require_tolerance(keyword: str, value: object) -> None:
    """Refuse anything but a number that is not negative, None, or tuples and dicts of those."""
    if isinstance(value, tuple | list | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            require_tolerance(keyword, part)
    elif not isinstance(value, Real | None):
        kinds = "a number, or a tuple or dict in the form of the result"
        raise TypeError(f"{keyword} must be {kinds}, not {type(value).__name__}")
    elif value is not None and not 0 <= float(value) < math.inf:
        raise ValueError(f"{keyword} cannot be {value}")


def for_each(keyword: str, given: Tolerance, results: Sequence[Keys]) -> list[float | None]:
    """Return the tolerance of each result. It is None where the derived bound is to hold."""
    if not isinstance(given, tuple | list | Mapping):
        return [given] * len(results)  # type: ignore[list-item]
    if not all(results):
        raise ValueError(f"{keyword} has a {type(given).__name__} where the result has one array")
    keys = list(dict.fromkeys(path[0] for path in results))
    parts = _by_key(keyword, given, keys)
    found: dict[Keys, float | None] = {}
    for key in keys:
        within = [path for path in results if path[0] == key]
        values = for_each(keyword, parts.get(key), [path[1:] for path in within])
        found.update(zip(within, values, strict=True))
    return [found[path] for path in results]


def _by_key(keyword: str, given: Any, keys: Sequence[Any]) -> Mapping[Any, Any]:
    if isinstance(given, Mapping):
        if unknown := [key for key in given if key not in keys]:
            known = ", ".join(map(repr, keys))
            raise ValueError(f"{keyword} names {unknown[0]!r}, but the result has only {known}")
        return given
    if len(given) == len(keys):
        return dict(zip(keys, given, strict=True))
    if all(isinstance(key, int) and key < len(given) for key in keys) and all(
        value is None for index, value in enumerate(given) if index not in keys
    ):
        return dict(enumerate(given))  # The result holds None or an empty array there too.
    raise ValueError(f"{keyword} has {len(given)} value(s) where the result has {len(keys)}")
