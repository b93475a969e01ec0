"""Reads what a user passes to `timeit` and `sweep`, and refuses what does not fit."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from numbers import Integral, Real
from typing import Any

import numpy as np

from tensorbench.api import Value
from tensorbench.api.axes import label
from tensorbench.functions.arguments import Arguments, Function
from tensorbench.functions.inspection import CheckSettings
from tensorbench.functions.tolerances import require_tolerance
from tensorbench.results.outcomes import LARGEST
from tensorbench.verify.precisions import MATHS

Functions = Function | Sequence[Function] | Mapping[str, Function]
Keywords = Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None
Count = float | Callable[..., float] | None

LONGEST_KEYWORDS = 40
"""A `functools.partial` is named with its keywords up to this length, half a terminal's line."""


def check_settings(reference: Any, rtol: Any, atol: Any, check: Any, inplace: Any) -> CheckSettings:
    """Validate the keywords that say how functions are checked."""
    require("reference", reference, reference is None or callable(reference), "a function")
    require(
        "check", check, isinstance(check, bool | None) or callable(check), "a function or False"
    )
    require_tolerance("rtol", rtol)
    require_tolerance("atol", atol)
    check = None if check is True else check
    if check is not None and (rtol, atol) != (None, None):
        raise ValueError("check replaces the comparison, so it takes no rtol or atol")
    several = isinstance(inplace, Iterable) and not isinstance(inplace, str)
    positions = list(inplace) if several else [inplace]
    return CheckSettings(_truthy(reference), rtol, atol, check, positions)


def math_by_name(given: object, functions: Mapping[str, Function]) -> dict[str, str]:
    """Return the lower precision of each function that declares one, by the function's name."""
    if not isinstance(given, Mapping):
        given = dict.fromkeys(functions, given)
    declared: dict[str, str] = {}
    for key, precision in given.items():
        names = [name for name, function in functions.items() if key in (name, function)]
        if not names:
            raise ValueError(f"math names {key!r}, but the functions are {', '.join(functions)}")
        if precision is None:
            continue
        if not (isinstance(precision, str) and precision in MATHS):
            raise ValueError(f"math is one of {', '.join(MATHS)}, not {precision!r}")
        declared |= dict.fromkeys(names, precision)
    return declared


def by_name(functions: Functions) -> dict[str, Function]:
    """Name each function. One whose name is taken gets a number, as in `f#2`."""
    if isinstance(functions, Mapping):
        pairs = [(str(name), function) for name, function in functions.items()]
    else:
        several = isinstance(functions, Iterable) and not callable(functions)
        listed: Any = functions if several else [functions]
        pairs = [(_name_of(function), function) for function in listed]
    if not pairs:
        raise ValueError("there is no function to time")
    named: dict[str, Function] = {}
    for name, function in pairs:
        require("each of functions", function, callable(function), "a function")
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise TypeError(f"{name} is async or a generator, so calling it does no work")
        numbered = (f"{name}#{number}" for number in range(2, len(pairs) + 2))
        named[next(one for one in (name, *numbered) if one not in named)] = _truthy(function)
    return named


def _truthy(function: Any) -> Any:
    """Hide a function's length, by which `if` would judge it. A compiled module's even raises."""
    return partial(function) if hasattr(function, "__len__") else function


def _name_of(function: object) -> str:
    if isinstance(function, partial):
        fixed = ",".join(f"{key}={label(plain(v))}" for key, v in function.keywords.items())
        return _name_of(function.func) + (
            f"({fixed})" if 0 < len(fixed) <= LONGEST_KEYWORDS else ""
        )
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def points_of(axes: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """Return every combination of the axes' values."""
    require("axes", axes, isinstance(axes, Mapping), 'a dict such as {"n": [256, 1024]}')
    listed = {}
    for axis, values in axes.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str)
        require(f"the axis {axis}", values, is_list, "a list of values")
        if not (own := list(values)):
            raise ValueError(f"the axis {axis} has no value")
        listed[axis] = own
    return [dict(zip(listed, values, strict=True)) for values in product(*listed.values())]


def plain(value: Any) -> Value:
    """Return a value that a results file can hold. A type, like `torch.half`, becomes its name."""
    if isinstance(value, tuple | list):
        parts = map(plain, value)
        return tuple(label(part) if isinstance(part, tuple) else part for part in parts)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float | str):
        return value
    return str(getattr(value, "__name__", value)).removeprefix("torch.")


def kwargs_at(kwargs: Keywords, point: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the functions' keyword arguments at a point."""
    given = kwargs(**point) if callable(kwargs) else {} if kwargs is None else kwargs
    require("kwargs", given, isinstance(given, Mapping), 'a dict such as {"mask": mask}')
    for key in given:
        require("each key of kwargs", key, isinstance(key, str), "a string")
    return given


def count_at(keyword: str, value: Count, point: Mapping[str, Any]) -> int | None:
    """Return the value of `flops` or `bytes` at a point."""
    number = value(**point) if callable(value) else value
    require_number(keyword, number, 0)
    return None if number is None else int(number)


def require_rotatable(arguments: Arguments) -> None:
    """Refuse arguments that `cold=True` could not take out of the caches."""
    if not arguments.inputs:
        raise ValueError("cold rotates the arrays among the arguments, and there is none")
    for one in arguments.inputs:
        if not one.library.shares_memory:
            raise ValueError(f"cold cannot rotate the arrays of {one.library.name}")
        if one.role(scratch=False).allocate:
            raise ValueError(f"cold cannot rotate {one.name}, whose memory is pinned")


def require_number(keyword: str, value: Any, least: float, whole: bool = False) -> None:
    if value is None:
        return
    kind, expected = (Integral, "a whole number") if whole else (Real, "a number")
    require(keyword, value, isinstance(value, kind) and not isinstance(value, bool), expected)
    if not least <= value <= LARGEST:
        raise ValueError(f"{keyword} cannot be {value}")


def require(what: str, value: object, fits: bool, expected: str) -> None:
    if not fits:
        raise TypeError(f"{what} must be {expected}, not {type(value).__name__}")
