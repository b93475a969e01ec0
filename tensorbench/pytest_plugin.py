"""The pytest fixture `tensorbench`, with `--tensorbench-save` and `--tensorbench-compare`.

pytest loads this in every test run of every project. So whatever needs NumPy is imported only where
it is used, and nothing here needs a pytest newer than 6.2.5, the first that runs on our Pythons.
"""

from __future__ import annotations

import os
import signal
import threading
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

_ONLY_LISTING = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test", "cacheshow")
"""With these options of pytest no test is meant to run, so a gate among the defaults passes."""

_MEASURED = "tensorbench_results"
"""This attribute of a test, and then of its report, has the results of each of its calls.

They are text, which can travel from a pytest-xdist worker.
"""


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
    measured = vars(request.node)[_MEASURED] = list[str]()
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
    if report.when == "teardown" and _MEASURED in vars(item):
        vars(report)[_MEASURED] = vars(item)[_MEASURED]
    return report


class _Session:
    """Gathers the results of all tests; then prints, compares and saves them."""

    def __init__(self, config: pytest.Config) -> None:
        self._save: str | None = config.getoption(SAVE)
        self._compare: str | None = config.getoption(COMPARE)
        self._threshold: str | None = config.getoption(THRESHOLD)
        self._folder = Path.cwd()  # A test may leave it.
        self._against_baseline: Callable[[Results], Comparison] | None = None
        self._stored: Results | None = None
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
            self._reservations.enter_context(_interrupted_by_a_polite_kill())

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if getattr(report, _MEASURED, None):
            self._reports[report.nodeid] = report  # If a test is run again, the last counts.

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        passed = session.exitstatus == pytest.ExitCode.OK
        if self._reports:
            self._finish(passed)
        elif not any(session.config.getoption(name, False) for name in _ONLY_LISTING):
            cause = "no test called the tensorbench fixture"
            if self._save:
                self._sections["tensorbench"] = [f"Nothing was saved: {cause}."]
            if self._stored:  # A later `compare` would take the file for this run's.
                self._failures.append(f"{SAVE}: {self._save} still holds an earlier run")
            if self._compare:
                self._failures.append(f"{COMPARE}: nothing was compared, since {cause}")
        if self._failures and passed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _finish(self, passed: bool) -> None:
        # By file and line, and not by which worker came first.
        reports = sorted(self._reports.values(), key=lambda r: (r.location[0], r.location[1] or 0))
        results = _as_one_run(text for report in reports for text in vars(report)[_MEASURED])
        # The table of a single call leaves out what its names share.
        only, *others = {case.key.numbered_benchmark for case in results}
        lines = self._sections["tensorbench" if others else f"tensorbench: {only}"] = [str(results)]
        if self._save:
            lines += self._write(results, Path(self._save), passed)
        if self._against_baseline:
            self._report(self._against_baseline(results))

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
        from tensorbench.runner.results import load

        path = parsers.file(save)
        option = Option(SAVE, "", writes=lambda _: [path, _set_aside(path)])
        inputs = [self._compare] if self._compare else []
        self._reservations.enter_context(
            claimed([option], {option.name: path}, inputs, option.name)
        )
        if holds_results(path):
            self._stored = load(path)

    def _write(self, results: Results, path: Path, tests_passed: bool) -> list[str]:
        from tensorbench.report.text import counted
        from tensorbench.results.merging import updated

        kept, measured = "", len(results.cases)
        if self._stored and not tests_passed:
            path, kept = _set_aside(path), f" The test run did not pass, so {path} is unchanged."
        elif self._stored:
            results = replace(results, **vars(updated(self._stored, results)))
            if others := len(results.cases) - measured:
                kept = f" It keeps {counted(others, 'earlier case')} that did not run."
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
        if found.failures:
            self._failures.append(f"{COMPARE}: {counted(len(found.failures), 'case')} got worse")
        elif not found.passed:
            self._failures.append(f"{COMPARE}: nothing was compared")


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
    path = getattr(test, "path", None) or test.fspath  # pytest 6 has only the latter.
    return "::".join([os.path.relpath(path, root), *classes, test.name])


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
def _interrupted_by_a_polite_kill() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, after which pytest still finishes its session."""

    def stop(received: int, _: object) -> None:
        if os.getpid() != ours:  # A process that a test forked ends as it always would.
            restore()
            signal.raise_signal(received)
        for number in fatal:  # A second signal must not cut the save short.
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    def restore() -> None:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)

    ours, may_set = os.getpid(), threading.current_thread() is threading.main_thread()
    kills = (signal.SIGTERM, signal.SIGHUP) if may_set else ()
    fatal = [number for number in kills if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, stop)
    try:
        yield
    finally:
        restore()


@contextmanager
def _refusing(flag: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise pytest.UsageError(f"{flag}: {str(error).removeprefix(flag).strip()}") from None


def _set_aside(path: Path) -> Path:
    """Return where the results of a failed test run go, if they would replace earlier ones."""
    return path.parent / f"{path.stem}.failed{path.suffix}"
