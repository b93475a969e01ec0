"""The formats that `tensorbench judge` reads, and the results that their own tools read."""

import tensorbench as tb
from tensorbench_formats import exports
from tensorbench_formats.kernelbench import KernelBench
from tensorbench_formats.layouts import FlashInferBench, SolExecBench


@tb.hookimpl
def tensorbench_formats() -> list[tb.Format]:
    return [KernelBench(), SolExecBench(), FlashInferBench()]


@tb.hookimpl
def tensorbench_reporters() -> list[tb.Reporter]:
    return [
        tb.Reporter(
            "kernelbench-json",
            "write KernelBench's results",
            exports.eval_results,
            require=exports.require_one_level,
            signature=exports.RESULTS_SIGNATURE,
        ),
        tb.Reporter(
            "kernelbench-baseline",
            "write KernelBench's baseline",
            exports.baseline_times,
            require=exports.require_kernelbench,
            signature=exports.BASELINE_SIGNATURE,
        ),
        tb.Reporter(
            "flashinfer-traces",
            "write FlashInfer-Bench's traces",
            exports.traces,
            require=exports.require_workloads,
            signature=exports.TRACES_SIGNATURE,
        ),
    ]
