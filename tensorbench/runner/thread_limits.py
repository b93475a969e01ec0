"""Makes `timeit`'s `threads=` true of every library in the user's own process."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from tensorbench.host import resources
from tensorbench.registry.catalog import Catalog

ONE_AT_A_TIME = threading.RLock()
"""Held while functions are timed. The sizes of pools belong to the whole process, so two callers
would put back each other's limits. They would also slow each other's functions."""


@contextmanager
def limited_pools(catalog: Catalog, threads: int | None) -> Iterator[None]:
    """Limit the thread pools that are loaded now, and that can be told their size."""
    with ExitStack() as limits:
        if threads:
            # The libraries' own first: PyTorch reads its count back from OpenMP's.
            for limit in catalog.hook.tensorbench_limit_threads(threads=threads):
                limits.enter_context(limit)
            limits.enter_context(threadpool_limits(threads))
        yield


@contextmanager
def limited_cpus(catalog: Catalog, threads: int | None) -> Iterator[None]:
    """Hold the process to that many CPUs, for pools such as JAX's that cannot be resized.

    The functions must have run before. A pool that starts within would keep this size for good.
    """
    if not threads:
        yield
        return
    # Their first calls may have loaded more libraries.
    with limited_pools(catalog, threads), resources.all_threads_confined(threads):
        yield
