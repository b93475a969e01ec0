"""Arrays between guard bands, which show a write just outside them, and their seeded values."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np

from tensorbench.api import Device, WrongResult, binary_size, traits
from tensorbench.api.pieces import bits_of, strided
from tensorbench.api.problem import Array, Problem
from tensorbench.api.tensor import Tensor
from tensorbench.verify.float8 import assign

GUARD_BYTES = 2**16
"""A band holds a stray row of 16,384 floats, and is a whole number of pages on any system."""

FEW_OPERANDS = 64
"""Up to this many operands get such bands, which is 8 MiB to read at every check."""

SHORT_GUARD_BYTES = 2**12
"""More operands get a page each, since their bands would otherwise dwarf them."""

INPUT_GUARD = 0xFF
"""These bytes are NaN in every float type, so that a read outside an input spoils the result."""

OUTPUT_GUARD = 0xA5
"""These bytes are finite, so that adding changes them, and unlike what a stray copy brings."""

POISON_PAYLOAD = 0b10101
"""These low bits mark the NaN in an unwritten output. No arithmetic makes a NaN that has them."""


class Operand:
    """One input or output on a device, with a guard band on either side.

    It starts `offset` bytes past an aligned address, in the device's memory or that of `allocate`.
    """

    def __init__(
        self,
        name: str,
        tensor: Tensor,
        device: Device,
        guard: int,
        band: int = GUARD_BYTES,
        offset: int = 0,
        allocate: Callable[[int], Array] | None = None,
    ) -> None:
        self.name = name
        self.tensor = tensor
        self._xp = device.xp
        self._guard = guard
        self._band, self._start = band, band + offset
        nbytes = self._start + tensor.span * tensor.dtype.itemsize + band
        self._storage = (allocate or device.allocate)(nbytes)
        self.array = self._view(self._storage, tensor.dtype)
        self._was_poisoned = False
        self.arm()

    def arm(self) -> None:
        """Fill the bands, and any gaps between the elements."""
        if self._has_gaps:
            self._storage[:] = self._guard
            bits_of(self.array)[...] = 0
        self._storage[: self._start] = self._guard
        self._storage[-self._band :] = self._guard

    def copy(self) -> Array:
        """Return a copy with the same strides, so that elements which overlap here do there too."""
        return self._view(self._storage.copy(), self.tensor.dtype)

    def poison(self) -> None:
        bits_of(self.array)[...] = _bits_of_poison(self.tensor.dtype)
        self._was_poisoned = True

    def store(self, values: Array) -> None:
        """Copy in what a kernel has returned, which leaves no poison."""
        assign(self._xp, self.array, values)
        self._was_poisoned = False

    def holds_poison(self, index: tuple[int, ...]) -> bool:
        """Return whether an element holds poison, and not a value that was computed to equal it."""
        dtype = self.tensor.dtype
        is_marked = traits(dtype).is_float and dtype.itemsize > 1
        matches = int(bits_of(self.array)[index]) == _bits_of_poison(dtype)
        return matches and (is_marked or self._was_poisoned)

    def check_guards(self) -> None:
        before, after = self._storage[: self._start], self._storage[-self._band :]
        if not (self._has_gaps or any_of(self._xp.concatenate([before, after]) != self._guard)):
            return
        self._check_untouched(before[::-1], "before the start of")
        self._check_untouched(after, "past the end of")
        if self._has_gaps:
            gaps = self._storage.copy()
            bits = np.dtype(f"u{self.tensor.dtype.itemsize}")
            self._view(gaps, bits)[...] = before.view(bits)[0]
            self._check_untouched(gaps[self._start :], "into the storage, in a gap, of")

    def memory(self) -> Array:
        """Return its bytes, from the aligned address before them, so a GPU can read whole words."""
        return self._storage[self._band : -self._band]

    def pages(self, page: int) -> Array:
        """Return the bytes of the whole pages that it lies on, in the host's memory."""
        start = self._band - (self._storage.ctypes.data + self._band) % page
        size = len(self._storage) - self._band - start
        return self._storage[start : start + size + -size % page]

    def corners(self) -> list[bytes]:
        """Read its first, middle and last element, too quickly for another thread to get in."""
        last = [size - 1 for size in self.tensor.shape]
        places = ([0] * len(last), [index // 2 for index in last], last)
        integers = bits_of(self.array)
        return [integers[tuple(place)].tobytes() for place in places]

    def element(self, index: Sequence[int]) -> str:
        return f"{self.name}[{', '.join(map(str, index))}]" if index else self.name

    @cached_property
    def _has_gaps(self) -> bool:
        axes = zip(self.tensor.shape, self.tensor.element_strides, strict=True)
        return self.tensor.span > math.prod(size for size, step in axes if step)

    def _view(self, storage: Array, dtype: np.dtype[Any]) -> Array:
        tensor = self.tensor
        flat = storage[self._start : -self._band].view(dtype)
        if tensor.strides is None:
            return flat.reshape(tensor.shape)
        strides = [step * tensor.dtype.itemsize for step in tensor.strides]
        backwards = zip(tensor.shape, tensor.strides, strict=True)
        first = sum((size - 1) * -step for size, step in backwards if step < 0)
        return strided(self._xp, flat[first:], tensor.shape, strides)

    def _check_untouched(self, band: Array, where: str) -> None:
        touched = band != self._guard
        if any_of(touched):
            itemsize = self.tensor.dtype.itemsize
            distance = int(touched.argmax()) // itemsize + 1
            written = int(touched.reshape(-1, itemsize).any(axis=1).sum())
            raise WrongResult(
                f"wrote outside its operands: {written} element(s), "
                f"the nearest {distance} {where} {self.name}"
            )


def band_bytes(operands: int) -> int:
    """Return the size of each guard band in a problem with this many operands."""
    return GUARD_BYTES if operands <= FEW_OPERANDS else SHORT_GUARD_BYTES


def poison(dtype: np.dtype[np.generic]) -> np.generic:
    """Return what an output holds before the kernel runs."""
    value: np.generic = np.array([_bits_of_poison(dtype)], f"u{dtype.itemsize}").view(dtype)[0]
    return value


@cache
def _bits_of_poison(dtype: np.dtype[np.generic]) -> int:
    is_float = traits(dtype).is_float
    value = np.array(np.nan if is_float else traits(dtype).max, dtype)
    bits = int(value.view(f"u{dtype.itemsize}"))
    return bits | POISON_PAYLOAD if is_float and dtype.itemsize > 1 else bits


def why_too_large(problem: Problem, free: int) -> str | None:
    """Return why the problem and its checks do not fit in `free` bytes, if they do not."""
    operands = sum(t.span * t.dtype.itemsize for t in (*problem.inputs, *problem.outputs))
    checking = problem.checking_bytes()
    if operands + checking <= free:
        return None
    return (
        f"it needs {binary_size(operands)} for its tensors and {binary_size(checking)} "
        f"to check them, and {binary_size(free)} of memory is free"
    )


def any_of(mask: Array) -> bool:
    """Return `mask.any()`, without the seconds that CuPy would spend compiling that."""
    return bool(mask.view(np.uint8).max())


def to_host(array: Array) -> Array:
    return array if isinstance(array, np.ndarray) else array.get()
