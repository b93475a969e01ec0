"""Declares every hook. A plugin is a module that implements some with `@tensorbench.hookimpl`.

Hooks are called in the parent and again in each worker, so they must be cheap and repeatable.
"""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import pluggy

from tensorbench.api.arrays import ArrayLibrary
from tensorbench.api.backend import Backend
from tensorbench.api.benchmarks import Benchmark
from tensorbench.api.criterion import Criterion
from tensorbench.api.device import Device
from tensorbench.api.formats import Format
from tensorbench.api.options import Option
from tensorbench.api.problem import Problem
from tensorbench.api.reporting import Metric, Reporter

PROJECT = "tensorbench"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a function of a plugin as its answer to the hook of the same name."""


@hookspec
def tensorbench_backends() -> Iterable[Backend] | None:
    """Return the plugin's backends. No two plugins may use one name."""


@hookspec
def tensorbench_devices() -> Iterable[Device] | None:
    """Return kinds of hardware, which any plugin's backend can then name as its device."""


@hookspec
def tensorbench_metrics() -> Iterable[Metric] | None:
    """Return descriptions of what the plugin's backends note, so that it can get a column."""


@hookspec
def tensorbench_arrays() -> Iterable[ArrayLibrary] | None:
    """Return array libraries, for `tensorbench.timeit` and for `Returning` kernels."""


@hookspec
def tensorbench_limit_threads(threads: int) -> AbstractContextManager[object] | None:
    """Return a context that limits a loaded library's thread pool, for `tensorbench.timeit`."""


@hookspec
def tensorbench_options() -> Iterable[Option] | None:
    """Return command-line options. Their values reach `context().options` and the results file."""


@hookspec
def tensorbench_criteria() -> Iterable[type[Criterion]] | None:
    """Return stopping criteria, as classes, for `--stopping-criterion`."""


@hookspec
def tensorbench_reporters() -> Iterable[Reporter] | None:
    """Return export formats. Each gets an option that takes a file, `stdout` or `stderr`."""


@hookspec
def tensorbench_formats() -> Iterable[Format] | None:
    """Return formats of problems and solutions, for `tensorbench judge`."""


@hookspec
def tensorbench_benchmarks(
    command: str, options: Mapping[str, Any], selecting: bool
) -> Iterable[Benchmark] | None:
    """Return benchmarks that are made from options, such as a file of problems.

    It is called only in the parent, and the problems are pickled for the workers. A ValueError
    becomes the user's one line of error.

    For the command "run", they join the declared benchmarks. For "check", they are the tests.
    A plugin that returns a default benchmark says that the user asked for it, and then only the
    benchmarks of such plugins run. The others can run only if the user is `selecting` by name,
    and need not be made otherwise.
    """


@hookspec
def tensorbench_defaults(problem: Problem, command: str) -> Mapping[str, Any] | None:
    """Return defaults for options and backends' axes on a problem, which may be another plugin's.

    The problem's own `defaults` win over these, and what the user gives wins over both.
    """


@hookspec
def tensorbench_explain(
    problem: Problem, facts: Mapping[str, Any], options: Mapping[str, Any]
) -> str | None:
    """Return text for `check` to print under a wrong case, such as how to reproduce it.

    `facts` holds the case's axes, its notes, its facts and its `backend`.
    """
