"""What stands under the table of cases: footnotes, and the notes that a whole backend shares."""

import string
from collections.abc import Iterator, Mapping
from itertools import count, product

from tensorbench.report.text import single_spaced
from tensorbench.results.record import Record, Results, grouped


class Remarks:
    """Sorts the cases' notes. One that every timed case of a backend has is said only once."""

    def __init__(self, results: Results) -> None:
        self._in_columns = [metric.name for metric in results.metrics if metric.title]
        self._common: dict[str | None, dict[str, str]] = {}
        timed = (case for case in results.cases if case.status == "ok")
        for backend, (first, *rest) in grouped(timed, lambda case: case.backend).items():
            self._common[backend] = {
                key: text
                for key, text in first.notes.items()
                if key not in self._in_columns and all(r.notes.get(key) == text for r in rest)
            }

    def of(self, case: Record) -> list[str]:
        """Return why a case has no time, or else its warnings and its own notes."""
        if case.status != "ok":
            return [case.reason] if case.reason else []
        said_elsewhere = [*self._common[case.backend], *self._in_columns]
        own = {key: text for key, text in case.notes.items() if key not in said_elsewhere}
        return [*filter(None, case.warnings), *_spelled(own)]

    def of_backends(self) -> list[str]:
        """Return a line for each backend whose cases share notes."""
        common = self._common.items()
        return [f"- {name}: {'; '.join(_spelled(notes))}" for name, notes in common if notes]


class Footnotes:
    """Gives each distinct text a letter, in the order of first use."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}
        self._unused = _letters()

    def mark(self, text: str) -> str:
        if text and text not in self._marks:
            self._marks[text] = next(self._unused)
        return self._marks.get(text, "")

    @property
    def separator(self) -> str:
        """What goes between the marks of one row: a comma, once some mark has two letters."""
        return "," if len(self._marks) > len(string.ascii_lowercase) else ""

    def lines(self) -> list[str]:
        return [f"- {mark}: {single_spaced(text)}" for text, mark in self._marks.items()]


def _letters() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(string.ascii_lowercase, repeat=length))


def _spelled(notes: Mapping[str, str]) -> list[str]:
    return [single_spaced(f"{key}: {value}") for key, value in notes.items()]
