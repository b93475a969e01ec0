"""This module makes the driver's calls on a whole context, which CuPy does not wrap."""

import ctypes
from ctypes import c_void_p
from functools import cache

FIRST_VERSION = "12.5"
"""These calls came with this version of CUDA."""


def available() -> bool:
    return hasattr(_driver(), "cuCtxWaitEvent")


def wait_event(context: int, event: int) -> None:
    """Make all later work, on any stream, wait for the event."""
    _call("cuCtxWaitEvent", context, event)


def record_event(context: int, event: int) -> None:
    """Make the event stand for all the work that is queued now, on any stream."""
    _call("cuCtxRecordEvent", context, event)


def release_persisting_lines() -> None:
    """Release the L2's lines that were loaded as "evict last", which would survive a flush."""
    _driver().cuCtxResetPersistingL2Cache()  # It fails only on a GPU that keeps none.


def _call(function: str, context: int, event: int) -> None:
    if status := getattr(_driver(), function)(c_void_p(context), c_void_p(event)):
        import cupy

        raise cupy.cuda.driver.CUDADriverError(status)


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
