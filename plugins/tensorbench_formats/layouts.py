"""Finds the definitions, workloads and solutions in SOL-ExecBench's and FlashInfer's folders."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import tensorbench as tb
from tensorbench_formats import schema
from tensorbench_formats.packages import Package
from tensorbench_formats.tasks import require_names, visible
from tensorbench_formats.workloads import FlashInferWorkload, SolWorkload, Workload

Entries = list[tuple[tb.Task, Sequence[tb.Solution]]]

log = logging.getLogger("tensorbench.formats")


class SolExecBench(tb.Format):
    """A problem is a folder with `definition.json` and `workload.jsonl`."""

    name = "SOL-ExecBench"

    def read(self, problems: Path, solutions: Sequence[Path]) -> Entries | None:
        given = [problems] if problems.name == "definition.json" else []
        files = given or visible(problems, "definition.json")
        return _with_solutions(self._tasks(files), solutions) if files else None

    def _tasks(self, files: Sequence[Path]) -> Iterator[Workload]:
        seen = set()  # Its examples repeat a problem for each language.
        for file in files:
            definition, workloads = _definition(file), file.with_name("workload.jsonl")
            if not (workloads.exists() and (lines := list(schema.lines(workloads)))):
                raise ValueError(f"{file} has no workload: {workloads.name} is missing or empty")
            for data, where in lines:
                workload = schema.checked(data, schema.Workload, where)
                if (identity := repr((definition, workload))) not in seen:
                    seen.add(identity)
                    with _naming(where):
                        task = SolWorkload(definition, workload, [file, workloads], file.parent)
                    yield task


class FlashInferBench(tb.Format):
    """A trace set is a folder with `definitions/` and `workloads/`."""

    name = "FlashInfer-Bench"

    def read(self, problems: Path, solutions: Sequence[Path]) -> Entries | None:
        """`problems` is a set, or any folder or file of its definitions."""
        above = [problems.resolve(), *problems.resolve().parents]
        if (problems / "definitions").is_dir():
            root, problems = problems, problems / "definitions"
        elif inside := next((one for one in above if one.name == "definitions"), None):
            root = inside.parent
        else:
            return None
        files = [problems] if problems.suffix == ".json" else visible(problems, "*.json")
        files = [file for file in files if file.name != "definition.json"]
        return _with_solutions(self._tasks(files, root), solutions) if files else None

    def _tasks(self, files: Sequence[Path], root: Path) -> Iterator[Workload]:
        traces = defaultdict(list)
        for file in visible(root / "workloads", "*.jsonl"):
            for data, where in schema.lines(file):
                trace = schema.checked(data, schema.Trace, where)
                traces[trace.definition].append((trace.workload, file, where))
        definitions = {file: _definition(file) for file in files}
        idle = [one.name for one in definitions.values() if one.name not in traces]
        if len(idle) == len(definitions):
            raise ValueError(f"{root / 'workloads'} holds no workload of {idle[0]}")
        if idle:
            log.warning(f"Definitions that have no workload are left out: {len(idle):,}.")
        for file, definition in definitions.items():
            for workload, workloads, where in traces[definition.name]:
                with _naming(where):
                    task = FlashInferWorkload(definition, workload, [file, workloads], root)
                yield task


def _definition(file: Path) -> schema.Definition:
    definition = schema.checked(schema.document(file), schema.Definition, file)
    names = ["run", *filter(None, [definition.custom_inputs_entrypoint])]
    require_names(definition.reference, names, f"the reference in {file}")
    return definition


def _with_solutions(found: Iterable[Workload], paths: Sequence[Path]) -> Entries:
    """Give each task the solutions that name its definition. If there are any, drop the rest."""
    tasks = list(found)
    names, matched, others = {task.name for task in tasks}, defaultdict(list), 0
    for path in paths:
        for solution in _solutions(path):
            if solution.definition in names:
                matched[solution.definition].append(solution)
            elif path.is_dir():
                others += 1
            else:
                raise ValueError(f"{path} solves {solution.definition}, not one of these problems")
    if paths and not matched:
        raise ValueError(f"{paths[0]} holds no solution of these problems")
    if others:
        log.warning(f"Solutions of other problems are left out: {others:,}.")
    return [(task, matched[task.name]) for task in tasks if not paths or matched[task.name]]


def _solutions(path: Path) -> Iterator[Package]:
    """Yield a file's solution, or those among a folder's JSON files."""
    if not path.is_dir() and path.suffix != ".json":
        raise ValueError(f"{path} is no solution of a definition, which is a JSON file")
    for file in visible(path, "*.json") if path.is_dir() else [path]:
        data = schema.document(file)
        if file == path or (isinstance(data, dict) and data.keys() & {"spec", "sources"}):
            solution = schema.checked(data, schema.Solution, file)
            with _naming(file):
                package = Package(solution, file)
            yield package


@contextmanager
def _naming(where: Path | str) -> Iterator[None]:
    """Put the name of a file, or of its line, before what is found wrong with it."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{where}: {error}") from None
