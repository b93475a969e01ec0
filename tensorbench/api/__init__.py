"""The contract between the core and its plugins. It imports nothing else of ours.

The names here are for the rest of the core. Those that `tensorbench` exports are public.
"""

from tensorbench.api import parsers
from tensorbench.api.arrays import ArrayLibrary, Saved
from tensorbench.api.autodiff import Autodiff, Call, Passes
from tensorbench.api.axes import SIZE, Axis, Value
from tensorbench.api.backend import Approximate, Backend, Kernel, Loop, Returning
from tensorbench.api.benchmarks import Benchmark, Declared, State, benchmark, op_benchmark
from tensorbench.api.criterion import Criterion
from tensorbench.api.device import CPU, Device, Timer, Timing, Workload
from tensorbench.api.dtypes import DTypeTraits, traits
from tensorbench.api.errors import Mismatch, Unsupported, UsageError, WrongResult, one_line
from tensorbench.api.formats import Format, Setup, Solution, Task
from tensorbench.api.hooks import hookimpl
from tensorbench.api.options import ASKING, LONG_RUNS, MEASURING, OUTPUT, SELECTING, Option, Options
from tensorbench.api.problem import Array, ArrayModule, Pass, Problem, results_of
from tensorbench.api.reporting import Metric, Reporter
from tensorbench.api.setup_context import Context, context
from tensorbench.api.tensor import SIGNED, Tensor, Uniform
from tensorbench.api.units import MIB, NANO, binary_size, duration

__version__ = "0.2.0"
