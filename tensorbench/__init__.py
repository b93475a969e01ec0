"""Checks tensor kernels against a reference, and then times them.

These names are the whole public API. Every other module is private.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` would take longer than all the rest.
if TYPE_CHECKING:
    from tensorbench import ops
    from tensorbench.api import (
        Approximate,
        ArrayLibrary,
        Autodiff,
        Backend,
        Benchmark,
        Call,
        Context,
        Criterion,
        Device,
        DTypeTraits,
        Format,
        Kernel,
        Loop,
        Metric,
        Mismatch,
        Option,
        Pass,
        Passes,
        Problem,
        Reporter,
        Returning,
        Saved,
        Setup,
        Solution,
        State,
        Task,
        Tensor,
        Timer,
        Timing,
        Uniform,
        Unsupported,
        Workload,
        WrongResult,
        __version__,
        benchmark,
        context,
        hookimpl,
        op_benchmark,
        parsers,
        traits,
    )
    from tensorbench.ops.sums import Sum
    from tensorbench.runner.library import (
        Comparison,
        Kernels,
        Record,
        Results,
        Round,
        Score,
        Speedup,
        compare,
        judge,
        load,
        run,
    )
    from tensorbench.runner.timeit import sweep, timeit

__all__ = [
    "Approximate",
    "ArrayLibrary",
    "Autodiff",
    "Backend",
    "Benchmark",
    "Call",
    "Comparison",
    "Context",
    "Criterion",
    "DTypeTraits",
    "Device",
    "Format",
    "Kernel",
    "Kernels",
    "Loop",
    "Metric",
    "Mismatch",
    "Option",
    "Pass",
    "Passes",
    "Problem",
    "Record",
    "Reporter",
    "Results",
    "Returning",
    "Round",
    "Saved",
    "Score",
    "Setup",
    "Solution",
    "Speedup",
    "State",
    "Sum",
    "Task",
    "Tensor",
    "Timer",
    "Timing",
    "Uniform",
    "Unsupported",
    "Workload",
    "WrongResult",
    "__version__",
    "benchmark",
    "compare",
    "context",
    "hookimpl",
    "judge",
    "load",
    "op_benchmark",
    "ops",
    "parsers",
    "run",
    "sweep",
    "timeit",
    "traits",
]


def __getattr__(name: str) -> object:
    """Import a public name when it is first used.

    The command must be ready for Ctrl-C before NumPy loads, and a worker needs no runner.
    """
    if name == "ops":
        return import_module("tensorbench.ops")
    runner = "runner.timeit" if name in ("sweep", "timeit") else "runner.library"
    for home in ("api", "ops.sums", runner) if name in __all__ else ():
        if hasattr(module := import_module(f"tensorbench.{home}"), name):
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'tensorbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
