"""This module counts the SM cycles of one call's kernels, with CUPTI's range profiler.

Each kernel is a range of its own, so they run one at a time. Memsets and copies are not seen.
"""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_char_p, c_double, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p
from typing import Any

import tensorbench as tb
from tensorbench_cuda.runtime import Launch
from tensorbench_cuda.timing.cupti_library import CuptiError, call, load_counter_libraries
from tensorbench_cuda.timing.gpu import CycleCounter

METRIC = b"sm__cycles_elapsed.avg"

MAX_KERNELS = 1024
"""CUPTI needs the room for one call's kernels in advance. This is a generous guess, and a call with
more is skipped.
"""

# From cupti_profiler_host.h and cupti_profiler_target.h.
_RANGE_PROFILER = 0
_AUTO_RANGE = 1
_KERNEL_REPLAY = 2

_METRIC_NAMES = ctypes.pointer(c_char_p(METRIC))
_METRICS = {"ppMetricNames": _METRIC_NAMES, "numMetrics": c_size_t(1)}


@contextmanager
def counting_cycles() -> Iterator[CycleCounter]:
    """Attach the profiler, and give a function that counts one launch's cycles."""
    import cupy

    def count(launch: Launch) -> float:
        cupy.cuda.runtime.deviceSynchronize()
        with profiler.counting():
            launch()
            cupy.cuda.runtime.deviceSynchronize()
        return profiler.cycles()

    with ExitStack() as attached:
        context = c_void_p(cupy.cuda.driver.ctxGetCurrent())
        try:
            profiler = _Profiler(attached, cupy.cuda.runtime.getDevice(), context)
            with profiler.counting():
                pass  # Counters that are forbidden or in use may not show it any sooner.
        except CuptiError as error:
            raise tb.Unsupported(f"the GPU's counters cannot be read here: {error}") from None
        yield count


class _Profiler:
    def __init__(self, attached: ExitStack, device: int, context: c_void_p) -> None:
        load_counter_libraries()
        call("cuptiProfilerInitialize")
        self._host = _open_host(device)
        attached.callback(call, "cuptiProfilerHostDeinitialize", pHostObject=self._host)
        self._config = _config_image(self._host)
        enabled = call("cuptiRangeProfilerEnable", ctx=context, pRangeProfilerObject=c_void_p())
        self._target = c_void_p(enabled.pRangeProfilerObject)
        attached.callback(self._call, "Disable")
        sized = self._call(
            "GetCounterDataSize",
            pMetricNames=_METRIC_NAMES,
            numMetrics=c_size_t(1),
            maxNumOfRanges=c_size_t(MAX_KERNELS),
            maxNumRangeTreeNodes=c_uint32(MAX_KERNELS),
            counterDataSize=c_size_t(),
        )
        self._counters = _Image(sized.counterDataSize)

    @contextmanager
    def counting(self) -> Iterator[None]:
        counters = self._counters
        self._call(
            "CounterDataImageInitialize",
            counterDataSize=counters.size,
            pCounterData=counters.address,
        )
        self._call(
            "SetConfig",
            configSize=self._config.size,
            pConfig=self._config.address,
            counterDataImageSize=counters.size,
            pCounterDataImage=counters.address,
            range=c_int(_AUTO_RANGE),
            replayMode=c_int(_KERNEL_REPLAY),  # One pass holds the metric, so nothing is replayed.
            maxRangesPerPass=c_size_t(MAX_KERNELS),
            numNestingLevels=c_uint16(1),
            minNestingLevel=c_uint16(1),
            passIndex=c_size_t(0),
            targetNestingLevel=c_uint16(1),
        )
        self._call("Start")
        try:
            yield
        finally:
            self._call(
                "Stop",
                passIndex=c_size_t(),
                targetNestingLevel=c_size_t(),
                isAllPassSubmitted=c_uint8(),
            )

    def cycles(self) -> float:
        """Return the cycles of all the kernels in the latest `counting` block."""
        dropped = self._call("DecodeData", numOfRangeDropped=c_size_t()).numOfRangeDropped
        image = {
            "pCounterDataImage": self._counters.address,
            "counterDataImageSize": self._counters.size,
        }
        info = call("cuptiRangeProfilerGetCounterDataInfo", **image, numTotalRanges=c_size_t())
        if dropped or info.numTotalRanges >= MAX_KERNELS:
            raise tb.Unsupported(f"cycles cannot be counted for {MAX_KERNELS} kernels or more")
        if not info.numTotalRanges:
            raise tb.Unsupported("only kernels have cycles, and this launches none")
        total, value = 0.0, c_double()
        for kernel in range(info.numTotalRanges):
            call(
                "cuptiProfilerHostEvaluateToGpuValues",
                pHostObject=self._host,
                **image,
                rangeIndex=c_size_t(kernel),
                **_METRICS,
                pMetricValues=ctypes.pointer(value),
            )
            total += value.value
        return total

    def _call(self, function: str, **fields: Any) -> Any:
        return call(f"cuptiRangeProfiler{function}", pRangeProfilerObject=self._target, **fields)


class _Image:
    """An image is host memory for CUPTI to fill."""

    def __init__(self, nbytes: int) -> None:
        self._memory = ctypes.create_string_buffer(nbytes)
        self.size, self.address = c_size_t(nbytes), c_void_p(ctypes.addressof(self._memory))


def _open_host(device: int) -> c_void_p:
    """Return the object that knows which counters this chip has, and what they mean."""
    chip = call("cuptiDeviceGetChipName", deviceIndex=c_size_t(device), pChipName=c_void_p())
    opened = call(
        "cuptiProfilerHostInitialize",
        profilerType=c_int(_RANGE_PROFILER),
        pChipName=c_void_p(chip.pChipName),
        pCounterAvailabilityImage=c_void_p(),  # Needed only for a chip newer than CUPTI.
        pHostObject=c_void_p(),
    )
    return c_void_p(opened.pHostObject)


def _config_image(host: c_void_p) -> _Image:
    """Return the configuration that tells the GPU which counters to collect."""
    call("cuptiProfilerHostConfigAddMetrics", pHostObject=host, **_METRICS)
    sized = call(
        "cuptiProfilerHostGetConfigImageSize", pHostObject=host, configImageSize=c_size_t()
    )
    image = _Image(sized.configImageSize)
    call(
        "cuptiProfilerHostGetConfigImage",
        pHostObject=host,
        configImageSize=image.size,
        pConfigImage=image.address,
    )
    return image
