"""NumPy's arrays are the CPU's own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

import tensorbench as tb
from tensorbench_arrays import allocations, dlpack


class NumpyArrays(tb.ArrayLibrary):
    """NumPy's arrays, of any subclass."""

    name = "numpy"
    accumulates_in_float32 = False

    def owns(self, value: object) -> bool:
        return isinstance(value, np.ndarray)

    def device(self, array: Any) -> tuple[str, int]:
        return "cpu", 0

    def unwrap(self, array: Any) -> Any:
        return np.asarray(array)

    def wrap(self, array: Any, like: Any) -> Any:
        if like is None:
            return array
        wrapped = array.view(type(like))
        if type(like) not in (np.ndarray, np.memmap):  # It may have a mask, say, or a unit.
            getattr(wrapped, "__dict__", {}).update(deepcopy(getattr(like, "__dict__", {})))
        wrapped.flags.writeable = like.flags.writeable
        return wrapped

    def why_refused(self, array: Any) -> str | None:
        return dlpack.why_type_is_refused(array.dtype)

    def peak_bytes(self, run: Callable[[], object], device: str) -> int | None:
        return allocations.of_numpy(run) if device == "cpu" else allocations.elsewhere(run)

    def saved_values(self, array: Any) -> tb.Saved | None:
        is_mutable = array.flags.writeable and not array.dtype.hasobject
        return super().saved_values(array) if is_mutable else None

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        state = np.random.get_state()
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(state)

    def rewinder(self, value: Any) -> Callable[[], object] | None:
        if isinstance(value, np.random.Generator):
            return partial(setattr, value.bit_generator, "state", value.bit_generator.state)
        if isinstance(value, np.random.RandomState):
            return partial(value.set_state, value.get_state(legacy=False))
        return None

    def poisoner(self, array: Any) -> Callable[[], object]:
        return partial(np.full, array.nbytes, 0xFF, np.uint8)
