"""This module makes a CUDA function that has no `out=` allocate its result in `out`.

That saves a copy. The function runs in a memory pool of its own, whose first segment is lent from
`out`. PyTorch asks for a rounder size than it needs, so placeholders, which nothing writes, occupy
the excess.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_void_p
from functools import cache
from typing import Any

import torch
from torch import Tensor

from tensorbench_torch.runtime import as_tensor

BLOCK_BYTES = 512
"""PyTorch's allocator rounds a request up to a multiple of this."""

MAX_SMALL_BYTES = 2**20
"""It keeps requests up to this size in segments of their own."""
CANARY = 0xA5
"""Spare memory is filled with this arbitrary byte, so that a write to it shows."""

SEGMENT_ALLOCATOR = ctypes.CFUNCTYPE(c_void_p, c_size_t, c_int, c_void_p)
SEGMENT_DELETER = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_int, c_void_p)


def placed_in(out: Tensor, compute: Callable[[], Tensor]) -> Callable[[], object] | None:
    """Return a function that leaves the result of `compute` in `out`, or None if that fails.

    It works if `compute` allocates its result before any scratch. `compute` must have run before,
    because cuDNN's search empties PyTorch's pools.
    """
    return _place(out, compute) if _stays_within(out.nbytes, compute) else None


def _stays_within(nbytes: int, compute: Callable[[], Tensor]) -> bool:
    """Try it in spare memory first, and return whether it wrote nothing beyond its result.

    Early scratch could take the lent block, and write past `out`.
    """
    import cupy

    spare = as_tensor(cupy.empty(nbytes + BLOCK_BYTES + MAX_SMALL_BYTES, "uint8")).fill_(CANARY)
    is_placed = _place(spare[:nbytes], compute) is not None
    return is_placed and bool((spare[nbytes:] == CANARY).all())


def _place(out: Tensor, compute: Callable[[], Tensor]) -> Callable[[], object] | None:
    output_pool = _OutputPool(out)

    def run() -> bool:
        with torch.cuda.use_mem_pool(output_pool.pool):
            return bool(compute().data_ptr() == out.data_ptr())

    # The first call adds segments for scratch, which must not take the result's place later.
    return (
        run
        if output_pool.is_allocated_next() and run() and output_pool.is_allocated_next()
        else None
    )


class _OutputPool:
    """This pool's only free block is the memory of `out`."""

    def __init__(self, out: Tensor) -> None:
        segments = _segments()
        self._out = out
        # Set before the pool, so that it is dropped first and the pool ends empty.
        self._placeholders: list[Tensor] = []
        self.pool = torch.cuda.MemPool(segments.allocator)
        segments.lend(out.data_ptr())
        start = self._allocate(out.nbytes)
        used = -(-out.nbytes // BLOCK_BYTES) * BLOCK_BYTES
        excess = segments.lent_bytes - used
        if used <= MAX_SMALL_BYTES:
            sizes = [min(left, MAX_SMALL_BYTES) for left in range(excess, 0, -MAX_SMALL_BYTES)]
        else:  # A small excess is not split off a large block.
            sizes = [excess] if excess > MAX_SMALL_BYTES else []
        self._placeholders += map(self._allocate, sizes)
        del start

    def is_allocated_next(self) -> bool:
        return bool(self._allocate(self._out.nbytes).data_ptr() == self._out.data_ptr())

    def _allocate(self, nbytes: int) -> Tensor:
        with torch.cuda.use_mem_pool(self.pool):
            return torch.empty(nbytes, dtype=torch.uint8, device=self._out.device)


class _Segments:
    """This gives the pools their memory, from CuPy unless an address has been lent."""

    def __init__(self) -> None:
        self.lent_bytes = 0
        self._address_to_lend = 0
        self._owned: dict[int, Any] = {}
        self._callbacks = SEGMENT_ALLOCATOR(self._allocate), SEGMENT_DELETER(self._free)
        addresses = (ctypes.cast(callback, c_void_p).value for callback in self._callbacks)
        # What CUDAPluggableAllocator calls, though it takes its functions only from a library.
        self.allocator = torch._C._cuda_customAllocator(*addresses)

    def lend(self, address: int) -> None:
        self._address_to_lend = address

    def _allocate(self, nbytes: int, device: int, stream: int) -> int:
        import cupy

        if self._address_to_lend:
            address, self._address_to_lend, self.lent_bytes = self._address_to_lend, 0, nbytes
            return address
        try:
            memory = cupy.cuda.alloc(nbytes)
        except MemoryError:
            return 0  # No exception can cross PyTorch, which raises its own.
        self._owned[memory.ptr] = memory
        return int(memory.ptr)

    def _free(self, address: int, nbytes: int, device: int, stream: int) -> None:
        self._owned.pop(address, None)


@cache
def _segments() -> _Segments:
    """Return the one allocator, which is never freed, since PyTorch may call it at any time."""
    return _Segments()
