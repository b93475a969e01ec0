"""This module switches CUPTI's activity records on and off, and reads them.

It calls the library itself, which PyTorch and JAX both install, and so needs no bindings.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

import tensorbench as tb
from tensorbench_cuda.timing import cupti_library
from tensorbench_cuda.timing.cupti_library import CuptiError, checked
from tensorbench_cuda.timing.gpu import Activity

BUFFER_BYTES = 2**18
"""A buffer holds about a thousand kernels. CUPTI clears one for each sample, so it is no larger."""

# From cupti_activity.h and cupti_result.h.
_COPY, _MEMSET, _SERIAL_KERNEL, _KERNEL = 1, 2, 3, 10
_DIRECTIONS = {1: "HtoD", 2: "DtoH", 8: "DtoD", 9: "HtoH", 10: "PtoP"}
_FLUSH_FORCED = 1
_NOT_COMPATIBLE = 14


class _Record(ctypes.Structure):
    """These fields have the same place in every version of the records of kernels and copies."""

    _fields_ = (
        ("kind", c_uint32),
        ("direction", ctypes.c_uint8),  # Only a copy has this.
        ("_before_times", ctypes.c_uint8 * 11),
        ("start", c_uint64),
        ("end", c_uint64),
        ("_before_name", ctypes.c_uint8 * 72),
        ("name", c_char_p),  # Only a kernel has this.
    )


_lent: dict[int, object] = {}
"""These are the buffers that CUPTI is filling, by their addresses."""

_received: list[Activity] = []


@contextmanager
def recording() -> Iterator[Callable[[], list[Activity]]]:
    """Record kernels, memsets and copies, and give a function that takes the finished ones.

    Their times are in the units of CUPTI's clock, which another profiler may have replaced.
    """
    with ExitStack() as attached:
        try:
            _refuse_if_in_use()
            checked("cuptiActivityRegisterCallbacks", *_CALLBACKS)
            attached.callback(_take)
            for kind in (_KERNEL, _MEMSET, _COPY):
                checked("cuptiActivityEnable", kind)
                attached.callback(checked, "cuptiActivityDisable", kind)
        except CuptiError as error:
            raise tb.Unsupported(f"CUPTI cannot trace this GPU: {error}") from None
        yield _take


def timestamp() -> int:
    """Return the time on CUPTI's clock."""
    now = c_uint64()
    checked("cuptiGetTimestamp", byref(now))
    return now.value


def _refuse_if_in_use() -> None:
    """Raise Unsupported if somebody else is recording, for CUPTI has one receiver of records.

    It cannot be asked that. But it refuses to record kernels serially while it records them
    concurrently, as every profiler has it do.
    """
    status = cupti_library.load().cuptiActivityEnable(_SERIAL_KERNEL)
    if status == _NOT_COMPATIBLE:
        raise tb.Unsupported("a profiler is using CUPTI")
    if not status:
        checked("cuptiActivityDisable", _SERIAL_KERNEL)


def _take() -> list[Activity]:
    checked("cuptiActivityFlushAll", _FLUSH_FORCED)
    taken = _received.copy()
    _received.clear()
    return taken


def _lend_buffer(address: Any, size: Any, most_records: Any) -> None:
    buffer = (c_uint64 * (BUFFER_BYTES // 8))()
    _lent[ctypes.addressof(buffer)] = buffer
    address[0], size[0], most_records[0] = ctypes.addressof(buffer), BUFFER_BYTES, 0


def _read_buffer(context: int, stream: int, address: int, size: int, used: int) -> None:
    next_record, at = cupti_library.load().cuptiActivityGetNextRecord, POINTER(_Record)()
    while used and not next_record(c_void_p(address), c_size_t(used), byref(at)):
        if name := _name(record := at.contents):
            _received.append(Activity(record.start, record.end, name))
    _lent.pop(address, None)


_CALLBACKS = (
    CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))(_lend_buffer),
    CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(_read_buffer),
)
"""CUPTI keeps these for good, so they must never be freed."""


def _name(record: _Record) -> str | None:
    """Name a record as the profilers do. One of a kind that somebody else left on has no name."""
    if record.kind == _KERNEL:
        return _demangled(record.name or b"kernel")
    if record.kind == _COPY:
        return f"Memcpy {_DIRECTIONS.get(record.direction, '')}".strip()
    return "Memset" if record.kind == _MEMSET else None


@cache
def _demangled(symbol: bytes) -> str:
    # Other names must not be tried, for `f` is also how C++ spells the type `float`.
    if symbol.startswith(b"_Z"):
        demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
        demangle.restype = c_char_p  # This is never freed, but it is made once for each name.
        symbol = demangle(symbol, None, None, None) or symbol
    return symbol.decode(errors="replace")
