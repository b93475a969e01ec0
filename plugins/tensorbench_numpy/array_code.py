"""The operations as plain array code, for NumPy or any module `xp` that imitates it.

Results go to `out=`, and any scratch array is made during set-up.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorbench as tb

Array = Any
"""This is an array of the module `xp`."""

Run = Callable[[], object]
"""A `Run` does the operation once."""


def copy(xp: Any, problem: tb.Problem, a: Array, out: Array) -> Run:
    return partial(xp.copyto, out, a)


def random(xp: Any, problem: tb.Problem, out: Array) -> Run:
    generator = xp.random.default_rng(0)
    values = accumulator(xp, out)
    # Without the shape, CuPy fills `out` with one value.
    draw = partial(generator.random, values.shape, values.dtype, out=values)
    if values is out:
        return draw

    # How many evenly spaced values of [0, 1) the type holds. Rounding to the nearest could give 1.
    steps = 1 / tb.traits(out.dtype).roundoff

    def draw_narrow() -> None:
        draw()
        xp.multiply(values, steps, out=values)
        xp.floor(values, out=values)
        xp.multiply(values, 1 / steps, out=out)

    return draw_narrow


def slicing(xp: Any, problem: tb.Problem, a: Array, b: Array, out: Array) -> Run:
    low, high = slice(len(a) // 2), slice(len(a) // 2, None)
    quadrants = [
        (out[rows, columns], source[rows, columns])
        for rows, source in ((low, a), (high, b))
        for columns in (low, high)
    ]

    def run() -> None:
        for destination, source in quadrants:
            xp.copyto(destination, source)

    return run


def row_chip(xp: Any, problem: tb.Problem, a: Array, out: Array) -> Run:
    return copy(xp, problem, a[:, len(a) // 2], out)


def col_chip(xp: Any, problem: tb.Problem, a: Array, out: Array) -> Run:
    return copy(xp, problem, a[len(a) // 2], out)


def shuffling(xp: Any, problem: tb.Problem, a: Array, out: Array) -> Run:
    return copy(xp, problem, a.T, out)


def striding(xp: Any, problem: tb.Problem, a: Array, out: Array) -> Run:
    return copy(xp, problem, a[::2], out)


def padding(xp: Any, problem: tb.Problem, a: Array, out: Array) -> Run:
    top, middle, bottom = out[:2], out[2:-1], out[-1]

    def run() -> None:
        top.fill(0)
        xp.copyto(middle, a)
        bottom.fill(0)

    return run


def coeff_wise(xp: Any, problem: tb.Problem, a: Array, b: Array, out: Array) -> Run:
    first, second = _two_accumulators(xp, out)
    wide = first.dtype

    def run() -> None:
        xp.multiply(a, 3.14, out=first, dtype=wide)
        xp.multiply(b, 2.7, out=second, dtype=wide)
        xp.add(first, second, out=out)

    return run


def algebraic(xp: Any, problem: tb.Problem, a: Array, b: Array, out: Array) -> Run:
    first, second = _two_accumulators(xp, out)
    wide = first.dtype

    def run() -> None:
        xp.sqrt(a, out=first, dtype=wide)
        xp.divide(1, first, out=first)
        xp.sqrt(b, out=second, dtype=wide)
        xp.multiply(second, b, out=second)
        xp.multiply(second, b, out=second)
        xp.add(first, second, out=out)

    return run


def transcendental(xp: Any, problem: tb.Problem, a: Array, b: Array, out: Array) -> Run:
    first, second = _two_accumulators(xp, out)
    wide = first.dtype

    def run() -> None:
        xp.exp(a, out=first, dtype=wide)
        xp.log(b, out=second, dtype=wide)
        xp.add(first, second, out=out)

    return run


def sum_along(axis: int | None, xp: Any, problem: tb.Problem, a: Array, out: Array) -> Run:
    total = accumulator(xp, out)
    return _then_round(xp, partial(a.sum, axis=axis, dtype=total.dtype, out=total), total, out)


def with_upcast(xp: Any, set_up: Callable[..., Run], *operands: Array) -> Run:
    """Run a routine in float32 if it cannot accumulate a narrower type so, and round its result.

    `set_up(*inputs, out)` gets the operands, or float32 copies of those that are narrower.
    """
    *inputs, out = operands
    *wide_inputs, result = (accumulator(xp, operand) for operand in operands)
    compute = set_up(*wide_inputs, result)
    if result is out:
        return compute

    def widen_and_compute() -> None:
        for wide, narrow in zip(wide_inputs, inputs, strict=True):
            xp.copyto(wide, narrow)
        compute()

    return _then_round(xp, widen_and_compute, result, out)


def accumulator(xp: Any, array: Array) -> Array:
    """Return the array itself or, for a narrow type, a float32 array to compute in."""
    traits = tb.traits(array.dtype)
    return xp.empty(array.shape, traits.accumulator) if traits.is_narrow else array


def _then_round(xp: Any, compute: Run, result: Array, out: Array) -> Run:
    """Return a run of `compute` that then copies the result to `out`, if that is another array."""
    if result is out:
        return compute

    def run() -> None:
        compute()
        xp.copyto(out, result)

    return run


def _two_accumulators(xp: Any, out: Array) -> tuple[Array, Array]:
    first = accumulator(xp, out)
    return first, xp.empty_like(first)


OPERATIONS: dict[str, Callable[..., Run]] = {
    "memcpy": copy,
    "typeCasting": copy,
    "random": random,
    "slicing": slicing,
    "rowChip": row_chip,
    "colChip": col_chip,
    "shuffling": shuffling,
    "padding": padding,
    "striding": striding,
    "broadcasting": copy,
    "coeffWiseOp": coeff_wise,
    "algebraicFunc": algebraic,
    "transcendentalFunc": transcendental,
    "reduction": partial(sum_along, 1),
    "colReduction": partial(sum_along, 0),
    "fullReduction": partial(sum_along, None),
}
"""This maps each operation to `set_up(xp, problem, *inputs, out)`, which returns a `Run`."""
