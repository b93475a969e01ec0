"""Counts the memory that NumPy, CuPy and PyTorch allocate, and leaves their own counters alone."""

import tracemalloc
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

Run = Callable[[], object]


def elsewhere(run: Run) -> int:
    """Return the peak of a library that has no memory on the device in question."""
    run()
    return 0


def of_numpy(run: Run) -> int:
    """Return the peak by tracemalloc, to which NumPy, Numba and Python itself report."""
    was_tracing = tracemalloc.is_tracing()
    if not was_tracing:
        tracemalloc.start()
    _, users_peak = tracemalloc.get_traced_memory()
    try:
        tracemalloc.reset_peak()
        before, _ = tracemalloc.get_traced_memory()
        run()
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if was_tracing:
            with suppress(MemoryError):  # This puts the user's peak back, and touches no page.
                np.empty(max(0, users_peak - tracemalloc.get_traced_memory()[0]), np.uint8)
        else:
            tracemalloc.stop()


def of_cupy(run: Run) -> int:
    """Return the peak of what CuPy's memory pools hand out."""
    import cupy

    changes: list[int] = []

    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "tensorbench"

        def malloc_postprocess(self, **block: Any) -> None:
            changes.append(block["mem_size"] if block["mem_ptr"] else 0)

        def free_postprocess(self, **block: Any) -> None:
            changes.append(-block["mem_size"])

    with Hook():
        run()
    return _peak(changes)


def of_torch(run: Run, device: str) -> int | None:
    """Return the peak of what PyTorch's allocator reports, unless the user's profiler is running.

    `max_memory_allocated` would have to be reset, and has no counterpart on the CPU. The older
    profiler is told of the same blocks on both, and unlike the newer one leaves CUPTI alone.
    """
    import torch

    # The older profiler is deprecated, and a release without it must cost only this figure.
    if torch.autograd._profiler_enabled() or not hasattr(torch.autograd, "profiler_legacy"):
        run()
        return None
    with warnings.catch_warnings(action="ignore"):
        settings = torch.autograd.profiler_legacy.profile(profile_memory=True).config()
    torch.autograd._enable_profiler_legacy(settings)
    try:
        run()
    finally:
        by_thread = torch.autograd._disable_profiler_legacy()
    events = [event for own in by_thread for event in own if event.kind() == "memory_alloc"]
    events.sort(key=lambda event: event.start_us())
    return _peak(e.cpu_memory_usage() if device == "cpu" else e.cuda_memory_usage() for e in events)


def _peak(changes: Iterable[int]) -> int:
    return max(accumulate(changes, initial=0))
