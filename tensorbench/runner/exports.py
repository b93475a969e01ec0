"""Sends results where `--csv`, `--json` and the other reporters' options say."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

from tensorbench.api import Options, Reporter, UsageError, one_line
from tensorbench.api.parsers import STREAMS, is_stream
from tensorbench.results.file import write_atomically
from tensorbench.results.record import Results


class Exports:
    """The exports that a command was asked for, each with its destination."""

    def __init__(self, reporters: Mapping[str, Reporter], options: Options) -> None:
        self.wanted = [
            (where, reporter)
            for name, reporter in reporters.items()
            for where in options[name.replace("-", "_")]
        ]

    def require_fit(self, results: Results) -> None:
        """Refuse now an export that would be refused once these cases are measured."""
        for _, reporter in self.wanted:
            _require_fit(reporter, results)

    def write(self, results: Results, replacing: bool = True) -> None:
        """Write each export even if another fails. Files go first, as a stream may be closed."""
        faults = []
        for where, reporter in sorted(self.wanted, key=lambda wanted: _is_no_file(wanted[0])):
            if not (replacing or _is_no_file(where)) and os.path.exists(where):
                continue
            try:
                _require_fit(reporter, results)
                _deliver(reporter.render(results), where)
            except BrokenPipeError:
                raise
            except UsageError as error:
                faults.append(str(error))
            except Exception as error:
                faults.append(f"the reporter {reporter.name} failed: {one_line(error)}")
        if faults:
            raise UsageError("; ".join(faults))


def attempt_all(*outputs: Callable[[], object] | None) -> None:
    """Call each function in order, whether or not an earlier one fails."""
    with ExitStack() as stack:
        for output in filter(None, reversed(outputs)):
            stack.callback(output)


def _require_fit(reporter: Reporter, results: Results) -> None:
    try:
        if reporter.require:
            reporter.require(results)
    except ValueError as error:
        raise UsageError(f"--{reporter.name}: {error}") from None


def _is_no_file(where: str) -> bool:
    return where in STREAMS or is_stream(where)


def _deliver(text: str, where: str) -> None:
    if where in STREAMS:
        print(text, end="", file=getattr(sys, where), flush=True)
    else:
        write_atomically(Path(where), text)
