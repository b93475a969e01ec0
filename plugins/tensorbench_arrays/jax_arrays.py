"""JAX's arrays, on the CPU or a GPU. They never change, so each new value needs a new one."""

from contextlib import AbstractContextManager
from typing import Any

import tensorbench as tb
from tensorbench_arrays import dlpack


class JaxArrays(tb.ArrayLibrary):
    """JAX's arrays, which are copies of ours and are computed asynchronously."""

    name = "jax"
    asynchronous = True
    shares_memory = False

    def owns(self, value: object) -> bool:
        import jax

        return isinstance(value, jax.Array) and not jax.dtypes.issubdtype(
            value.dtype, jax.dtypes.extended
        )

    def device(self, array: Any) -> tuple[str, int]:
        device = min(array.devices(), key=lambda device: device.id)
        if device.platform == "cpu":
            return "cpu", 0
        return "cuda" if device.platform == "gpu" else device.platform, device.local_hardware_id

    def unwrap(self, array: Any) -> Any:
        dtype = array.dtype.name
        plain = array.view(f"int{8 * array.itemsize}") if dlpack.is_extension(dtype) else array
        return dlpack.imported(plain.block_until_ready(), self.device(array)[0], dtype)

    def wrap(self, array: Any, like: Any) -> Any:
        import jax.numpy as jnp

        own = array.copy()  # In C order, and out of the reach of later changes.
        if dlpack.is_extension(array.dtype.name):
            own = own.view(f"i{array.itemsize}")
        return jnp.from_dlpack(own).view(array.dtype).block_until_ready()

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
