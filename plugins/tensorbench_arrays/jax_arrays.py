"""JAX's arrays, on the CPU or a GPU. They never change, so each new value needs a new one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import tensorbench as tb
from tensorbench_arrays import dlpack, jax_memory, jax_precision
from tensorbench_arrays.jax_autodiff import JaxAutodiff


class JaxArrays(tb.ArrayLibrary):
    """JAX's arrays, which are copies of ours and are computed asynchronously."""

    name = "jax"
    asynchronous = True
    shares_memory = False
    autodiff = JaxAutodiff()

    def owns(self, value: object) -> bool:
        import jax

        return isinstance(value, jax.Array)

    def device(self, array: Any) -> tuple[str, int]:
        device = min(array.devices(), key=lambda device: device.id)
        if device.platform == "cpu":
            return "cpu", 0
        if device.platform != "gpu":
            return device.platform, device.id
        is_rocm = "rocm" in device.client.platform_version.lower()
        return "rocm" if is_rocm else "cuda", device.local_hardware_id

    def unwrap(self, array: Any) -> Any:
        import jax

        array = jax.random.key_data(array) if _is_key(array) else array
        dtype = array.dtype.name
        plain = array.view(f"int{8 * array.itemsize}") if dlpack.is_extension(dtype) else array
        return dlpack.imported(plain.block_until_ready(), self.device(array)[0], dtype)

    def wrap(self, array: Any, like: Any) -> Any:
        import jax
        import jax.numpy as jnp

        if _is_key(like):
            data = self.wrap(array.astype("uint32"), jax.random.key_data(like))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(like))
        plain = array.view(f"i{array.itemsize}") if dlpack.is_extension(array.dtype.name) else array
        own = plain.copy()  # In C order, and out of the reach of later changes.
        wrapped = jnp.from_dlpack(own)
        if wrapped.dtype != array.dtype:  # A view is one more copy.
            wrapped = wrapped.view(array.dtype)
        if like.committed:
            wrapped = jax.device_put(wrapped, like.sharding)
        if like.weak_type and wrapped.dtype == like.dtype:
            wrapped = like.at[...].set(wrapped)  # No public function makes a type weak.
        return wrapped.block_until_ready()

    def why_refused(self, array: Any) -> str | None:
        import jax

        if isinstance(array, jax.core.Tracer):
            return "a tracer"
        if array.is_deleted():
            return "a deleted array"
        if len(array.devices()) > 1:
            return "an array that is spread over several devices"
        if (kind := self.device(array)[0]) not in ("cpu", "cuda"):
            return f"an array on the device {kind}"
        return dlpack.why_type_is_refused(array.dtype)

    def planned_bytes(
        self, function: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]
    ) -> int | None:
        return jax_memory.planned_bytes(function, positional, keywords)

    def is_deleted(self, array: Any) -> bool:
        return bool(array.is_deleted())

    def wait(self, array: Any) -> None:
        array.block_until_ready()

    def with_float64(self) -> AbstractContextManager[object]:
        import jax
        import jax.experimental

        # It moved in JAX 0.8.
        enabled: AbstractContextManager[object] = (
            jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64
        )(True)
        return enabled

    def in_float64(self, call: Callable[[], Any]) -> Any:
        import jax

        with jax.default_matmul_precision("highest"):  # For whatever it casts to float32.
            return call()

    def with_rounded_products(self, call: Callable[[], Any], math: str | None, device: str) -> Any:
        if device == "cuda" and jax_precision.may_use_tf32(call):
            return call()
        return super().with_rounded_products(call, math, device)

    def draws(self, call: Callable[[], Any]) -> bool:
        return jax_precision.draws(call)


def _is_key(array: Any) -> bool:
    import jax

    return bool(jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key))
