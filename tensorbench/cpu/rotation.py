"""Rotates copies of an array's memory through its one address.

Caches go by physical address, so each copy is other data to them. To a kernel it is the same
array, so even one that has compiled the address in needs no second set-up.
"""

import ctypes
import mmap
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import cycle

import numpy as np

from tensorbench.api import Array, Unsupported

PAGE = mmap.PAGESIZE
HUGE_PAGE = 2**21
"""Linux's transparent huge pages have this size where a page is 4 KiB."""

HUGE_PAGES_FROM = 2**22
"""NumPy asks for huge pages from this size on, so the copies must have them too."""

# These flags are from <linux/mman.h>.
MREMAP_MAYMOVE = 1
MREMAP_FIXED = 2
MREMAP_DONTUNMAP = 4


class Rotation:
    """Copies of some pages, of which one at a time is at their address."""

    def __init__(self, pages: Array, copies: int) -> None:
        """`pages` are whole pages of bytes, in private memory. Each copy starts with their values.

        The array keeps the latest copy when the rotation is dropped.
        """
        self._pages, self._address, self._size = pages, pages.ctypes.data, len(pages)
        unit = HUGE_PAGE if self._size >= HUGE_PAGES_FROM else PAGE
        stride = self._size + -self._size % unit
        memory = mmap.mmap(-1, copies * stride + unit, flags=mmap.MAP_PRIVATE)
        if unit == HUGE_PAGE:
            with suppress(OSError):  # Linux may be built without them.
                memory.madvise(mmap.MADV_HUGEPAGE)
        self._store = store = np.frombuffer(memory, np.uint8)
        start = (self._address - store.ctypes.data) % unit  # Only then can a huge page move whole.
        store[start : start + copies * stride].reshape(copies, stride)[:, : self._size] = pages
        first = store.ctypes.data + start
        self._homes = cycle(range(first, first + copies * stride, stride))
        self._fetch()

    def advance(self) -> None:
        """Move on to the copy that has been left alone for longest."""
        _move(self._address, self._home, self._size)
        self._fetch()

    def _fetch(self) -> None:
        self._home = next(self._homes)
        _move(self._home, self._address, self._size)


def _move(source: int, target: int, size: int) -> None:
    """Move page tables and no data, which is thus neither cached nor faulted in again."""
    # The source stays mapped, or an allocator could take its place before the pages return.
    flags = MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP
    if _mremap()(source, size, size, flags, target) != target:
        cause = os.strerror(ctypes.get_errno())
        raise Unsupported(f"a cold time needs the mremap of Linux 5.7 or later: {cause}")


@cache
def _mremap() -> Callable[..., int]:
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    prototype = ctypes.CFUNCTYPE(
        pointer, pointer, size, size, ctypes.c_int, pointer, use_errno=True
    )
    return prototype(("mremap", ctypes.CDLL(None)))
