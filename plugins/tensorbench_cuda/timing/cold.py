"""This module takes cold samples of a call.

Before each, the L2 cache is flushed. The call is queued behind a gate, which is a kernel that holds
the GPU until the host has launched everything, so the launch is not timed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import tensorbench as tb
from tensorbench_cuda.runtime import Launch
from tensorbench_cuda.timing.gate import Gate
from tensorbench_cuda.timing.gpu import Gpu
from tensorbench_cuda.timing.throttle import Throttle

OTHER_STREAM_SLACK = 0.001
"""Work on another stream gets this many seconds beyond a call's time to change the output. It is a
judgement, far above the microseconds that a launch takes.
"""

JOIN_TIME = 5e-6
"""Waiting for idle streams takes fewer seconds than this. On an H100, crossing to another stream
adds up to 2 microseconds.
"""

JOIN_TRIES = 3
"""One slow wait may be noise, so other streams count as busy only if this many in a row are slow.
"""


@dataclass
class ColdTimer:
    """A cold timer takes samples of one launch, and drops those at which the GPU was throttled."""

    gpu: Gpu
    launch: Launch
    throttle: Throttle
    flush: bool = True
    restore: Callable[[], object] | None = None
    gate: Gate = field(default_factory=Gate)

    def warm_up(self) -> None:
        """Make one call without the gate, behind which compiling or loading would have to wait."""
        self._restore_and_wait()
        started = self.gpu.now()
        self.launch()
        self.gpu.synchronize_device()
        self.gate.call_time = self.gpu.now() - started

    def try_gate(self) -> None:
        """Find out whether the call can be queued behind the gate."""
        while self.gate.usable and not self.gate.has_held:
            self._restore_and_wait()
            with self.gate.closed(self.gpu):
                self.launch()
            self.gpu.synchronize_device()
            self.gate.held(self.gpu)

    def check_stream(self, workload: tb.Workload) -> None:
        """Raise WrongResult if the output changes while the timed stream is held back.

        Where only that stream can be timed, work on another would pass and take no time.
        """
        gpu = self.gpu
        while self.gate.usable:
            workload.poison_output()
            self._restore_and_wait()
            watch = gpu.watch(workload.out)
            with self.gate.closed(gpu):
                self.launch()
                gpu.sleep(self.gate.call_time + OTHER_STREAM_SLACK)
                watch.snapshot()
            gpu.synchronize_device()
            if self.gate.held(gpu):
                if watch.changed():
                    raise tb.WrongResult(
                        "ran on another stream: out changed while the timed stream was held back; "
                        "launch on tensorbench.context().stream"
                    )
                return

    def uses_other_streams(self) -> bool:
        """Return whether other streams are still at work when the timed one has done its part."""
        gpu = self.gpu
        if not (gpu.whole_context and self.gate.usable):
            return False
        for _ in range(JOIN_TRIES):
            self._restore_and_wait()
            with self.gate.closed(gpu):
                gpu.record_start()
                gpu.hold_other_streams()
                self.launch()
                gpu.record_start()
                gpu.join_other_streams()
                gpu.record_stop()
            gpu.synchronize()
            if not gpu.gate_timed_out() and gpu.elapsed() < JOIN_TIME:
                return False
        return True

    def sample(self) -> float | None:
        """Return one call's seconds by CUDA events, or None if the sample must be dropped."""
        gpu = self.gpu
        self.prepare()
        if self.gate.in_use:
            with self.gate.closed(gpu):
                self._between_events(gpu.hold_other_streams, gpu.join_other_streams)
            gpu.synchronize()
            if not self.gate.held(gpu):
                return None
        else:
            self._between_events(lambda: None, gpu.synchronize_device)
            gpu.synchronize()
        return gpu.elapsed() if self.throttle.accepts(gpu.sm_clock()) else None

    def sample_with(self, meter: Callable[[], float | None]) -> float | None:
        """Take a sample as `sample` does, but let `meter()` make the call and time it."""
        gpu = self.gpu
        self.prepare()
        gpu.stamp_before()
        gpu.synchronize()
        seconds = meter()
        gpu.stamp_after()
        gpu.synchronize()
        return seconds if self.throttle.accepts(gpu.sm_clock()) else None

    def prepare(self) -> None:
        """Leave the inputs ready, and the GPU idle and cold."""
        self._restore_and_wait()
        if self.flush:
            self.gpu.flush_l2()
            self.gpu.synchronize()

    def _restore_and_wait(self) -> None:
        if self.restore:
            self.restore()
        self.gpu.synchronize_device()

    def _between_events(self, before: Launch, after: Launch) -> None:
        gpu = self.gpu
        gpu.stamp_before()
        gpu.record_start()
        before()
        self.launch()
        after()
        gpu.record_stop()
        gpu.stamp_after()
