"""Finds the benchmarks that a request is about, and plans their cases."""

import logging
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from tensorbench.api import Benchmark, Declared, Unsupported, UsageError
from tensorbench.host import resources
from tensorbench.ops.conformance import SIZES, awkward_problems
from tensorbench.plan.case import Plan
from tensorbench.plan.patterns import nearest
from tensorbench.plan.planner import make_plan, selects_any
from tensorbench.plan.request import Request
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog
from tensorbench.report.render.layout import Layout
from tensorbench.report.table import listing
from tensorbench.results.outcomes import Unmeasured
from tensorbench.results.record import grouped
from tensorbench.workers.probe import Probe

NO_REFERENCE = Unmeasured("skipped", "a free-form benchmark has no reference")

log = logging.getLogger(__name__)


class NoMatch(UsageError):
    """The request is sound, and selects nothing."""


class Selection:
    """A request, with a catalog of the benchmarks or tests that it chooses among."""

    def __init__(self, request: Request, catalog: Catalog) -> None:
        options, checking = request.options, request.command == "check"
        chosen = _tests(request, catalog) if checking else _benchmarks(request, catalog)
        self.request = self._planned = request
        self.catalog = _with_benchmarks(catalog, chosen)
        self.probe = Probe(options["plugin"], options["kill_after"])
        self.targets = Targets(self.catalog, options, len(resources.usable_cpus()), self.probe.ask)
        if checking and (request.selects or request.axes):
            with ExitStack() as on_error:
                on_error.callback(self.probe.close)
                self._turn_to_a_run_if_no_test_fits(catalog)
                on_error.pop_all()

    def _turn_to_a_run_if_no_test_fits(self, loaded: Catalog) -> None:
        """Let a check that names no test, or an axis that tests lack, mean a run's cases."""
        request, tests, targets = self.request, self.catalog, self.targets
        if selects_any(request, tests, targets, with_its_axes=True):
            return
        run, globs = replace(request, command="run"), request.options["gtest_filter"]
        try:
            offered = _benchmarks(run, loaded)
        except UsageError:  # Some of the options are for tests alone.
            return
        timed = _with_benchmarks(loaded, (b for b in offered if _passes_filter(b.name, globs)))
        # If the request fits neither, the error is about the one in which it finds cases.
        if selects_any(run, timed, targets) or not selects_any(request, tests, targets):
            self._planned, self.catalog = run, timed

    def plan(self) -> Plan:
        """Return the plan, or raise NoMatch if it would be empty."""
        request, catalog = self._planned, self.catalog
        with closing(self.probe):
            plan = make_plan(request, catalog, self.targets, resources.free_memory())
        if not (plan.cases or plan.fingerprint):
            raise NoMatch(_no_match(request, catalog))
        if request is self.request:
            return plan
        cases = (
            case if case.key.backend or case.skip else replace(case, skip=NO_REFERENCE)
            for case in plan.cases
        )
        return replace(plan, cases=tuple(cases))

    def listing(self, layout: Layout) -> str:
        """Return what `--list` prints."""
        with closing(self.probe):
            narrowed = self.request.selects or self.request.axes
            selected = {case.key.benchmark for case in self.plan().cases} if narrowed else None
            found = listing.report(self.catalog, self.targets, selected, bool(layout.screen))
            return layout.draw(found, as_markdown=False)

    def configure(self) -> Iterator[str]:
        """Change the settings of devices, in place of a run, and yield a line about each."""
        with closing(self.probe):  # All are found first, so that a wrong number changes nothing.
            changes = self.request.changes
            steps = [(c, one) for c in changes for one in self.targets.described(c.kind, c.devices)]
        try:
            for kind, own in grouped(steps, lambda step: step[0].kind).items():
                device = self.catalog.devices[kind]
                yield from device.configure([(one, c.setting, c.value) for c, one in own])
        except Unsupported as reason:
            raise UsageError(str(reason)) from None


def _with_benchmarks(catalog: Catalog, benchmarks: Iterable[Declared]) -> Catalog:
    """Return a catalog of just these. A built-in one leaves its name to a plugin's."""
    by_name: dict[str, Declared] = {}
    for one in benchmarks:
        earlier = by_name.get(one.name, one)
        if earlier.built_in != one.built_in:
            log.warning(f"a plugin's benchmark {one.name} replaces the built-in one")
        by_name[one.name] = earlier if one.built_in and not earlier.built_in else one
    return replace(catalog, benchmarks=by_name)


def _benchmarks(request: Request, catalog: Catalog) -> list[Declared]:
    """Return the benchmarks of a run: those that its options ask for, or else all."""
    from_options = catalog.make_benchmarks("run", request.options, request.selects)
    if any(one.default for one in from_options):
        return from_options
    return [*catalog.benchmarks.values(), *from_options]


def _tests(request: Request, catalog: Catalog) -> list[Declared]:
    """Return the tests of a check: the plugins', and with `--backend`, the awkward sizes."""
    options = request.options
    outputs = ("output", *catalog.reporters)
    if refused := next((name for name in outputs if options[name]), None):
        raise UsageError(f"check takes no times, so it has nothing for --{refused}")
    tests = catalog.make_benchmarks("check", options, selecting=True)
    if options["backend"] and not any(test.default for test in tests):
        asked = " ".join([*request.patterns, options["gtest_filter"] or ""])
        tests = [*_conformance_tests(catalog, asked), *tests]
    return [test for test in tests if _passes_filter(test.name, options["gtest_filter"])]


def _conformance_tests(catalog: Catalog, asked: str) -> list[Declared]:
    """Return the built-in operations at awkward sizes, and then the plugins' own."""
    problems = awkward_problems(asked)
    covered = {problem.name for problem in problems.values()}
    tests = []
    for name, problem in problems.items():
        test = Benchmark(name, partial(lambda one: one, problem), default=False, op=True)
        tests.append(Declared(test, from_options=True, built_in=True))
    for one in catalog.benchmarks.values():
        has_own_operation = not one.built_in and one.operation in catalog.replaced_operations
        if one.is_op and (has_own_operation or one.operation not in covered):
            tests.append(one.at_sizes(SIZES))
    return tests


def _passes_filter(name: str, gtest_filter: str | None) -> bool:
    """Apply GoogleTest's filter: globs joined by `:`, of which those after a `-` exclude."""

    def matches(globs: str) -> bool:
        return any(fnmatchcase(name, glob.replace("[", "[[]")) for glob in globs.split(":"))

    wanted, _, unwanted = (gtest_filter or "").partition("-")
    return matches(wanted or "*") and not matches(unwanted)


def _no_match(request: Request, catalog: Catalog) -> str:
    """Word the error for a request that selects nothing, with the likeliest remedy."""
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
    if suggestion and any(suggestion.lower() in p.lower() for p in request.patterns):
        advice = f"; '{suggestion} --list-cases' shows its cases, and -a and --threads make others"
    elif suggestion:
        advice = f"; did you mean {suggestion!r}?"
    usual = [name for name, b in catalog.benchmarks.items() if b.default or not b.from_options]
    unusual = len(names) - len(usual)
    more = f", and {unusual} that --list '.' shows" if unusual else ""
    listed = textwrap.fill(f"The benchmarks are: {', '.join(usual)}{more}", width=80)
    if not usual:
        listed = "Without a selection, --list-cases shows what there is."
    return f"no case matches {wanted}{advice}\n{listed}"
