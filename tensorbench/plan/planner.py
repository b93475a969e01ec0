"""Turns a request into a plan. Nothing is compiled or allocated."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from tensorbench.api import UsageError
from tensorbench.api.backend import axes_of, operations_of
from tensorbench.plan.axis_spec import AxisSpec
from tensorbench.plan.case import Case, Plan
from tensorbench.plan.ceilings import ceiling_cases
from tensorbench.plan.expansion import Expansion, refuse_above_limit
from tensorbench.plan.patterns import Patterns, hint
from tensorbench.plan.request import Request, Scope
from tensorbench.plan.shards import cases_of, fingerprint
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog, built_in_operations

MAX_SEARCHED = 200_000
"""The most problems that are made to find the selected ones: twice the most cases of a plan."""

log = logging.getLogger(__name__)


class UnknownBenchmark(UsageError):
    """A `-b` names no benchmark."""


def make_plan(request: Request, catalog: Catalog, targets: Targets, free_memory: int) -> Plan:
    """Return the cases that a request selects from the catalog's benchmarks, and log warnings."""
    patterns = Patterns(request.patterns, request.options["benchmark_filter"])
    expansions = _expansions(request, patterns, catalog, targets, free_memory)
    if (searched := sum(one.problems_to_search() for one in expansions)) > MAX_SEARCHED:
        raise UsageError(
            f"{request.axes_as_typed} makes {searched} problems to search; the limit is "
            f"{MAX_SEARCHED}, so name the benchmarks with -b"
        )
    cases, notices = _cases(expansions, request, patterns, targets)
    _refuse_unknown_axes(_required_axes(request, targets), cases, "selected case")
    if not cases and (error := next((e.axis_error for e in expansions if e.axis_error), None)):
        raise error
    notices += [f"no case matches {text!r}" for text in (patterns.unused(cases) if cases else ())]
    notices += _operation_warnings(catalog)
    if request.options["cold"] and not all(targets.is_host(case.key.place) for case in cases):
        notices.append("--cold changes only the CPU's cases: a GPU's are cold by default")
    cases, whole = list(_with_distinct_names(cases)), None
    if cases and (shard := request.options["shard"]):
        cases, whole = cases_of(shard, cases), fingerprint(cases)
        if not cases:
            notices.append(f"shard {shard} is empty: there are fewer problems than shards")
    ceilings = ceiling_cases(cases, catalog, targets) if request.options["roofline"] else []
    for notice in dict.fromkeys(notices):
        log.warning(notice)
    return Plan(tuple(cases), tuple(ceilings), whole)


def selects_any(
    request: Request, catalog: Catalog, targets: Targets, with_its_axes: bool = False
) -> bool:
    """Return whether a request selects some case, and stop looking as soon as that is known.

    With `with_its_axes`, the selected cases must also have every axis that the request sets.
    """
    specs = [*_required_axes(request, targets), *(s for one in request.scopes for s in one.axes)]
    missing = {spec.name for spec in specs if with_its_axes}
    patterns = Patterns(request.patterns, request.options["benchmark_filter"])
    with suppress(UnknownBenchmark):
        for expansion in _expansions(request, patterns, catalog, targets, free_memory=0):
            for case in expansion.cases():
                if not (missing := missing - case.axes.keys()):
                    return True
    return False


def _expansions(
    request: Request, patterns: Patterns, catalog: Catalog, targets: Targets, free_memory: int
) -> list[Expansion]:
    """Return one for each `-b`, or without those, for each benchmark that may be meant."""
    named = [replace(s, benchmark=_benchmark_called(s.benchmark, catalog)) for s in request.scopes]
    scopes = named or [
        Scope(name, (), request.options)
        for name, benchmark in catalog.benchmarks.items()
        if benchmark.default or request.selects or request.command == "check"
    ]
    return [Expansion(s, request, patterns, catalog, targets, free_memory) for s in scopes]


def _cases(
    expansions: Sequence[Expansion], request: Request, patterns: Patterns, targets: Targets
) -> tuple[list[Case], list[str]]:
    """Return the selected cases of all the expansions in their order, and the warnings."""
    found: dict[Expansion, list[Case]] = {expansion: [] for expansion in expansions}
    count, warnings = 0, []
    # What a pattern finds among the default benchmarks decides what it means among the others.
    for expansion in sorted(expansions, key=lambda one: one.must_be_asked_for):
        scope, own = expansion.scope, found[expansion]
        for case in expansion.cases():
            own.append(case)
            refuse_above_limit(count := count + 1, request)
        if not expansion.must_be_asked_for:
            patterns.note_default_cases(own)
        _refuse_unknown_axes(scope.axes, own, f"case of {scope.benchmark}")
        if scope.options["devices"]:
            targets.refuse_absent(scope.options["devices"])
        if request.scopes and not own:
            warnings.append(f"-b {scope.benchmark} has no case among those selected")
        warnings += expansion.warnings
    return [case for own in found.values() for case in own], warnings


def _required_axes(request: Request, targets: Targets) -> list[AxisSpec]:
    """Return the specs of `-a` that some selected case must take.

    A named backend's axis may go unused, so that one command serves for any selection.
    """
    chosen = targets.backends(names) if (names := request.options["backend"]) else []
    optional = {axis.name for backend in chosen for axis in axes_of(backend)}
    return [spec for spec in request.axes if spec.name not in optional]


def _operation_warnings(catalog: Catalog) -> Iterator[str]:
    """Yield a warning for each way in which a kernel would be left out in silence."""
    for name in sorted(catalog.replaced_operations):
        yield (
            f"a plugin has its own operation {name}, so plugins' kernels that implement "
            f"{name!r} by name do not get the built-in one"
        )
    known = list(built_in_operations())
    benchmarks = [*catalog.plugins.benchmarks, *catalog.benchmarks.values()]
    declared = cache(lambda: {one.operation for one in benchmarks if one.is_op})
    for backend in catalog.backends.values():
        for name in operations_of(backend):
            if name not in known and name not in declared():
                advice = hint(name, [*known, *declared()])
                yield f"{backend.name} implements {name!r}, which no benchmark makes{advice}"


def _benchmark_called(text: str, catalog: Catalog) -> str:
    """Return the name of the benchmark that a `-b` gives by name or by index."""
    names = list(catalog.benchmarks)
    by_index = {str(index): name for index, name in enumerate(names)}
    if text in names or text in by_index:
        return text if text in names else by_index[text]
    if text.removeprefix("-").isdecimal():
        raise UnknownBenchmark(f"there is no benchmark {text!r}; --list has 0 to {len(names) - 1}")
    raise UnknownBenchmark(f"unknown benchmark {text!r}{hint(text, names, '; --list shows them')}")


def _refuse_unknown_axes(specs: Sequence[AxisSpec], cases: Sequence[Case], which: str) -> None:
    known = dict.fromkeys(name for case in cases for name in case.axes)
    for spec in specs:
        if cases and spec.name not in known:
            have = ", ".join(known) or "none"
            raise spec.error(f"no {which} has the axis {spec.name}; they have {have}")


def _with_distinct_names(cases: Sequence[Case]) -> Iterator[Case]:
    """Yield the cases, with `#2` after the benchmark of one that repeats a name."""
    seen: Counter[str] = Counter()
    for case in cases:
        repeat = seen[case.key.name] = seen[case.key.name] + 1
        yield case if repeat == 1 else replace(case, key=replace(case.key, repeat=repeat))
