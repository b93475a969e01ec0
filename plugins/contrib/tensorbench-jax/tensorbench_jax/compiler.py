"""This module makes a kernel of a JAX function, on one case's operands."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import tensorbench as tb
from tensorbench_cuda import end_time_at

Function = Callable[..., Any]
"""A function maps the inputs to an output or a tuple. Each is rounded to its output's type."""

CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


class Compiler:
    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Take the case's operands, which are NumPy's or CuPy's arrays."""
        self._inputs, self._outputs = [_Input(array) for array in inputs], outputs
        self.on_gpu = not isinstance(outputs[0], np.ndarray)

    def __call__(self, function: Function, state: Sequence[Array] = ()) -> tb.Kernel:
        """Compile a function into a kernel.

        `function` takes any `state` after the inputs, and returns the next state after the outputs.
        """
        count = len(self._outputs)

        def step(donated: Any, stored: Sequence[Array], state: Sequence[Array]) -> Any:
            operands = (one.restore(array) for one, array in zip(self._inputs, stored, strict=True))
            results = jax.tree.leaves(function(*operands, *state))
            pairs = zip(results[:count], self._outputs, strict=True)
            return [self._store(result, out) for result, out in pairs], results[count:]

        jitted = jax.jit(step, donate_argnums=0, keep_unused=True)
        bind = self._on_gpu if self.on_gpu else self._on_cpu
        return tb.Returning(bind(jitted, [one.stored for one in self._inputs], list(state)))

    def fastest(self, forms: Mapping[str, Function], state: Sequence[Array] = ()) -> tb.Kernel:
        """Return the fastest form that is right, or else the first, and name it in the row."""
        context = tb.context()
        kernels = {name: self(function, state) for name, function in forms.items()}
        name = context.fastest(kernels, skip_wrong=True)
        context.note("form", name)
        return kernels[name]

    def _store(self, result: Array, out: Any) -> Array:
        rounded = result.astype(out.dtype)
        return (
            lax.bitcast_convert_type(rounded, _dlpack_type(out.dtype)) if self.on_gpu else rounded
        )

    def _on_cpu(self, jitted: Any, stored: list[Array], state: list[Array]) -> Callable[[], object]:
        """Return a call that overwrites its last results, since new memory would be paged in."""
        results = [jnp.empty(out.shape, out.dtype) for out in self._outputs]
        executable = jitted.lower(results, stored, state).compile(CPU_OPTIONS)

        def run() -> object:
            nonlocal results, state
            results, state = executable(results, stored, state)
            return results

        return run

    def _on_gpu(self, jitted: Any, stored: list[Array], state: list[Array]) -> Callable[[], object]:
        """Return a call whose results come from XLA's pool, which costs the GPU nothing."""
        import cupy

        executable = jitted.lower(None, stored, state).compile()
        stream, dtypes = cupy.cuda.get_current_stream(), [out.dtype for out in self._outputs]

        def run() -> object:
            nonlocal state
            if stream.is_capturing():
                raise RuntimeError("JAX launches on a stream of its own, which no capture sees")
            results, state = executable(None, stored, state)
            return [a.view(dtype) for a, dtype in zip(end_time_at(results), dtypes, strict=True)]

        return run


class _Input:
    """An input is an operand's memory as JAX can take it: in C order, and of a DLPack type."""

    def __init__(self, array: Any) -> None:
        self._dtype = array.dtype
        self._order = np.argsort([-step for step in array.strides], kind="stable").tolist()
        packed = array.transpose(self._order)
        if not packed.flags.c_contiguous:
            raise tb.Unsupported("JAX has no arrays with gaps between their elements")
        # It is flattened first, so that an axis of length 1 has no odd stride.
        plain = packed.reshape(-1).view(_dlpack_type(array.dtype)).reshape(packed.shape)
        self.stored = jnp.from_dlpack(plain, copy=False)

    def restore(self, stored: Array) -> Array:
        """Undo both changes. In the compiled function, that moves no data."""
        return lax.bitcast_convert_type(stored, self._dtype).transpose(np.argsort(self._order))


def _dlpack_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a type that DLPack has. bfloat16 and float8 travel as integers of their width."""
    return dtype if dtype.type.__module__ == "numpy" else np.dtype(f"i{dtype.itemsize}")


def widened(function: Function) -> Function:
    """Compute half precision in float32. Otherwise each step might round to half."""
    return lambda *arrays: function(*(a.astype(tb.traits(a.dtype).accumulator) for a in arrays))
