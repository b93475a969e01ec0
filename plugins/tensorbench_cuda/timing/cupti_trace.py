"""This module finds when one call's GPU work ran, on any stream, from CUPTI's activity records.

Memsets and copies count, like kernels: cuDNN clears its sums with memsets, and some operations are
nothing but a copy.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorbench as tb
from tensorbench_cuda.runtime import Launch
from tensorbench_cuda.timing import cupti_library
from tensorbench_cuda.timing.gpu import Activity, Tracer

BUFFER_BYTES = 2**16
"""A buffer is small, because every sample takes a new one. CUPTI asks for more if it fills up."""

_AS_MANY_RECORDS_AS_FIT = 0
_FLUSH_FORCED = 1


@contextmanager
def tracing() -> Iterator[Tracer]:
    """Attach CUPTI, and give a function that returns one launch's activities."""
    import cupy

    cupti = _import_cupti()
    every_kind = cupti.ActivityKind
    kinds = (every_kind.CONCURRENT_KERNEL, every_kind.MEMSET, every_kind.MEMCPY)
    activities: list[Activity] = []

    def keep(records: Sequence[Any]) -> None:
        # Another profiler in the user's process may have switched on other kinds.
        activities.extend(Activity(one.start, one.end) for one in records if one.kind in kinds)

    def collect() -> list[Activity]:
        cupy.cuda.runtime.deviceSynchronize()
        cupti.activity_flush_all(_FLUSH_FORCED)
        collected = activities.copy()
        activities.clear()
        return collected

    def trace(launch: Launch) -> list[Activity]:
        collect()
        launch()
        return collect()

    with ExitStack() as attached:
        try:
            cupti.activity_register_callbacks(lambda: (BUFFER_BYTES, _AS_MANY_RECORDS_AS_FIT), keep)
            for kind in kinds:
                cupti.activity_enable(kind)
                attached.callback(cupti.activity_disable, kind)
        except cupti.cuptiError as error:
            raise tb.Unsupported(f"CUPTI cannot trace this GPU: {error}") from None
        attached.callback(collect)
        yield trace


def _import_cupti() -> Any:
    cupti_library.load()  # cupti-python looks for the library in fewer places.
    try:
        from cupti import cupti
    except ImportError:
        raise tb.Unsupported(
            "cupti-python is missing; to install: pip install cupti-python"
        ) from None
    return cupti
