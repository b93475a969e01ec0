"""Sends results where `--csv`, `--json` and the other reporters' options say."""

import sys
from collections.abc import Mapping
from pathlib import Path

from tensorbench.errors import UsageError, one_line
from tensorbench.options import Options
from tensorbench.reporter import Reporter
from tensorbench.results.file import check_writable, write_atomically
from tensorbench.results.record import Results

STREAMS = ("stdout", "stderr")


class Exports:
    def __init__(self, reporters: Mapping[str, Reporter], options: Options) -> None:
        """Refuses destinations that could not be written, before there is anything to lose."""
        self._wanted = [
            (where, reporter)
            for name, reporter in reporters.items()
            for where in options[name.replace("-", "_")]
        ]
        taken: set[str | Path] = {options["output"].resolve()} if options["output"] else set()
        for where, _ in self._wanted:
            place = where if where in STREAMS else Path(where).resolve()
            if place in taken:
                raise UsageError(f"two outputs would go to {where!r}")
            taken.add(place)
        for where, _ in self._wanted:
            if where not in STREAMS:
                check_writable(Path(where))

    @property
    def use_stdout(self) -> bool:
        return any(where == "stdout" for where, _ in self._wanted)

    def write(self, results: Results) -> None:
        """One that fails costs no other. Files go first, because a stream's reader may be gone."""
        faults = []
        for where, reporter in sorted(self._wanted, key=lambda wanted: wanted[0] in STREAMS):
            try:
                _deliver(reporter.render(results), where)
            except BrokenPipeError:
                raise
            except UsageError as error:
                faults.append(str(error))
            except Exception as error:
                faults.append(f"the reporter {reporter.name} failed: {one_line(error)}")
        if faults:
            raise UsageError("; ".join(faults))


def _deliver(text: str, where: str) -> None:
    if where in STREAMS:
        print(text, end="", file=getattr(sys, where), flush=True)
    else:
        write_atomically(Path(where), text)
