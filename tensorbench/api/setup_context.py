"""What an implementation can ask about its case while it sets up."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from tensorbench.api.axes import Value
from tensorbench.api.backend import Kernel

Key = TypeVar("Key")


@dataclass(frozen=True)
class Context:
    """Describes the case that is being set up. `tensorbench.context()` returns it."""

    threads: int
    """How many CPU threads to use."""

    stream: int
    """The handle of the timed stream, for libraries that ignore the current one; 0 on the CPU."""

    axes: Mapping[str, Value]
    """The case's axis values: the benchmark's and the backend's."""

    options: Mapping[str, Any]
    """The options in force, by name: `--min-time` is `options["min_time"]`."""

    note: Callable[[str, object], None]
    """`note(key, value)` puts a text, such as an algorithm's name, in the case's row."""

    trial: Callable[[Kernel], float]
    """`trial(run)` checks a candidate and returns its seconds per call; infinity if it is wrong."""

    fact: Callable[[str, Any], None]
    """`fact(key, value)` stores JSON data for a `Metric` or `tensorbench_explain` to use."""

    def fastest(self, candidates: Mapping[Key, Kernel], skip_wrong: bool = False) -> Key:
        """Try each candidate, and return the key of the fastest.

        A wrong one wins unless `skip_wrong` is set, so that its fault is not hidden.
        """

        def seconds(key: Key) -> float:
            found = self.trial(candidates[key])
            return 0 if math.isinf(found) and not skip_wrong else found

        return min(candidates, key=seconds) if len(candidates) > 1 else next(iter(candidates))


_current: ContextVar[Context] = ContextVar("context")


def context() -> Context:
    """Return the context of the case that is being set up."""
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("tensorbench.context() works only during a case's set-up") from None


@contextmanager
def providing(value: Context) -> Iterator[None]:
    """Make `context()` return this value for a while."""
    token = _current.set(value)
    try:
        yield
    finally:
        _current.reset(token)
