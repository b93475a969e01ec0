"""Every hook. A plugin is a module that implements some of them with `@tensorbench.hookimpl`.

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
from tensorbench.api.options import Option
from tensorbench.api.problem import Problem
from tensorbench.api.reporting import Metric, Reporter

PROJECT = "tensorbench"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a function of a plugin as its answer to the hook of the same name."""


@hookspec
def tensorbench_backends() -> Iterable[Backend] | None:
    """The plugin's backends. Their names must be unique among all plugins."""


@hookspec
def tensorbench_devices() -> Iterable[Device] | None:
    """Kinds of hardware, which any plugin's backend can then name as its device."""


@hookspec
def tensorbench_metrics() -> Iterable[Metric] | None:
    """Descriptions of what the plugin's backends note, such as notes that get a column."""


@hookspec
def tensorbench_arrays() -> Iterable[ArrayLibrary] | None:
    """Array libraries, for `tensorbench.timeit` and for what a `Returning` kernel returns."""


@hookspec
def tensorbench_limit_threads(threads: int) -> AbstractContextManager[object] | None:
    """What limits a loaded library's own thread pool for a while, for `tensorbench.timeit`."""


@hookspec
def tensorbench_options() -> Iterable[Option] | None:
    """Command-line options. Their values are in `context().options` and in the results file."""


@hookspec
def tensorbench_criteria() -> Iterable[type[Criterion]] | None:
    """Stopping criteria, as classes, for `--stopping-criterion`."""


@hookspec
def tensorbench_reporters() -> Iterable[Reporter] | None:
    """Export formats. Each gets an option that takes a file, `stdout` or `stderr`."""


@hookspec
def tensorbench_benchmarks(
    command: str, options: Mapping[str, Any], selecting: bool
) -> Iterable[Benchmark] | None:
    """Declarations made from options, such as a file of problems. Called only in the parent.

    For the command "run", they join the others; for "check", they are the tests. If any is
    declared as default, it is what the user asked for, and only such plugins' are run.
    Unless the user is `selecting` by name, the others cannot run and need not be made.
    Their problems are pickled for the workers. A ValueError is the user's one line.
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
    """Text for `check` to print under a wrong case, such as how to reproduce it.

    `facts` holds the case's axes, its notes, its facts and its `backend`.
    """
