"""`tensorbench check`: correctness only, on tests that plugins make and at awkward sizes."""

import sys
from fnmatch import fnmatchcase
from functools import partial

from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.commands.watching import Listener, watch
from tensorbench.errors import UsageError
from tensorbench.measure import host
from tensorbench.measure.scheduler import Scheduler
from tensorbench.ops.problem import Problem
from tensorbench.options import Options
from tensorbench.plan.benchmark import Benchmark, Declared
from tensorbench.plan.case import Plan
from tensorbench.report import check_report
from tensorbench.verify.conformance import SIZES, awkward_problems


def choose_tests(catalog: Catalog, options: Options) -> None:
    """Replace the catalog's benchmarks by the tests to run."""
    outputs = ("output", *catalog.export_options)
    if refused := next((name for name in outputs if options[name]), None):
        raise UsageError(f"check takes no times, so it has nothing for --{refused}")
    tests = catalog.make_benchmarks("check", options, selecting=True)
    if options["backend"] and not any(test.default for test in tests):
        tests = [*_conformance_tests(catalog), *tests]
    catalog.benchmarks = {
        test.name: test for test in tests if _passes_filter(test.name, options["gtest_filter"])
    }


def check(plan: Plan, options: Options, catalog: Catalog) -> int:
    scheduler = Scheduler(plan.cases, options["plugin"], host.usable_cpus(), only_check=True)
    interrupted = watch(scheduler, options, partial(Listener, announce=False))
    explanations = {}
    for case, record in zip(plan.cases, scheduler.records, strict=True):
        if record.status == "wrong":
            problem = catalog.benchmarks[case.benchmark].problem(case.point)
            facts = {**case.axes, **record.notes, "backend": record.backend}
            explanations[case.name] = catalog.explain(problem, facts, options)
    print(check_report.render(scheduler.records, explanations), end="")
    if interrupted:
        print("interrupted: the report holds what was checked", file=sys.stderr)
        return exit_status.INTERRUPTED
    return exit_status.of(scheduler.records)


def _conformance_tests(catalog: Catalog) -> list[Declared]:
    """Our operations at awkward sizes, and then those that plugins have declared."""

    def itself(problem: Problem) -> Problem:
        return problem

    problems = awkward_problems()
    covered = {problem.name for problem in problems.values()}
    ours = [
        Declared(Benchmark(name, partial(itself, problem), default=False, op=True), made=True)
        for name, problem in problems.items()
    ]
    theirs = [b for b in catalog.benchmarks.values() if b.is_op and b.operation not in covered]
    return [*ours, *(benchmark.at_sizes(SIZES) for benchmark in theirs)]


def _passes_filter(name: str, gtest_filter: str | None) -> bool:
    """Globs joined by `:`; those after the first `-` exclude."""

    def matches(globs: str) -> bool:
        return any(fnmatchcase(name, glob.replace("[", "[[]")) for glob in globs.split(":"))

    wanted, _, unwanted = (gtest_filter or "").partition("-")
    return matches(wanted or "*") and not matches(unwanted)
