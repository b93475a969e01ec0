"""CuPy's arrays are the `cuda` device's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import tensorbench as tb
from tensorbench_arrays import allocations


class CupyArrays(tb.ArrayLibrary):
    """CuPy's arrays, which need no conversion."""

    name = "cupy"

    def owns(self, value: object) -> bool:
        import cupy

        return isinstance(value, cupy.ndarray)

    def device(self, array: Any) -> tuple[str, int]:
        import cupy

        return "rocm" if cupy.cuda.runtime.is_hip else "cuda", array.device.id

    def unwrap(self, array: Any) -> Any:
        return array

    def wrap(self, array: Any, like: Any) -> Any:
        return array.view(type=type(like))

    def why_refused(self, array: Any) -> str | None:
        import cupy

        return "a ROCm array" if cupy.cuda.runtime.is_hip else None

    def release(self) -> None:
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        import cupy

        # Asking for a generator that nobody has used would load cuRAND, and need a GPU.
        if not cupy.random._generator._random_states:
            yield
            return
        state = cupy.random.get_random_state()
        cupy.random.set_random_state(cupy.random.RandomState(seed))
        try:
            yield
        finally:
            cupy.random.set_random_state(state)

    def poisoner(self, array: Any) -> Callable[[], object]:
        import cupy

        return partial(cupy.full, array.nbytes, 0xFF, "uint8")

    def peak_bytes(self, run: Callable[[], object], device: str) -> int | None:
        return allocations.of_cupy(run) if device == "cuda" else allocations.elsewhere(run)

    def wait(self, array: Any) -> None:
        array.device.synchronize()
