"""The pytest fixture `tensorbench`, with `--tensorbench-save` and `--tensorbench-compare`.

pytest loads this in every test run, so whatever needs NumPy is imported only where it is used.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tensorbench.functions.keywords import Functions
    from tensorbench.runner.results import Comparison, Results

SAVE = "--tensorbench-save"
COMPARE = "--tensorbench-compare"
THRESHOLD = "--tensorbench-threshold"
SHARED_MACHINE = "pytest-xdist ran other tests meanwhile, which disturbs the times; -n0 does not"

_MEASURED = pytest.StashKey[list[str]]()
"""The results of each of a test's calls, as text, which can travel from a pytest-xdist worker."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tensorbench")
    group.addoption(SAVE, metavar="FILE", help="write the results of the tensorbench fixture")
    group.addoption(
        COMPARE, metavar="FILE", help="fail on a confident slowdown against this results file"
    )
    group.addoption(
        THRESHOLD, metavar="PERCENT", help="the smallest slowdown that fails (default: 5)"
    )


def pytest_configure(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput"):  # A worker's reports go to its controller.
        config.pluginmanager.register(_Session(config), "tensorbench-session")


@pytest.fixture(name="tensorbench")
def timeit_fixture(request: pytest.FixtureRequest) -> Callable[..., Results]:
    """Call `tensorbench.timeit`, name its cases after the test, and fail it on a wrong result.

    Several calls in one test are numbered, unless `name=` tells them apart.
    """
    from tensorbench.results.file import dumps
    from tensorbench.runner.timeit import timeit

    test, calls = _name_of(request.node), Counter[str]()
    measured = request.node.stash[_MEASURED] = []
    workers = getattr(request.config, "workerinput", {}).get("workercount", 1)

    def timeit_in_test(
        functions: Functions, *arguments: Any, name: str | None = None, **keywords: Any
    ) -> Results:
        __tracebackhide__ = True
        results = timeit(functions, *arguments, **keywords)
        benchmark = test if name is None else f"{test}::{name}"
        calls[benchmark] += 1
        results = _renamed(results, benchmark, calls[benchmark], family=test.partition("[")[0])
        if workers > 1:
            results.machines[0]["warnings"].append(SHARED_MACHINE)
        measured.append(dumps(results))
        try:
            results.raise_for_status()
        except Exception as error:
            raise error.with_traceback(None) from None  # Our source would hide the test's line.
        return results

    return timeit_in_test


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "teardown" and _MEASURED in item.stash:
        vars(report)["tensorbench"] = item.stash[_MEASURED]
    return report


class _Session:
    """Gathers the results of all tests; then prints, compares and saves them."""

    def __init__(self, config: pytest.Config) -> None:
        self._save: str | None = config.getoption(SAVE)
        self._compare: str | None = config.getoption(COMPARE)
        self._threshold: str | None = config.getoption(THRESHOLD)
        self._folder = Path.cwd()  # A test may leave it.
        self._against_baseline: Callable[[Results], Comparison] | None = None
        self._reports: dict[str, pytest.TestReport] = {}
        self._sections: dict[str, list[str]] = {}
        self._failures: list[str] = []
        self._reservations = ExitStack()
        config.add_cleanup(self._reservations.close)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._compare is not None:
            self._against_baseline = _comparer(self._compare, self._threshold)
        elif self._threshold is not None:
            raise pytest.UsageError(f"{THRESHOLD}: it needs {COMPARE}")
        if self._save is not None:
            with _refusing(SAVE):
                self._reserve(self._save)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if getattr(report, "tensorbench", None):
            self._reports[report.nodeid] = report  # If a test is run again, the last counts.

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._reports:
            if (self._save or self._compare) and not session.config.getoption("collectonly"):
                self._sections["tensorbench"] = [
                    "Nothing was saved or compared: no test called the tensorbench fixture."
                ]
            return
        # By file and line, and not by which worker came first.
        reports = sorted(self._reports.values(), key=lambda r: (r.location[0], r.location[1] or 0))
        results = _as_one_run(text for report in reports for text in report.tensorbench)
        passed = session.exitstatus == pytest.ExitCode.OK
        # The table of a single call leaves out what its names share.
        only, *others = {case.key.numbered_benchmark for case in results}
        lines = self._sections["tensorbench" if others else f"tensorbench: {only}"] = [str(results)]
        if self._save:
            lines += self._write(results, Path(self._save), passed)
        if self._against_baseline:
            self._report(self._against_baseline(results))
        if self._failures and passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for title, lines in self._sections.items():
            terminalreporter.section(title)
            terminalreporter.line("\n".join(lines))
        for failure in self._failures:
            terminalreporter.line(f"FAILED {failure}", red=True, bold=True)

    def _reserve(self, save: str) -> None:
        from tensorbench.api import Option, parsers
        from tensorbench.results.reading import holds_results
        from tensorbench.runner.outputs import claimed

        path = parsers.file(save)
        files = [path, _set_aside(path)]
        for file in files:
            # With FILE left out, the flag would take the test file that follows it.
            if os.path.isfile(file) and os.path.getsize(file) and not holds_results(file):
                raise ValueError(f"{SAVE} would replace {file}, which is not a results file")
        option = Option(SAVE, "", writes=lambda _: files)
        inputs = [self._compare] if self._compare else []
        self._reservations.enter_context(
            claimed([option], {option.name: path}, inputs, option.name)
        )

    def _write(self, results: Results, path: Path, tests_passed: bool) -> list[str]:
        from tensorbench.results.reading import holds_results

        kept = ""
        if not tests_passed and holds_results(self._folder / path):
            path, kept = _set_aside(path), f" The test run did not pass, so {path} is unchanged."
        try:
            results.save(self._folder / path)
        except ValueError as error:
            self._failures.append(f"{SAVE}: {error}")
            return []
        return [f"Saved to {path}.{kept}"]

    def _report(self, found: Comparison) -> None:
        from tensorbench.report.text import counted, printable

        title = f"tensorbench: this run (NEW) against {self._compare} (OLD)"
        self._sections[title] = [str(found), *(f"warning: {printable(c)}" for c in found.caveats)]
        if not found.passed:
            self._failures.append(f"{COMPARE}: {counted(len(found.failures), 'case')} got worse")


def _comparer(path: str, threshold: str | None) -> Callable[[Results], Comparison]:
    """Read the baseline and the threshold now, so that a bad one is refused before any test."""
    from tensorbench.analysis.verdicts import DEFAULT_THRESHOLD
    from tensorbench.api.parsers import percent
    from tensorbench.runner.compare import compare_runs
    from tensorbench.runner.results import load

    with _refusing(THRESHOLD):
        share = DEFAULT_THRESHOLD if threshold is None else percent(threshold)
    with _refusing(COMPARE):
        return partial(compare_runs, load(path), threshold=share)


def _name_of(test: pytest.Item) -> str:
    """Return a test's node ID, without what changes between two runs of it.

    pytest-xdist may add a group. Without a configuration file, pytest's root moves with every path
    on the command line, our FILE included.
    """
    config = test.config
    root = config.rootpath if config.inipath else config.invocation_params.dir
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    return "::".join([os.path.relpath(test.path, root), *classes, test.name])


def _renamed(results: Results, benchmark: str, repeat: int, family: str) -> Results:
    cases = [
        replace(case, key=replace(case.key, benchmark=benchmark, repeat=repeat), family=family)
        for case in results.cases
    ]
    return replace(results, cases=cases)


def _as_one_run(texts: Iterable[str]) -> Results:
    from tensorbench.results import merging, reading
    from tensorbench.runner.results import Results

    return Results(**vars(merging.as_one_run([reading.loads(text) for text in texts])))


@contextmanager
def _refusing(flag: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise pytest.UsageError(f"{flag}: {str(error).removeprefix(flag).strip()}") from None


def _set_aside(path: Path) -> Path:
    """Return where the results of a failed test run go, if they would replace earlier ones."""
    return path.parent / f"{path.stem}.failed{path.suffix}"
