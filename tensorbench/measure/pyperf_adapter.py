"""The only module that drives pyperf's runner.

It changes `runner.args` between calls, hides isolated CPUs from pyperf, and keeps it from reading
the machine's state after every call. pyperf documents none of that, so contract tests guard it.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from functools import cache
from itertools import count
from types import ModuleType
from typing import Any

import pyperf
from pyperf import _collect_metadata, _runner

TimeFunction = Callable[[int], float]
"""A function that runs a number of loops, and returns the seconds that they took."""


class _Runner(pyperf.Runner):  # type: ignore[misc]
    """pyperf allows one runner per class, so a class of our own leaves plugins theirs."""


class Pyperf:
    """A pyperf runner that takes samples in this process, and prints nothing."""

    def __init__(self) -> None:
        self._runner = _Runner()
        self._runner.parse_args(["--in-process", "--processes=1", "--quiet"])
        self._serial = count()

    def take(self, seconds: TimeFunction, loops: int, values: int, warmups: int = 0) -> list[float]:
        """Return that many samples, each in seconds per loop."""
        args = self._runner.args
        args.loops, args.warmups, args.values = loops, warmups, values
        # It prints a summary even when quiet, and refuses a name that it has seen.
        with redirect_stdout(io.StringIO()), _without_isolated_cpus(), _without_metadata():
            done = self._runner.bench_time_func(f"chunk {next(self._serial)}", seconds)
        return list(done.get_values())


def metadata() -> dict[str, Any]:
    """Return what pyperf says of this machine."""
    with _without_isolated_cpus():
        return dict(pyperf.Run([1.0]).get_metadata())


@contextmanager
def _without_isolated_cpus() -> Iterator[None]:
    """Hide isolated CPUs: pyperf would move us to them, and fails on `isolcpus=FLAG,1`."""
    name = "get_isolated_cpus"
    with _replaced(_runner, name, list), _replaced(_collect_metadata, name, list):
        yield


def _without_metadata() -> AbstractContextManager[None]:
    """Skip pyperf's metadata, which takes milliseconds and cools the caches between chunks."""
    return _replaced(_collect_metadata, "collect_metadata", dict)


@contextmanager
def _replaced(module: ModuleType, name: str, value: object) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, original)


@cache
def shared_runner() -> Pyperf:
    return Pyperf()
