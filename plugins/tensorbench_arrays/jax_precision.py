"""Reads from the trace of a JAX function what it draws, and which precision its products get."""

from collections.abc import Callable, Iterator
from typing import Any

PRODUCTS = ("dot_general", "conv_general_dilated", "ragged_dot_general")
DRAWS = ("random_bits", "threefry2x32", "rng_bit_generator")


def draws(call: Callable[[], Any]) -> bool:
    """Return whether the call draws random numbers."""
    return any(equation.primitive.name in DRAWS for equation in _traced(call))


def may_use_tf32(call: Callable[[], Any]) -> bool:
    """Return whether the call has a float32 product that a GPU may compute in TF32."""
    return any(
        equation.primitive.name in PRODUCTS
        and equation.invars[0].aval.dtype == "float32"
        and not any(word in str(equation.params["precision"]) for word in ("HIGHEST", "F32_F32_"))
        for equation in _traced(call)
    )


def _traced(call: Callable[[], Any]) -> list[Any]:
    """Return all the call's equations, or none if it needs values and so cannot be traced."""
    import jax

    def without_results() -> None:
        call()

    try:
        return list(_equations(jax.make_jaxpr(without_results)()))
    except Exception:
        return []


def _equations(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _equations(item)
    for equation in getattr(value, "eqns", ()):
        yield equation
        yield from _equations(list(equation.params.values()))
