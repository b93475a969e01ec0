"""Declares benchmarks, in the manner of Android's `BENCHMARK(f)->Range(lo, hi)->Arg(x)`."""

import inspect
import math
import operator
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

from tensorbench.api.axes import SIZE, Axis, Value, label
from tensorbench.api.errors import NEVER_RUNS
from tensorbench.api.origin import modules_being_imported
from tensorbench.api.parsers import MAX_COUNT
from tensorbench.api.problem import Problem

RANGE_MULTIPLIER = 8
"""The factor between the sizes of a range, as in the harness that Eigen's benchmarks use."""


class Contribution(NamedTuple):
    """What a benchmark adds to a larger piece of work. The fields are named as in a record."""

    part_of: str | None = None
    calls: int | None = None
    share: float | None = None
    differences: Mapping[str, int] | None = None


class Benchmark:
    """A declaration: a function, and the sizes and axes to call it with."""

    def __init__(self, name: str, function: Callable[..., Any], *, default: bool, op: bool) -> None:
        self.name = label(name)
        self.default = default
        self._function = function
        self._is_op = op
        self._sizes: list[int] = []
        self._axes: list[Axis] = []
        self._cpu_limits = math.inf, math.inf
        self._contribution = Contribution()
        self._differences: dict[str, int | None] = {}

    def arg(self, n: int) -> Self:
        """Add one size."""
        self._sizes.append(operator.index(n))
        return self._with_one_n()

    def range(self, lo: int, hi: int) -> Self:
        """Add the sizes lo, 8 lo, 64 lo and so on, and always hi."""
        lo, hi = sorted((lo, hi))
        if lo < 1:
            raise ValueError(f"the range of {self.name} must start at 1 or more, not at {lo}")
        while lo < hi:
            self.arg(lo)
            lo *= RANGE_MULTIPLIER
        return self.arg(hi)

    def axis(
        self,
        name: str,
        values: Iterable[Value],
        *,
        default: Value | None = None,
        methods: Iterable[str] = (),
    ) -> Self:
        """Add an axis, passed by keyword. With a default, only that value runs unless asked.

        A value is an integer, a float, a string or a tuple of them, which is named as `8x128x64`.
        A value in `methods` declares the approximate method of that name, as on a backend's axis.
        """
        if any(axis.name == name for axis in self._axes):
            raise ValueError(f"{self.name} declares the axis {name} twice")
        self._axes.append(replace(Axis.declare(name, values, default, methods), by_keyword=True))
        return self._with_one_n()

    def limit_on_cpu(self, *, flops: float = math.inf, bytes: float = math.inf) -> Self:
        """Keep a problem with more FLOPs, or larger inputs and outputs, off the CPU.

        It runs there too once `-a` gives values to one of the benchmark's axes of integers.
        """
        self._cpu_limits = flops, bytes
        return self

    def part_of(self, whole: str, *, calls: int = 1, share: float | None = None) -> Self:
        """Count it `calls` times in each backend's total for `whole`, such as a model.

        `share` is the fraction of the whole's time that those calls are known to take. With it, a
        total says how much of the whole it does not cover.
        """
        if not 1 <= operator.index(calls) <= MAX_COUNT or not 0 <= (share or 0) <= 1:
            raise ValueError(f"{self.name} needs 1 call or more, and a share from 0 to 1")
        self._contribution = Contribution(
            whole, int(calls), None if share is None else float(share)
        )
        return self

    def differs(self, how: str, *, calls: int | None = None) -> Self:
        """Say how it differs from the work that it stands for, such as "without the bias".

        Its rows then say "timed without the bias", and so does any total that counts it. Give
        `calls` if that is true of only some of the calls that `part_of` counts.
        """
        if not how.strip() or (calls is not None and operator.index(calls) < 1):
            raise ValueError(f"{self.name} must say how it differs, in 1 call or more")
        self._differences[how] = calls and int(calls)
        return self

    def _whole_contribution(self) -> Contribution:
        """Return its contribution with its differences, once both are declared."""
        every = self._contribution.calls or 1
        differences = {how: calls or every for how, calls in self._differences.items()}
        if any(calls > every for calls in differences.values()):
            raise ValueError(f"{self.name} differs in more calls than the {every} that it has")
        return self._contribution._replace(differences=differences or None)

    def _with_one_n(self) -> Self:
        if self._sizes and any(axis.name == SIZE for axis in self._axes):
            raise ValueError(f"{self.name} has the axis {SIZE} already from its range or arg")
        return self


class Declared:
    """A finished declaration, as the planner and the workers use it."""

    def __init__(
        self,
        benchmark: Benchmark,
        from_options: bool = False,
        built_in: bool = False,
        folder: Path | None = None,
    ) -> None:
        self.from_options = from_options
        """Whether it was made for this run. Workers then lack it, and are sent its problems."""
        self.built_in = built_in
        self.folder = folder
        """The folder of the `-p` plugin that declared it."""
        self.name = benchmark.name
        self.default = benchmark.default
        self.is_op = benchmark._is_op
        self._cpu_limits = benchmark._cpu_limits
        self._function = benchmark._function
        sizes = [Axis.declare(SIZE, benchmark._sizes, None)] if benchmark._sizes else []
        self.axes: tuple[Axis, ...] = (*sizes, *benchmark._axes)
        self.has_keyword_n = any(axis.name == SIZE for axis in benchmark._axes)
        self.contribution = benchmark._whole_contribution()
        self._check_signature()

    def call(self, point: Mapping[str, Value], *leading: object) -> Any:
        """Call the declared function with these values of its axes."""
        return self._apply(self._function, point, *leading)

    def problem(self, point: Mapping[str, Value]) -> Problem:
        """Make the problem for these values of its axes."""
        problem = self.call(point)
        if not isinstance(problem, Problem):
            raise TypeError(f"{self.name} must make a Problem, not {type(problem).__name__}")
        for lacking, has in (("name", "name"), ("output", "outputs")):
            if not hasattr(problem, has):
                raise TypeError(f"the problem {type(problem).__name__} sets no {lacking}")
        return problem

    def problems(self) -> Iterator[Problem]:
        """Yield the problems that can be made at the declared sizes."""
        names = [axis.name for axis in self.axes]
        for values in product(*(axis.values for axis in self.axes)) if self.is_op else ():
            with suppress(Exception):
                yield self.problem(dict(zip(names, values, strict=True)))

    @cached_property
    def example(self) -> Problem | None:
        """Its first problem, which stands in where a size has none."""
        return next(self.problems(), None)

    @property
    def operation(self) -> str:
        """The name of its operation, or an empty string if it has no problem."""
        return self.example.name if self.example is not None else ""

    def is_too_large_for_cpu(self, problem: Problem) -> bool:
        """Return whether the problem exceeds what `limit_on_cpu` allows."""
        most_flops, most_bytes = self._cpu_limits
        operands = sum(tensor.nbytes for tensor in (*problem.inputs, *problem.outputs))
        return problem.flops > most_flops or operands > most_bytes

    def at_sizes(self, sizes: Iterable[int]) -> "Declared":
        """Return a copy with these sizes in place of the declared ones."""
        resized = copy(self)
        resized.axes = tuple(Axis(SIZE, tuple(sizes)) if a.is_size else a for a in self.axes)
        return resized

    def _check_signature(self) -> None:
        point = {axis.name: axis.values[0] for axis in self.axes}
        state = () if self.is_op else (None,)
        try:
            self._apply(inspect.signature(self._function).bind, point, *state)
        except TypeError as error:
            given = ", ".join(point) or "no range, arg or axis"
            raise ValueError(f"{self.name} was given {given}: {error}") from None

    def _apply(self, to: Callable[..., Any], point: Mapping[str, Value], *leading: object) -> Any:
        keywords = dict(point)
        size = [keywords.pop(axis.name) for axis in self.axes if axis.is_size]
        return to(*leading, *size, **keywords)


class State:
    """Passed to a free-form benchmark, which does its work `iterations` times.

    Timing is running when the function is called, and stops when it returns.
    """

    def __init__(self, iterations: int, clock: Callable[[], float] = time.perf_counter) -> None:
        self.iterations = iterations
        self._clock = clock
        self._started: float | None = None
        self._seconds = 0.0
        self._bytes = 0

    def start_timing(self) -> None:
        """Let the clock run again."""
        if self._started is None:
            self._started = self._clock()

    def stop_timing(self) -> None:
        """Stop the clock, for work that is not to be timed."""
        now = self._clock()
        if self._started is not None:
            self._seconds += now - self._started
            self._started = None

    def set_bytes_processed(self, total: int) -> None:
        """Set the bytes of all the iterations together, from which MiB/s is computed."""
        if not 0 <= total <= MAX_COUNT:
            raise ValueError(f"the bytes processed cannot be {total}")
        self._bytes = int(total)


def run_timed(function: Callable[[State], object], state: State) -> tuple[float, int]:
    """Call a free-form benchmark, and return its timed seconds and its bytes per iteration."""
    state.start_timing()
    result = function(state)
    state.stop_timing()
    if inspect.iscoroutine(result):
        result.close()  # Or Python would warn that it was never awaited.
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        raise TypeError(f"the benchmark is an async def, {NEVER_RUNS}")
    if inspect.isgenerator(result):
        raise TypeError(f"the benchmark is a generator, {NEVER_RUNS}")
    return state._seconds, round(state._bytes / state.iterations)


declarations: dict[Benchmark, list[object]] = {}
"""Every declaration so far, with the specs of the modules that were being imported as it was made.

Each run of a module has a spec of its own, so this tells whose it is whenever plugins are loaded.
"""


def benchmark(
    function: Callable[..., object], *, name: str | None = None, default: bool = True
) -> Benchmark:
    """Declare a free-form benchmark, `function(state)` or `function(state, n)`. It is unchecked."""
    return _declare(Benchmark(name or function.__name__, function, default=default, op=False))


def op_benchmark(name: str, problem: Callable[..., Problem], *, default: bool = True) -> Benchmark:
    """Declare that `problem(n)` is checked and timed on every backend that implements it."""
    return _declare(Benchmark(name, problem, default=default, op=True))


def _declare(new: Benchmark) -> Benchmark:
    declarations[new] = list(modules_being_imported())
    return new
