"""This module ends a call's time with its results, for a library that queues callbacks later."""

from collections.abc import Iterable
from typing import Any

from tensorbench_cuda.runtime import Array


def end_time_at(results: Iterable[Any]) -> list[Array]:
    """Return another library's arrays as CuPy's, and end the call's time when they are computed.

    DLPack's export waits until their work is queued, and makes the timed stream wait for its end.
    The stop event then waits for no other stream, where a host callback would hold it up.
    """
    import cupy

    from tensorbench_cuda.timing.cupy_gpu import timed_gpu

    arrays = [cupy.from_dlpack(result) for result in results]
    timed_gpu().ends_at_results = True
    return arrays
