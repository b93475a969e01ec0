"""Eigen's tensor benchmarks in Python: every kernel is checked, then timed.

These names are the whole public API. Every other module is private.
"""

from tensorbench import ops
from tensorbench.backend import Approximate, Backend, Kernel, Loop
from tensorbench.criterion import Criterion
from tensorbench.device import Device, Timing, Workload
from tensorbench.errors import Unsupported, WrongResult
from tensorbench.hookspecs import hookimpl
from tensorbench.ops.problem import Problem, Tensor, Uniform
from tensorbench.ops.sums import Sum
from tensorbench.options import Option
from tensorbench.plan.benchmark import benchmark, op_benchmark
from tensorbench.reporter import Reporter
from tensorbench.results.record import Results
from tensorbench.setup_context import context
from tensorbench.state import State
from tensorbench.version import __version__

__all__ = [
    "Approximate",
    "Backend",
    "Criterion",
    "Device",
    "Kernel",
    "Loop",
    "Option",
    "Problem",
    "Reporter",
    "Results",
    "State",
    "Sum",
    "Tensor",
    "Timing",
    "Uniform",
    "Unsupported",
    "Workload",
    "WrongResult",
    "__version__",
    "benchmark",
    "context",
    "hookimpl",
    "op_benchmark",
    "ops",
]
