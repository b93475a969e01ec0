"""This module implements the `Gpu` protocol on a real GPU, through CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.resources import files
from typing import Any

import cupy
import numpy as np

from tensorbench_cuda.runtime import Launch
from tensorbench_cuda.timing import context
from tensorbench_cuda.timing.cupti_cycles import counting_cycles
from tensorbench_cuda.timing.cupti_trace import STAMP, tracing
from tensorbench_cuda.timing.gpu import CannotCapture, HostClock
from tensorbench_cuda.timing.shared import SharedContext

_steady_clocks: dict[int, float | None] = {}
"""These outlast a `CupyGpu`, so that each point of a sweep need not find its GPU's clock anew."""


class CupyGpu(HostClock):
    def __init__(self, stream: Any) -> None:
        attributes = cupy.cuda.Device().attributes
        self.default_clock = attributes["ClockRate"] * 1e3
        self.whole_context = context.available()
        self.ends_at_results = False
        """This is true if the call being timed has used `end_time_at`."""
        self.tracing = SharedContext(partial(tracing, self))
        self.counting_cycles = SharedContext(counting_cycles)
        self._index = cupy.cuda.runtime.getDevice()
        self._stream = stream
        self._start, self._stop = cupy.cuda.Event(), cupy.cuda.Event()
        self._all_work = cupy.cuda.Event(disable_timing=True)
        self._context = cupy.cuda.driver.ctxGetCurrent()
        self._flush_buffer = cupy.empty(attributes["L2CacheSize"], np.uint8)

        source = (files(__package__) / "signals.cu").read_text(encoding="utf-8")
        module = cupy.RawModule(code=source)
        self._gate, self._stamp = module.get_function("gate"), module.get_function(STAMP)
        self._stamp_grid = (attributes["MultiProcessorCount"],)
        self._open, self._timed_out = _PinnedWords(1), _PinnedWords(1)
        self._before, self._after = _PinnedWords(2), _PinnedWords(2)
        # A first launch loads its kernel, which must not happen behind the gate.
        self.stamp_before()
        self.synchronize()

    def close(self) -> None:
        """Leave the gate open and CUPTI off, whatever was interrupted."""
        self._open.words[0] = 1
        self.tracing.close()
        self.counting_cycles.close()
        del self._flush_buffer

    @property
    def steady_clock(self) -> float | None:
        return _steady_clocks.get(self._index)

    @steady_clock.setter
    def steady_clock(self, clock: float | None) -> None:
        _steady_clocks[self._index] = clock

    def synchronize(self) -> None:
        self._stream.synchronize()

    def synchronize_device(self) -> None:
        cupy.cuda.runtime.deviceSynchronize()

    def flush_l2(self) -> None:
        context.release_persisting_lines()
        self._flush_buffer.data.memset_async(0, self._flush_buffer.nbytes, self._stream)

    @contextmanager
    def gate(self, timeout: float) -> Iterator[None]:
        self._open.words[0] = self._timed_out.words[0] = 0
        arguments = (self._open.address, self._timed_out.address, np.uint64(timeout * 1e9))
        try:
            self._gate((1,), (1,), arguments, stream=self._stream)
            yield
        finally:
            self._open.words[0] = 1

    def gate_timed_out(self) -> bool:
        return bool(self._timed_out.words[0])

    def record_start(self) -> None:
        self._start.record(self._stream)

    def hold_other_streams(self) -> None:
        self.ends_at_results = False
        if self.whole_context:
            context.wait_event(self._context, self._start.ptr)

    def join_other_streams(self) -> None:
        if self.whole_context and not self.ends_at_results:
            context.record_event(self._context, self._all_work.ptr)
            self._stream.wait_event(self._all_work)

    def record_stop(self) -> None:
        self._stop.record(self._stream)

    def elapsed(self) -> float:
        return float(cupy.cuda.get_elapsed_time(self._start, self._stop)) / 1e3

    def stamp_before(self) -> None:
        self._before.words[0] = self._after.words[0] = 0
        self._stamp(self._stamp_grid, (1,), (self._before.address,), stream=self._stream)

    def stamp_after(self) -> None:
        self._stamp(self._stamp_grid, (1,), (self._after.address,), stream=self._stream)

    def sm_clock(self) -> float | None:
        start, first_cycle = self._before.words.tolist()
        end, last_cycle = self._after.words.tolist()
        return (last_cycle - first_cycle) / (end - start) * 1e9 if 0 < start < end else None

    def watch(self, array: Any) -> "_Watch":
        return _Watch(array)

    def capture(self, launch: Launch, launches: int) -> Launch:
        # The graph keeps using the work's temporaries, so nothing else may be handed their memory.
        pool = cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            launch()
            self.synchronize_device()
            try:
                self._stream.begin_capture()
                for _ in range(launches):
                    launch()
                graph = self._stream.end_capture()
            except BaseException as error:
                with suppress(cupy.cuda.runtime.CUDARuntimeError):
                    self._stream.end_capture()
                if isinstance(error, Exception):
                    raise CannotCapture from error
                raise
            finally:
                # Launches on other streams have run, in the pool's memory.
                self.synchronize_device()
        return _Replay(graph, pool, self._stream)


_gpus: dict[tuple[int, int], CupyGpu] = {}


def timed_gpu(stream: Any = None) -> CupyGpu:
    """Return the current GPU, with this stream or else the current one as the timed stream."""
    stream = stream or cupy.cuda.get_current_stream()
    if (key := (cupy.cuda.runtime.getDevice(), stream.ptr)) not in _gpus:
        _gpus[key] = CupyGpu(stream)
    return _gpus[key]


def close_gpu(device: int, stream: Any) -> None:
    if gpu := _gpus.pop((device, stream.ptr), None):
        gpu.close()


class _PinnedWords:
    """These words are page-locked host memory, which a kernel reaches at the same address."""

    def __init__(self, count: int) -> None:
        self.words = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * count), np.uint64, count)
        self.words[:] = 0
        self.address = np.uint64(self.words.ctypes.data)


class _Watch:
    def __init__(self, array: Any) -> None:
        self._array = array
        self._side_stream = cupy.cuda.Stream(non_blocking=True)
        self._first, self._seen = array.copy(), array.copy()
        cupy.cuda.runtime.deviceSynchronize()
        self.snapshot()  # This loads the copy's kernel while no gate is closed.

    def snapshot(self) -> None:
        with self._side_stream:
            cupy.copyto(self._seen, self._array)
        self._side_stream.synchronize()

    def changed(self) -> bool:
        # Bytes are compared, because the output starts as NaN, which equals nothing.
        first, seen = (copy.ravel().view(np.uint8) for copy in (self._first, self._seen))
        return bool((first ^ seen).max())


class _Replay:
    def __init__(self, graph: Any, pool: Any, stream: Any) -> None:
        self._graph = graph
        self._pool = pool
        self._stream = stream

    def __call__(self) -> None:
        self._graph.launch(self._stream)
