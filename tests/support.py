"""Helpers shared by the tests."""

import io
import json
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import replace
from functools import cache
from itertools import count, product
from pathlib import Path
from unittest.mock import patch

import tensorbench as tb
import tensorbench_cuda
from tensorbench import ops
from tensorbench.api import Context, Declared
from tensorbench.api.backend import axes_of, implementation_of
from tensorbench.api.benchmarks import declarations
from tensorbench.api.device import HostClock
from tensorbench.api.setup_context import providing
from tensorbench.cli import syntax
from tensorbench.cli.main import main
from tensorbench.cpu.device import Cpu
from tensorbench.measure.arrays import Arrays
from tensorbench.measure.candidate import Candidate, Settings
from tensorbench.measure.kernels import BoundKernel
from tensorbench.ops.conformance import awkward_problems
from tensorbench.plan.request import make_request
from tensorbench.runner import timeit
from tensorbench.runner.plugins import load_catalog
from tensorbench.verify.checker import Checker
from tensorbench.verify.rules import Rules

SHARED = Path(__file__).parents[2] / "shared"
COMMAND = [sys.executable, "-m", "tensorbench"]
BRIEFLY = ["--quick", "--max-time", "0.01"]
MODEL_OPERATIONS = (
    *("AddRmsNorm", "Attention", "BatchedContraction", "Gather"),
    *("LayerNorm", "Linear", "Softmax", "SwiGlu"),
)
BEYOND_EIGEN = (
    *("ConvolutionLayer", "LayoutTransform", "MultiplyAdd", "TransposedContraction"),
    *MODEL_OPERATIONS,
)
EIGEN_OPERATIONS = [getattr(ops, name) for name in ops.__all__ if name not in BEYOND_EIGEN]
MODEL_KINDS = [
    *product(
        [getattr(ops, name).name for name in MODEL_OPERATIONS],
        ["float32", "float64", "float16", "bfloat16"],
    ),
    ("linear", "int8"),
    ("linear", "float8_e4m3fn"),
]

seen_declarations = set()


def awkward(operation, dtype):
    """The problems that `tensorbench check` has for it."""
    found = [
        problem
        for problem in cached_awkward_problems().values()
        if problem.name == operation and problem.inputs[0].dtype.name == dtype
    ]
    assert found
    return found


cached_awkward_problems = cache(awkward_problems)


def request_of(arguments, catalog):
    patterns, uses = syntax.read(arguments, list(catalog.options.values()))
    return make_request("run", arguments, patterns, uses, catalog)


@cache
def options(*arguments):
    return request_of(arguments, installed()).options


@cache
def device_called(name):
    (device,) = [Cpu()] if name == "cpu" else tensorbench_cuda.tensorbench_devices()
    device.open(0)
    return device


def check(backend, problem, threads=1, axes=None, seed=0, trial=None):
    """Make the sequence's checks in this process, untimed. Raises WrongResult if one fails.

    Of an autotuner's candidates the last is chosen, unless `trial` times them.
    """
    falling = count(0, -1)
    trial = trial or (lambda kernel: 2.0 ** next(falling))
    defaults = {axis.name: axis.default for axis in axes_of(backend, problem) if axis.default}
    device, axes, notes = device_called(backend.device), defaults | (axes or {}), {}
    checker = Checker(problem, device, seed, Rules(problem, {"tf32"} & {axes.get("math")}))
    note, fact = notes.__setitem__, {}.__setitem__
    with providing(Context(threads, device.stream, axes, options(), note, trial, fact)):
        kernel = implementation_of(backend, problem).set_up(problem, *checker.arrays)
    return check_on(checker, kernel), notes


def check_kernel(problem, kernel, methods=()):
    """`kernel(*inputs, *outputs)` does the operation. Raises WrongResult if it is wrong."""
    backend = tb.Backend("mine")
    backend.implements(problem.name)(
        lambda problem, *arrays: tb.Approximate(lambda: kernel(*arrays), methods)
    )
    accuracy, _ = check(backend, problem)
    return accuracy


def check_on(checker, kernel, **settings):
    """The same, for a kernel that is already set up on a checker's arrays."""
    arrays = Arrays(installed().libraries.values(), checker.device)
    bound = BoundKernel(kernel, checker.operands, arrays)
    return Candidate(bound, checker, Settings(options(), **settings)).check_without_timing()


class Clock:
    """Simulated time, which passes when a kernel spends it, and by `tick` at each reading."""

    def __init__(self, tick=0.0):
        self.now, self.tick, self.readings = 0.0, tick, 0
        self.host_clock = HostClock(self.read, lambda: 0, self.running_threads, self.spend)
        self.spinning = {}
        """For each simulated thread, the time until which it runs."""

    def read(self):
        self.now += self.tick
        self.readings += 1
        return self.now

    def spend(self, seconds):
        self.now += seconds

    def running_threads(self, among):
        running = {thread for thread, until in self.spinning.items() if until > self.now}
        return running if among is None else running & set(among)

    def give_to_timeit(self, monkeypatch):
        """Make it the clock of the CPU that `tb.timeit` uses, and return that device."""
        device = timeit._catalog().devices["cpu"]
        monkeypatch.setattr(device, "host_clock", self.host_clock)
        return device


def tensorbench(*arguments, **keywords):
    """Run the command as a user would."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **keywords)


def in_process(*arguments, cwd="."):
    """Like `tensorbench`, without the cost of starting Python: for errors and listings."""
    words, out, err = [*map(str, arguments)], io.StringIO(), io.StringIO()
    own_path = patch.object(sys, "path", sys.path.copy())
    with own_path, chdir(cwd), redirect_stdout(out), redirect_stderr(err):
        status = main(words)
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def cases_in(results_file):
    """The cases of a results file, by name."""
    cases = json.loads(Path(results_file).read_text())["tensorbench"]["cases"]
    return {case["name"]: case for case in cases}


def catalog_of(*backends):
    """The Eigen suite and what the test has declared, on these backends."""
    suite = installed().benchmarks.items()
    benchmarks = {name: one for name, one in suite if one.default and name != "rowSoftmax"}
    return replace(
        installed(),
        benchmarks=benchmarks | {one.name: Declared(one) for one in take_declarations()},
        backends={backend.name: backend for backend in backends},
        devices={"cpu": Cpu()},
    )


def take_declarations():
    """Those that the running test has made since the last call."""
    new = [one for one in declarations if one not in seen_declarations]
    seen_declarations.update(new)
    return new


@cache
def installed():
    earlier = set(declarations)
    catalog = load_catalog()
    seen_declarations.update(declarations.keys() - earlier)
    return catalog
