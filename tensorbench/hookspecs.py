"""Every hook. A plugin is a module that implements some of them with `@tensorbench.hookimpl`.

Hooks are called in the parent and again in each worker, so they must be cheap and repeatable.
"""

from collections.abc import Iterable

import pluggy

from tensorbench.backend import Backend
from tensorbench.criterion import Criterion
from tensorbench.device import Device
from tensorbench.options import Option
from tensorbench.reporter import Reporter

PROJECT = "tensorbench"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def tensorbench_backends() -> Iterable[Backend] | None:
    """The plugin's backends. Their names must be unique among all plugins."""


@hookspec
def tensorbench_devices() -> Iterable[Device] | None:
    """Kinds of hardware, which any plugin's backend can then name as its device."""


@hookspec
def tensorbench_options() -> Iterable[Option] | None:
    """Command-line options. Their values are in `context().options` and in the results file."""


@hookspec
def tensorbench_criteria() -> Iterable[type[Criterion]] | None:
    """Stopping criteria, as classes, for `--stopping-criterion`."""


@hookspec
def tensorbench_reporters() -> Iterable[Reporter] | None:
    """Export formats. Each gets an option that takes a file, `stdout` or `stderr`."""
