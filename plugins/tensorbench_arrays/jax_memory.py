"""The memory of a jitted function, as XLA has planned it. JAX counts nothing for a single call."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple


class Memory(NamedTuple):
    """The bytes that a compiled program allocates."""

    results: int
    peak: int
    """Those of its results and its temporaries."""


def is_jitted(function: object) -> bool:
    """Return whether a call runs one compiled program and nothing else."""
    import jax

    if isinstance(function, partial):
        return is_jitted(function.func)
    return isinstance(function, jax.stages.Wrapped)


def planned_bytes(
    function: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]
) -> int | None:
    if isinstance(function, partial):
        fixed, named = function.args, function.keywords
        return planned_bytes(function.func, [*fixed, *positional], {**named, **keywords})
    memory = memory_of(function, *positional, **keywords) if is_jitted(function) else None
    return memory.peak if memory else None


def memory_of(jitted: Any, /, *positional: Any, **keywords: Any) -> Memory | None:
    """Return the plan for these arguments. The program is found in JAX's cache."""
    plan = None
    with suppress(AttributeError):  # Another library's wrapper of `jax.jit` may hide the plan.
        plan = jitted.lower(*positional, **keywords).compile().memory_analysis()
    if plan is None:
        return None
    results = plan.output_size_in_bytes - plan.alias_size_in_bytes  # Donated memory is reused.
    return Memory(results, results + plan.temp_size_in_bytes)
