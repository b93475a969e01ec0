"""JAX's `vjp`. A jitted function's passes are two compiled programs, and any other's are eager."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import tensorbench as tb
from tensorbench_arrays.jax_memory import is_jitted, memory_of


class JaxAutodiff(tb.Autodiff):
    """Differentiates with respect to every floating array among the arguments."""

    needs = "an array of floats"

    def is_differentiable(self, value: Any) -> bool:
        import jax.numpy as jnp

        return _is_array(value) and bool(jnp.issubdtype(value.dtype, jnp.inexact))

    def passes(self, function: Callable[..., Any], select: Callable[[Any], Any]) -> tb.Passes:
        return _Passes(function, select)


class _Passes(tb.Passes):
    """The form of the arguments, and all in them but the arrays, are those of the first call."""

    def __init__(self, function: Callable[..., Any], select: Callable[[Any], Any]) -> None:
        import jax

        self._function, self._select = function, select
        self._is_jitted, self._flatten = is_jitted(function), jax.tree.flatten
        self._forward: Any = None
        self._backward: Any = jax.jit(_pull_back) if self._is_jitted else _pull_back

    def forward(self, call: tb.Call) -> tuple[Any, Callable[[Sequence[Any]], Sequence[Any]]]:
        others = self._other_arrays(call)
        output, pullback = self._forward(call.inputs, others)
        return output, partial(self._backward, pullback, [call.inputs, others, output])

    def planned_bytes(self, call: tb.Call, cotangents: Sequence[Any]) -> int | None:
        if not self._is_jitted:
            return None
        others = self._other_arrays(call)
        output, pullback = self._forward(call.inputs, others)
        first = memory_of(self._forward, call.inputs, others)
        second = memory_of(self._backward, pullback, [call.inputs, others, output], cotangents)
        return max(first.peak, first.results + second.peak) if first and second else None

    def _other_arrays(self, call: tb.Call) -> list[Any]:
        """Return the arguments' arrays that get no gradient, and prepare `_forward` for them."""
        leaves, form = self._flatten((call.positional, call.keywords))
        wanted = set(map(id, call.inputs))
        others = [leaf for leaf in leaves if _is_array(leaf) and id(leaf) not in wanted]
        if self._forward is None:
            import jax

            if not wanted <= set(map(id, leaves)):
                raise TypeError("JAX differentiates only arrays that are in pytrees, such as dicts")
            rebuilt = _Rebuilt(leaves, form, [*call.inputs, *others])
            forward = partial(_push_forward, self._function, self._select, rebuilt)
            self._forward = jax.jit(forward) if self._is_jitted else forward
        return others


class _Rebuilt:
    """A pytree without some of its leaves, which are handed in again to rebuild it."""

    def __init__(self, leaves: Sequence[Any], form: Any, taken_out: Sequence[Any]) -> None:
        places = {id(leaf): place for place, leaf in enumerate(taken_out)}
        self._form, self._places = form, [places.get(id(leaf)) for leaf in leaves]
        self._kept = [None if id(leaf) in places else leaf for leaf in leaves]

    def __call__(self, taken_out: Sequence[Any]) -> Any:
        pairs = zip(self._places, self._kept, strict=True)
        return self._form.unflatten([kept if at is None else taken_out[at] for at, kept in pairs])


def _push_forward(
    function: Callable[..., Any],
    select: Callable[[Any], Any],
    rebuilt: _Rebuilt,
    inputs: Sequence[Any],
    others: Sequence[Any],
) -> tuple[Any, Any]:
    """Return the function's result, and a pytree of what else its backward pass needs."""
    import jax

    def selected(*inputs: Any) -> tuple[list[Any], Any]:
        positional, keywords = rebuilt([*inputs, *others])
        output = function(*positional, **keywords)
        return list(select(output)), output

    outputs, vjp, output = jax.vjp(selected, *inputs, has_aux=True)
    # A compiled program would copy any argument that it returned, and any result returned twice.
    known = jax.tree.leaves([inputs, others, output])
    leaves, form = jax.tree.flatten(vjp)
    known_ids = set(map(id, known))
    residuals = [leaf for leaf in leaves if id(leaf) not in known_ids]
    dtypes = [one.dtype for one in outputs]
    pullback = partial(_apply, _Rebuilt(leaves, form, [*known, *residuals]), dtypes)
    return output, jax.tree_util.Partial(pullback, residuals)


def _apply(
    vjp: _Rebuilt,
    dtypes: Sequence[Any],
    residuals: Sequence[Any],
    known: Sequence[Any],
    cotangents: Sequence[Any],
) -> Any:
    typed = [one.astype(dtype) for one, dtype in zip(cotangents, dtypes, strict=True)]
    return vjp([*known, *residuals])(typed)


def _pull_back(pullback: Any, known: Any, cotangents: Sequence[Any]) -> Any:
    import jax

    return pullback(jax.tree.leaves(known), cotangents)


def _is_array(value: object) -> bool:
    import jax

    return isinstance(value, jax.Array | np.ndarray)
