"""The `cuda` device: CuPy's memory, a stream of its own, and the GPU measurement."""

import gc
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from types import MappingProxyType
from typing import Any

import numpy as np

import tensorbench as tb
from tensorbench_cuda import clocks, peaks, runtime
from tensorbench_cuda.checksum import checksum_of
from tensorbench_cuda.install import HOW_TO_INSTALL
from tensorbench_cuda.timing import context, measurement, methods
from tensorbench_cuda.timing.gpu import NS, Gpu

BATCH_MEANING = "The time of each of many launches back to back, from a warm cache."
HOST_MEANING = "What the caller waits for one cold call, launch and synchronisation included."

SHARED_BLOCK = 2**21
"""CUDA shares whole blocks of this size, so a smaller allocation would expose its neighbours."""


class Cuda(tb.Device):
    """An NVIDIA GPU, reached through CuPy."""

    name = "cuda"
    modules = ("cupy",)
    settings = clocks.SETTINGS
    ceiling_options = MappingProxyType({"no_batch": True})
    matrix_dtypes = ("float16", "bfloat16", "float32", "float64", "int8", "float8_e4m3fn")

    _stream: Any = None
    _pool: Any = None
    _is_borrowed = False

    def describe_metrics(self) -> list[tb.Metric]:
        return [
            tb.Metric("batch_ns", "batch", "ns", "batch time", meaning=BATCH_MEANING),
            tb.Metric("host_ns", "host", "ns", "host time", meaning=HOST_MEANING),
            tb.Metric("launch_ns", unit="ns", hint="launch time"),
            tb.Metric("cycles", "cycles"),
            tb.Metric("batch_launches", hint="batch size"),
            tb.Metric("sm_clock_hz", unit="Hz", hint="clock"),
        ]

    def configure(self, changes: clocks.Changes) -> Iterator[str]:
        return clocks.apply(changes)

    def discover(self) -> Sequence[Mapping[str, Any]]:
        if find_spec("cupy") is None:
            raise tb.Unsupported(f"the cuda device needs cupy; to install: {HOW_TO_INSTALL}")
        from tensorbench_cuda.discovery import describe_gpus

        return describe_gpus()

    def open(self, index: int) -> None:
        import cupy

        self.xp = cupy
        cupy.cuda.Device(index).use()
        # Non-blocking, so that the default stream neither waits for it nor breaks its capture.
        self._use(cupy.cuda.Stream(non_blocking=True), cupy.get_default_memory_pool())
        # Not `use()`, which CuPy forgets at the end of anybody's `with stream:` block.
        self._stream.__enter__()

    @contextmanager
    def borrowed(self, index: int) -> Iterator[None]:
        import cupy

        from tensorbench_cuda.timing.cupy_gpu import close_gpu

        self.xp = cupy
        with ExitStack() as undo:
            undo.enter_context(cupy.cuda.Device(index))
            self.synchronize()
            undo.callback(cupy.cuda.get_current_stream().use)
            undo.callback(self._use, self._stream, self._pool)
            # Libraries that share a stream outside must do so here, or their work would race.
            # If only one stream can be timed, it should be the one that most of them launch on.
            null = cupy.cuda.Stream.null
            stream = cupy.cuda.get_current_stream() if context.available() else null
            # The user's pool stays as it is, and this one goes with the last of its arrays.
            pool = cupy.cuda.MemoryPool()
            self._use(undo.enter_context(stream), pool)
            undo.enter_context(cupy.cuda.using_allocator(pool.malloc))
            undo.callback(pool.free_all_blocks)
            undo.callback(self.synchronize)
            undo.callback(close_gpu, index, stream)
            undo.callback(setattr, self, "_is_borrowed", self._is_borrowed)
            self._is_borrowed = True
            yield

    def free_memory(self) -> int:
        return runtime.free_memory_with(self._pool)

    def allocate(self, nbytes: int) -> Any:
        return self.xp.zeros(nbytes, "uint8")

    def share(self, nbytes: int) -> tuple[Any, object]:
        cuda = self.xp.cuda
        memory = cuda.Memory(nbytes + -nbytes % SHARED_BLOCK)
        array = self.xp.ndarray(nbytes, "uint8", cuda.MemoryPointer(memory, 0))
        array.data.memset(0, nbytes)
        self.synchronize()
        return array, (cuda.runtime.ipcGetMemHandle(memory.ptr), nbytes)

    def attach(self, handle: tuple[bytes, int]) -> Any:
        cuda, (name, nbytes) = self.xp.cuda, handle
        memory = cuda.UnownedMemory(cuda.runtime.ipcOpenMemHandle(name), nbytes, None)
        return self.xp.ndarray(nbytes, "uint8", cuda.MemoryPointer(memory, 0))

    def checksum(self, memory: Any) -> int:
        return checksum_of(memory)

    def synchronize(self) -> None:
        self.xp.cuda.runtime.deviceSynchronize()

    def warm_up(self, workload: tb.Workload) -> None:
        measurement.warm_up(self._gpu(), workload)

    def measure(self, workload: tb.Workload) -> tb.Timing:
        return measurement.measure(self._gpu(), workload)

    def measure_figures(self, workload: tb.Workload, seconds: float) -> dict[str, Any]:
        # A user's libraries do not know of our capture: they would launch past it, and hand out
        # memory that its replays then write to.
        graphs = not self._is_borrowed
        figures = measurement.host_and_batch(self._gpu(), workload, seconds, graphs)
        # A user's functions are gone by the time that `Results.kernels` asks for theirs.
        if workload.options["kernels"] or self._is_borrowed:
            launch = figures["launch_ns"] / NS
            return {**figures, **measurement.kernels(self._gpu(), workload, seconds, launch)}
        return figures

    @contextmanager
    def timer(self, workload: tb.Workload) -> Iterator[tb.Timer]:
        with measurement.single_samples(self._gpu(), workload) as timer:
            yield timer

    @contextmanager
    def timers(self, workloads: Sequence[tb.Workload]) -> Iterator[Sequence[tb.Timer]]:
        with measurement.rivals_timers(self._gpu(), workloads) as timers:
            yield timers

    def common_timing(self, timings: Collection[str]) -> str | None:
        return methods.common_method(timings)

    def peak_rates(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        major, _ = runtime.compute_capability()
        clock = self.xp.cuda.Device().attributes["ClockRate"] * 1e3
        return peaks.peak_rates(major, runtime.multiprocessor_count(), clock, dtype)

    @contextmanager
    def profiling(self, case: str) -> Iterator[None]:
        from cupyx import profiler

        with profiler.profile(), profiler.time_range(case):
            yield
            self.synchronize()

    def release(self) -> None:
        # This raises if an error has poisoned the context.
        self.synchronize()
        gc.collect()
        self._pool.free_all_blocks()

    def _use(self, stream: Any, pool: Any) -> None:
        self._stream, self._pool = stream, pool
        self.stream = stream.ptr if stream else 0

    def _gpu(self) -> Gpu:
        from tensorbench_cuda.timing.cupy_gpu import timed_gpu

        return timed_gpu(self._stream)
