"""Reads problems and solutions through the formats, and makes a case of each."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from tensorbench.api import Format, Options, Setup, Solution, Task, UsageError
from tensorbench.api.axes import label
from tensorbench.plan import shards
from tensorbench.plan.case import Case
from tensorbench.results.key import Key, Place
from tensorbench.results.outcomes import Unmeasured
from tensorbench.results.record import Record

REFERENCE = "reference"

Entries = Sequence[tuple[Task, Sequence[Solution]]]


class Itself(Solution):
    """The reference as a solution, for where it must be timed in such a process as theirs."""

    name, content = REFERENCE, ""

    def load(self, task: Task, setup: Setup) -> Callable[..., Any]:
        return task.reference(setup)


class Compiled(Solution):
    """The reference under its library's compiler, which is judged as any solution is."""

    name, content = "compiled", ""

    def load(self, task: Task, setup: Setup) -> Callable[..., Any]:
        return task.compiled(setup)


class Row(NamedTuple):
    """A case with what it is about. The reference's has no solution."""

    case: Case
    task: Task
    solution: Solution | None

    @property
    def files(self) -> list[Path]:
        return [*self.task.files, *(self.solution.files if self.solution else ())]

    def new_record(self) -> Record:
        facts = {**self.task.facts, **(self.solution.facts if self.solution else {})}
        return replace(
            self.case.new_record(),
            facts={name: (value,) for name, value in facts.items()},
            rounds_planned=1,
            one_process=True,
            baseline=REFERENCE,
            estimator="trimmed mean",
        )


@dataclass(frozen=True)
class Plan:
    """The rows of a run. Those of one problem are next to each other, the reference first."""

    rows: Sequence[Row]
    fingerprint: str | None
    """In a shard, a digest that tells the whole plan from any other."""

    files: Sequence[Path]


def read(paths: Sequence[str], formats: Iterable[Format]) -> Entries:
    """Return the tasks and solutions that the first format to know these files finds in them."""
    if not paths:
        raise UsageError("judge needs a problem, or a folder of them, and then any solutions")
    problems, *solutions = files = [Path(one).expanduser() for one in paths]
    if missing := next((one for one in files if not one.exists()), None):
        raise UsageError(f"there is no file or folder {str(missing)!r}")
    formats = list(formats)
    for one in reversed(formats):  # A plugin's format may refine one that was loaded earlier.
        try:
            if entries := one.read(problems, solutions):
                _name_by_folder(entries)
                return entries
        except (ValueError, OSError) as error:
            raise UsageError(str(error)) from None
    known = ", ".join(one.name for one in formats)
    raise UsageError(f"{problems} holds no problem in any of the formats: {known}")


def _name_by_folder(entries: Entries) -> None:
    """If a problem has solutions of one name in two folders, put each name's folder before it.

    All are renamed, since a name must stand for the same run on every problem, or scores would mix.
    """
    filed = {id(one): one for _, own in entries for one in own if one.files}
    folders = {key: Path(os.path.abspath(one.files[0])).parent for key, one in filed.items()}
    for _, own in entries:
        places = {(one.name, folders[id(one)]) for one in own if one.files}
        if len(places) > len({name for name, _ in places}):
            common = os.path.commonpath(list(folders.values()))
            for key, one in filed.items():
                one.name = label("/".join([*folders[key].relative_to(common).parts, one.name]))
            return


def make(entries: Entries, options: Options, setups: Mapping[Place, Setup]) -> Plan:
    """Plan the rows. The problems are dealt out to the places in turn, and stay where they fall."""
    rows = list(_rows(entries, options))
    _require_known(options["math"], {row.solution.name for row in rows if row.solution})
    files, fingerprint = list(dict.fromkeys(file for row in rows for file in row.files)), None
    if shard := options["shard"]:
        cases = [row.case for row in rows]
        fingerprint = shards.fingerprint(cases)
        rows = [rows[c.position or 0]._replace(case=c) for c in shards.cases_of(shard, cases)]
    places = dict(zip(dict.fromkeys(row.case.key.problem for row in rows), cycle(setups)))
    placed = [_placed(row, place := places[row.case.key.problem], setups[place]) for row in rows]
    return Plan(placed, fingerprint, files)


def _rows(entries: Entries, options: Options) -> Iterator[Row]:
    problems, wanted = Counter[str](), _filter(options["benchmark_filter"])
    for task, solutions in entries:
        point = tuple((axis, label(value)) for axis, value in task.axes.items())
        stem = Key(label(task.name), point, keyword_n=True)
        problems[stem.problem] += 1
        stem = replace(stem, repeat=problems[stem.problem])
        if not wanted(stem.problem):
            continue
        names = Counter[str]()
        for solution in (None, *([Compiled()] if options["compiled"] else []), *solutions):
            names[name := label(solution.name) if solution else REFERENCE] += 1
            key = replace(stem, backend=name if names[name] == 1 else f"{name}#{names[name]}")
            case = Case(key, dict(task.axes), options, family=task.family or task.name)
            yield Row(case, task, solution)


def _require_known(maths: Sequence[tuple[str | None, str]], names: set[str]) -> None:
    if unknown := [name for name, _ in maths if name and name not in names]:
        raise UsageError(f"--math names {unknown[0]!r}, but no solution has that name")


def _filter(pattern: str | None) -> Callable[[str], bool]:
    """Read `--benchmark_filter`, whose leading dash keeps the problems that do not match."""
    text = pattern or ""
    try:
        search = re.compile(text.removeprefix("-")).search
    except re.error as error:
        raise UsageError(
            f"--benchmark_filter: {text!r} is no regular expression: {error}"
        ) from None
    return lambda name: bool(search(name)) != text.startswith("-")


def _placed(row: Row, place: Place, setup: Setup) -> Row:
    reason = row.solution and row.solution.why_skipped(setup)
    skip = Unmeasured("skipped", reason) if reason else None
    return row._replace(case=replace(row.case, key=replace(row.case.key, place=place), skip=skip))
