"""From a request to its plan, asking a probe about devices on the way."""

import logging
import textwrap
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from tensorbench.api import Benchmark, Declared, Unsupported, UsageError
from tensorbench.host import resources as host
from tensorbench.ops.conformance import SIZES, awkward_problems
from tensorbench.plan.case import Plan
from tensorbench.plan.patterns import nearest
from tensorbench.plan.planner import UnknownAxis, UnknownBenchmark, make_plan
from tensorbench.plan.request import Request
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog, after_replacing
from tensorbench.report.render.layout import Layout
from tensorbench.report.table import listing
from tensorbench.results.record import Unmeasured, grouped
from tensorbench.workers.probe import Probe

ON_RESULTS = ("compare", "report", "merge")
"""The commands that select no cases."""

NO_REFERENCE = Unmeasured("skipped", "a free-form benchmark has no reference")

log = logging.getLogger(__name__)


class NoMatch(UsageError):
    """The request is sound, and selects nothing."""


_MISSES = (UnknownBenchmark, NoMatch, UnknownAxis)
"""Each has understood more of a request than the one before."""


class Selection:
    def __init__(self, request: Request, catalog: Catalog) -> None:
        options, checking = request.options, request.command == "check"
        chosen = _tests(request, catalog) if checking else _benchmarks(request, catalog)
        self.request = request
        self._loaded = catalog
        self._warnings: list[str] = []
        self.catalog = replace(catalog, benchmarks={one.name: one for one in chosen})
        self.probe = Probe(options["plugin"], options["kill_after"])
        self.targets = Targets(self.catalog, options, len(host.usable_cpus()), self.probe.ask)

    def plan(self) -> Plan:
        """`catalog` then has the benchmarks that the plan is of."""
        request = self.request
        try:
            return self._plan(request, self.catalog)
        except _MISSES as miss:
            if request.command != "check" or not (request.selects or request.axes):
                raise
            return self._plan_as_a_run(miss)
        finally:
            self.probe.close()
            for warning in self._warnings:
                log.warning(warning)

    def _plan(self, request: Request, catalog: Catalog) -> Plan:
        self._warnings = []
        plan = make_plan(request, catalog, self.targets, host.free_memory(), self._warnings.append)
        if not (plan.cases or plan.fingerprint):
            raise NoMatch(_no_match(request, catalog))
        self.catalog = catalog
        return plan

    def _plan_as_a_run(self, among_tests: UsageError) -> Plan:
        """For a check that names no test: the cases that a run would time."""
        request, globs = replace(self.request, command="run"), self.request.options["gtest_filter"]
        try:
            offered = _benchmarks(request, self._loaded)
        except UsageError:  # Some of the options are for tests alone.
            raise among_tests from None
        benchmarks = {one.name: one for one in offered if _passes_filter(one.name, globs)}
        try:
            plan = self._plan(request, replace(self._loaded, benchmarks=benchmarks))
        except _MISSES as miss:
            raise max(miss, among_tests, key=lambda one: _MISSES.index(type(one))) from None
        cases = (
            case if benchmarks[case.key.benchmark].is_op else replace(case, skip=NO_REFERENCE)
            for case in plan.cases
        )
        return replace(plan, cases=tuple(cases))

    def listing(self, layout: Layout) -> str:
        with closing(self.probe):
            narrowed = self.request.selects or self.request.axes
            selected = {case.key.benchmark for case in self.plan().cases} if narrowed else None
            found = listing.report(self.catalog, self.targets, selected, bool(layout.screen))
            return layout.draw(found, as_markdown=False)

    def configure(self) -> Iterator[str]:
        """Change the settings of devices, in place of a run. Yields a line about each change."""
        with closing(self.probe):  # All are found first, so that a wrong number changes nothing.
            changes = self.request.changes
            steps = [(c, one) for c in changes for one in self.targets.described(c.kind, c.devices)]
        try:
            for kind, own in grouped(steps, lambda step: step[0].kind).items():
                device = self.catalog.devices[kind]
                yield from device.configure([(one, c.setting, c.value) for c, one in own])
        except Unsupported as reason:
            raise UsageError(str(reason)) from None


def _benchmarks(request: Request, catalog: Catalog) -> list[Declared]:
    made = catalog.make_benchmarks("run", request.options, request.selects)
    if any(one.default for one in made):
        return made
    return after_replacing([*catalog.benchmarks.values(), *made])


def _tests(request: Request, catalog: Catalog) -> list[Declared]:
    options = request.options
    outputs = ("output", *catalog.export_options)
    if refused := next((name for name in outputs if options[name]), None):
        raise UsageError(f"check takes no times, so it has nothing for --{refused}")
    tests = catalog.make_benchmarks("check", options, selecting=True)
    if options["backend"] and not any(test.default for test in tests):
        asked = " ".join([*request.patterns, options["gtest_filter"] or ""])
        tests = [*_conformance_tests(catalog, asked), *tests]
    return [test for test in tests if _passes_filter(test.name, options["gtest_filter"])]


def _conformance_tests(catalog: Catalog, asked: str) -> list[Declared]:
    """Our operations at awkward sizes, and then those that plugins have declared."""
    problems = awkward_problems(asked)
    covered = {problem.name for problem in problems.values()} - catalog.replaced_operations
    ours = [
        Declared(
            Benchmark(name, partial(lambda one: one, problem), default=False, op=True), made=True
        )
        for name, problem in problems.items()
    ]
    declared = (one for one in catalog.benchmarks.values() if one.is_op and not one.replaceable)
    theirs = [one for one in declared if one.operation not in covered]
    return [*ours, *(benchmark.at_sizes(SIZES) for benchmark in theirs)]


def _passes_filter(name: str, gtest_filter: str | None) -> bool:
    """Globs joined by `:`; those after the first `-` exclude."""

    def matches(globs: str) -> bool:
        return any(fnmatchcase(name, glob.replace("[", "[[]")) for glob in globs.split(":"))

    wanted, _, unwanted = (gtest_filter or "").partition("-")
    return matches(wanted or "*") and not matches(unwanted)


def _no_match(request: Request, catalog: Catalog) -> str:
    names = list(catalog.benchmarks)
    wanted = " or ".join(map(repr, request.patterns)) or "anything"
    if request.scopes:
        wanted += f" in {', '.join(dict.fromkeys(scope.benchmark for scope in request.scopes))}"
    if name_filter := request.options["benchmark_filter"]:
        wanted += f" with the filter {name_filter!r}"
    if globs := request.options["gtest_filter"]:
        wanted += f" with the globs {globs!r}"
    if backends := request.options["backend"]:
        wanted += f" on {', '.join(backends)}"
    suggestion = nearest(request.patterns, names)
    advice = ""
    if command := next((word for word in request.patterns if word in ON_RESULTS), None):
        advice = f"; as a command, {command} must be the first word"
    elif suggestion and any(suggestion.lower() in p.lower() for p in request.patterns):
        advice = f"; '{suggestion} --list-cases' shows its cases, and -a and --threads make others"
    elif suggestion:
        advice = f"; did you mean {suggestion!r}?"
    usual = [name for name, b in catalog.benchmarks.items() if b.default or not b.made]
    unusual = len(names) - len(usual)
    more = f", and {unusual} that --list '.' shows" if unusual else ""
    listed = textwrap.fill(f"The benchmarks are: {', '.join(usual)}{more}", width=80)
    if not usual:
        listed = "Without a selection, --list-cases shows what there is."
    return f"no case matches {wanted}{advice}\n{listed}"
