"""Defines the results and comparisons that the Python functions return."""

from collections.abc import Iterator
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import Any

from tensorbench.analysis import verdicts
from tensorbench.analysis.pairs import representative
from tensorbench.analysis.ranking import Ranking
from tensorbench.analysis.score import Score, Scoring, is_judged
from tensorbench.analysis.speedup import Speedup
from tensorbench.api import CPU, WrongResult
from tensorbench.report.export import frame
from tensorbench.report.render import html
from tensorbench.report.table import cases, comparison, score
from tensorbench.report.table.kernels import Kernels
from tensorbench.report.text import printable_lines
from tensorbench.results import record
from tensorbench.results.file import dumps, write_atomically
from tensorbench.results.reading import read
from tensorbench.results.record import Record, grouped
from tensorbench.runner.outputs import keep_earlier_times, refuse_other_file


class Results(record.Results):
    """The `cases`, `machines` and `settings` of a run, as in its file. It prints as the table."""

    def __repr__(self) -> str:
        return cases.render(self).rstrip()

    def _repr_html_(self) -> str:
        return html.for_notebook(cases.report(self))

    def __getitem__(self, name: str) -> Record:
        """Return the one case with this name, or on this backend."""
        found = [case for case in self.cases if name in (case.name, case.backend)]
        if len(found) != 1:
            names = shorten(", ".join(case.name for case in found or self.cases), 400)
            raise KeyError(f"{len(found)} cases have the name or backend {name!r}, among: {names}")
        return found[0]

    def __iter__(self) -> Iterator[Record]:
        return iter(self.cases)

    def speedup(self, name: str, *, over: str) -> Speedup:
        """Return how many times as fast one case is as another, with an interval and a verdict.

        For two backends or functions with several cases, it is the geometric mean over the
        problems that both have a time for.
        """
        own, rivals = self._timed(name), self._timed(over)
        if len(own) == len(rivals) == 1:
            pairs = list(zip(own.values(), rivals.values(), strict=True))
        else:
            pairs = [(case, rivals[task]) for task, case in own.items() if task in rivals]
        if not pairs:
            raise ValueError(f"{name} and {over} have no timed problem in common")
        return Ranking(self).speedup(pairs)

    def scores(self) -> dict[str, Score]:
        """Return the score of each solution's name and of each author, as its table names them."""
        if not is_judged(self):
            raise ValueError("only the results of judge have a score")
        entries = score.entries(Scoring(Ranking(self)), self)
        return {name: Score(attempts) for name, attempts in entries.items()}

    def kernels(self, name: str) -> Kernels:
        """Return the kernels and copies of one call of a case on a GPU, the costliest first.

        Each has a `name`, its number of `calls`, and the `ns` of those together.
        """
        case = self[name]
        if (found := Kernels.of(case)) is not None:
            return found
        if not case.rounds:
            why = f"it is {case.status}: {case.remarks}"
        elif case.device_kind == CPU:
            why = "it ran on the CPU"
        elif case.one_process or self.settings.get("kernels"):
            why = "CUPTI was missing, or a profiler was using it"
        else:
            why = "the run had no --kernels"
        raise ValueError(f"the kernels of {name} were not listed, for {why}")

    def _timed(self, name: str) -> dict[object, Record]:
        """Return the case that counts for this name or backend, on each problem in each place."""
        found = [case for case in self.cases if name in (case.name, case.backend)] or [self[name]]
        if not (timed := [case for case in found if case.rounds]):
            raise ValueError(f"{name} has no time, for it is {found[0].status}: {found[0].remarks}")
        ways = grouped(timed, lambda case: (case.task, case.key.place))
        return {task: representative(cases) for task, cases in ways.items()}

    def raise_for_status(self) -> None:
        """Raise WrongResult if a case is wrong, or else RuntimeError if one failed.

        A case whose check could not have failed raises RuntimeError too.
        """
        for status, error in (("wrong", WrongResult), ("failed", RuntimeError)):
            if faults := [f"{c.name}: {c.reason}" for c in self.cases if c.status == status]:
                raise error(printable_lines("\n".join(faults)))
        if doubts := [f"{c.name}: unchecked: {c.unchecked}" for c in self.cases if c.unchecked]:
            raise RuntimeError(printable_lines("\n".join(doubts)))

    def to_pandas(self) -> Any:
        """Return a DataFrame, with a row for each case and a column for each axis and figure."""
        _require("pandas", "to_pandas")
        import pandas

        return pandas.DataFrame(frame.columns(self))

    def plot(self, x: str | None = None) -> Any:
        """Return a matplotlib Figure of time against the axis `x`, with a line for each backend.

        `x` may be "threads" too. By default it is `N`, or else the axis with the most values.
        Each benchmark, and each value of its other axes, gets a panel.
        """
        _require("matplotlib", "plot")
        from tensorbench.report.plot.matplotlib import draw

        return draw(self, x)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the results file, which `load`, `compare` and `report` read.

        Raises ValueError if a file of another kind is there.
        """
        refuse_other_file("saving", path)
        keep_earlier_times(Path(path), self)
        write_atomically(Path(path), dumps(self))


class Comparison(verdicts.Comparison):
    """The findings of `compare`. It prints as the table, and `passed` is the command's verdict."""

    def __repr__(self) -> str:
        return comparison.render(self).rstrip()

    def _repr_html_(self) -> str:
        return html.for_notebook(comparison.report(self))

    def __bool__(self) -> bool:
        return self.passed


def load(path: str | PathLike[str]) -> Results:
    """Open a results file of any release. Raises ValueError if it is not one."""
    return Results(**vars(read(Path(path))))


def _require(package: str, method: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f"{method}() needs {package}: pip install {package}", name=package)
