"""Offers the commands as `tensorbench.run`, `judge` and `compare`, with keywords for flags."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike, fspath
from typing import Any

from tensorbench.analysis.score import Score
from tensorbench.analysis.speedup import Speedup
from tensorbench.api import ASKING, Option
from tensorbench.api.axes import as_text
from tensorbench.api.options import FileName
from tensorbench.judging.options import accepted, for_judging
from tensorbench.plan.patterns import hint
from tensorbench.plan.request import Use, make_request, spell
from tensorbench.registry.catalog import Catalog
from tensorbench.report.table.kernels import Kernels
from tensorbench.results.outcomes import Round
from tensorbench.results.record import Record
from tensorbench.runner import compare as comparing
from tensorbench.runner.plugins import load_catalog
from tensorbench.runner.results import Comparison, Results, load
from tensorbench.runner.run import Run, SavedRun
from tensorbench.runner.selection import Selection
from tensorbench.runner.slurm import SlurmRun

__all__ = [
    "Comparison",
    "Kernels",
    "Record",
    "Results",
    "Round",
    "Score",
    "Speedup",
    "compare",
    "judge",
    "load",
    "run",
]

Side = Results | str | PathLike[str]
_PLURALS = {"axes": "axis", "plugins": "plugin", "benchmarks": "benchmark"}


def run(*patterns: str, **options: Any) -> Results:
    """Check and time the cases that these regular expressions find, as the command does.

    Options have the flags' names: `backend=["numba"]`, `threads=[1]`, `quick=True`,
    `axes={"N": [64]}`, `plugins=["mine.py"]`, `output="r.json"`. A wrong or raising kernel is a
    row of the results. Bad usage raises ValueError or TypeError.

    `budget=60` ends it within that many seconds. With `dry_run=True` its cases stay pending, and
    `settings["expected_seconds"]` has the estimate.
    """
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise TypeError(f"each pattern is a string of its own, not {patterns}")
    catalog = _catalog(options)
    settings = catalog.device_settings
    known = [o for o in catalog.options.values() if o.group != ASKING and o.name not in settings]
    uses = _uses("run", options, [*known, catalog.options["dry_run"]])
    request = make_request("run", spell(patterns, uses), patterns, uses, catalog)
    if request.options["dry_run"]:
        return Run(Selection(request, catalog)).unmeasured()
    job = (
        SlurmRun(request, catalog) if request.options["slurm"] else Run(Selection(request, catalog))
    )
    return _results_of(job)


def judge(problems: FileName, *solutions: FileName, **options: Any) -> Results:
    """Check and time solutions in files, each in a process of its own, as the command does.

    Options have the flags' names: `compiled=True`, `math="tf32"`, `kill_after=30`, `devices=[0]`,
    `output="r.json"`. Bad usage raises ValueError or TypeError. Later calls reuse the workers.
    """
    from tensorbench.runner.judge import JudgeRun  # It loads the checker and pyperf.

    if not all(isinstance(one, str | PathLike) for one in (problems, *solutions)):
        raise TypeError(
            "each file or folder is an argument of its own, as in judge(problem, *files)"
        )
    catalog, paths = for_judging(_catalog(options)), [fspath(one) for one in (problems, *solutions)]
    uses = _uses("judge", options, [one for one in accepted(catalog) if one.group != ASKING])
    request = make_request("judge", spell(paths, uses, "judge"), paths, uses, catalog)
    return _results_of((SlurmRun if request.options["slurm"] else JudgeRun)(request, catalog))


def _results_of(job: SavedRun | SlurmRun) -> Results:
    job.execute()
    if job.results is None:
        raise RuntimeError("every shard was lost")
    return job.results


def compare(old: Side, new: Side | None = None, *patterns: str, **options: Any) -> Comparison:
    """Judge each case of `compare(old, new)`, which are results or their files.

    Options have the flags' names: `threshold=10` (percent), `strict=True`, `baseline="numpy"` with
    one side alone, or `run=True` with two Pythons, patterns and a run's options.
    """
    catalog = _catalog(options)
    own = [*comparing.OPTIONS, catalog.options["quiet"]]
    uses = _uses("compare", options, [*own, *catalog.options.values()])
    job = comparing.Compare([old, *([] if new is None else [new]), *patterns], uses, own, catalog)
    job.execute()
    assert job.comparison is not None, "only an interruption leaves none"
    return job.comparison


def _catalog(options: Mapping[str, Any]) -> Catalog:
    return load_catalog(_texts(options.get("plugin")) + _texts(options.get("plugins")))


def _uses(function: str, keywords: Mapping[str, Any], known: Sequence[Option]) -> list[Use]:
    """Read each keyword's value as its flag's would be, so that both have the same rules."""
    by_name, uses = {option.keyword: option for option in known}, []
    for name, value in keywords.items():
        if (option := by_name.get(name) or by_name.get(_PLURALS.get(name, ""))) is None:
            advice = hint(name, [*by_name, *_PLURALS])
            raise TypeError(f"{function}() has no option {name!r}{advice}")
        if option.parse is None:
            uses += [Use.parse(option, option.flag)] if value else []
        elif value is not None:
            several = option.repeats or option.name in _PLURALS.values()
            texts = _texts(value) if several else [",".join(_texts(value))]
            uses += [Use.parse(option, option.flag, text) for text in texts]
    # What follows a benchmark would apply to it alone.
    return sorted(uses, key=lambda use: use.option.name == "benchmark")


def _texts(value: object) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={','.join(_texts(each))}" for key, each in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(map(as_text, value))
    return [] if value is None else [str(value)]
