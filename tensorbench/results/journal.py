"""Keeps the cases that end between two saves of a results file, which may be long apart.

Rewriting the file takes longer the more cases it has. Adding a line to its journal does not.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tensorbench.results.file import dumps, write_atomically
from tensorbench.results.reading import loads, read
from tensorbench.results.record import Record, Results


class Journal:
    """The lines beside a results file. Each is itself a results file, of a few cases."""

    def __init__(self, results_file: Path) -> None:
        self._file = results_file
        self._path = results_file.with_name(f"{results_file.name}.journal")

    def add(self, results: Results, cases: Sequence[Record]) -> None:
        machines = [{**one, "sources": {}} for one in results.machines]
        line = dumps(
            Results(machines, {**results.settings, "arguments": [], "patterns": []}, cases)
        )
        # A disk that is full for a while must not end the run.
        with suppress(OSError), self._path.open("a", encoding="ascii") as file:
            file.write(line)

    def clear(self) -> None:
        """Forget all, since the file now holds it."""
        self._path.unlink(missing_ok=True)

    def fold_in(self) -> None:
        """Put what a killed run left here into its file."""
        if not (self._path.exists() and self._file.exists()):
            return
        stored, later = read(self._file), dict[str, Record]()
        for line in self._path.read_bytes().splitlines():
            with suppress(ValueError):  # The last may have been cut off.
                part = loads(line.decode())
                if part.settings["started"] == stored.settings["started"]:
                    later |= {case.name: case for case in part.cases}
        cases = [later.get(case.name, case) for case in stored.cases]
        write_atomically(self._file, dumps(replace(stored, cases=cases)))
        self.clear()
