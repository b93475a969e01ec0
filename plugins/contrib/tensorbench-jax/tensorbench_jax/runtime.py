"""This module gives JAX the case's threads or GPU, and imports it in the worker.

JAX reads these settings once. That is enough, because a worker has one backend and one place.
"""

import os
from functools import cache
from pathlib import Path

import tensorbench as tb
from tensorbench_cuda import current_device


def prepare_cpu() -> None:
    threads = tb.context().threads
    os.environ["PJRT_NPROC"] = str(threads)
    # XLA divides a loop among the threads as it compiles, but keeps their number out of its key.
    tb.context().note("JAX", _load("cpu", f"threads-{threads}"))


def prepare_cuda() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    tb.context().note("JAX", _load("cuda", "cuda", jax_cuda_visible_devices=str(current_device())))


@cache
def _load(platform: str, cache_folder: str, **others: str) -> str:
    import jax

    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    settings = {
        "jax_platforms": platform,
        "jax_enable_x64": True,
        # Handing a call to another thread only adds to its time, since each is waited for.
        "jax_cpu_enable_async_dispatch": False,
        "jax_compilation_cache_dir": str(caches / "tensorbench-jax" / cache_folder),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in (settings | others).items():
        jax.config.update(name, value)
    return str(jax.__version__)
