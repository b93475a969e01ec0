"""The only module that drives pyperf's runner.

It changes `runner.args` between calls, which pyperf does not document; a contract test guards it.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import cache
from itertools import count
from typing import Any

import pyperf

TimeFunction = Callable[[int], float]
"""The seconds that a number of loops took."""


class _Runner(pyperf.Runner):  # type: ignore[misc]
    """pyperf allows one runner per class, so a class of our own leaves plugins theirs."""


class Pyperf:
    def __init__(self) -> None:
        self._runner = _Runner()
        self._runner.parse_args(["--in-process", "--processes=1", "--quiet"])
        self._serial = count()

    def calibrate(self, seconds: TimeFunction, sample_time: float) -> int:
        """The power of two of loops that last at least `sample_time`."""
        self._runner.args.min_time = sample_time
        return int(self._bench(seconds, loops=0, warmups=1, values=1).get_loops())

    def take(self, seconds: TimeFunction, loops: int, values: int, warmups: int = 0) -> list[float]:
        """Samples, each in seconds per loop."""
        return list(self._bench(seconds, loops, warmups, values).get_values())

    def _bench(self, seconds: TimeFunction, loops: int, warmups: int, values: int) -> Any:
        args = self._runner.args
        args.loops, args.warmups, args.values = loops, warmups, values
        # It prints a summary even when quiet, and refuses a name that it has seen.
        with redirect_stdout(io.StringIO()):
            return self._runner.bench_time_func(f"chunk {next(self._serial)}", seconds)


@cache
def shared_runner() -> Pyperf:
    return Pyperf()
