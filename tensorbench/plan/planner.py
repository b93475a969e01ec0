"""Expands benchmarks, axes and backends into cases. Nothing is compiled or allocated."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, product
from typing import Any

from tensorbench import ops
from tensorbench.backend import Backend, axes_of, expander_of, operations_of
from tensorbench.catalog import Catalog
from tensorbench.device import CPU
from tensorbench.errors import Unsupported, UsageError, one_line
from tensorbench.ops.problem import Problem
from tensorbench.plan.axes import Axis, Value
from tensorbench.plan.axis_spec import AxisSpec
from tensorbench.plan.benchmark import Declared
from tensorbench.plan.case import MOST_CASES, Case, Plan
from tensorbench.plan.ceilings import ceiling_cases
from tensorbench.plan.patterns import Patterns, nearest
from tensorbench.plan.request import Request, Scope
from tensorbench.plan.shards import fingerprint
from tensorbench.plan.targets import Targets
from tensorbench.verify.footprint import why_too_large

Point = Mapping[str, Value]


def make_plan(request: Request, catalog: Catalog, targets: Targets, free_memory: int) -> Plan:
    scopes = request.scopes or [
        Scope(name, (), request.options)
        for name, benchmark in catalog.benchmarks.items()
        if benchmark.default or request.selects or request.command == "check"
    ]
    planners = [_Planner(scope, request, catalog, targets, free_memory) for scope in scopes]
    for so_far in accumulate(planner.sure_count() for planner in planners):
        _refuse_above_limit(so_far, request)
    cases: list[Case] = []
    warnings: dict[str, None] = {}
    for scope, planner in zip(scopes, planners, strict=True):
        first = len(cases)
        for case in planner.cases():
            cases.append(case)
            _refuse_above_limit(len(cases), request)
        _refuse_unknown_axes(scope.axes, cases[first:], f"case of {scope.benchmark}")
        if scope.options["devices"]:
            targets.refuse_absent(scope.options["devices"])
        if request.scopes and len(cases) == first:
            warnings[f"-b {scope.benchmark} has no case among those selected"] = None
        warnings |= planner.warnings
    _refuse_unknown_axes(request.axes, cases, "selected case")
    if not cases and (misfit := next((p.misfit for p in planners if p.misfit), None)):
        raise misfit
    unused = Patterns(request.patterns).unused(cases) if cases else []
    notices = [*warnings, *(f"no case matches {text!r}" for text in unused), *_strays(catalog)]
    cases, whole = list(_with_distinct_names(cases)), None
    if cases and (shard := request.options["shard"]):
        cases, whole = shard.of(cases), fingerprint(cases)
        if not cases:
            notices.append(f"shard {shard} is empty: there are fewer problems than shards")
    ceilings = ceiling_cases(cases, catalog, targets) if request.options["roofline"] else []
    return Plan(tuple(cases), tuple(notices), tuple(ceilings), whole)


class _Planner:
    """Plans one benchmark."""

    def __init__(
        self, scope: Scope, request: Request, catalog: Catalog, targets: Targets, free_memory: int
    ) -> None:
        self._request = request
        self._benchmark = catalog.benchmarks[scope.benchmark]
        self._options = scope.options
        self._settings = {
            name: value for name, value in scope.options.items() if value != request.options[name]
        }
        self._targets = targets
        self._free_memory = free_memory
        self._patterns = Patterns(request.patterns, request.options["benchmark_filter"])
        self._backends = targets.backends(request.options["backend"])
        self._specs = {spec.name: spec for spec in (*request.axes, *scope.axes)}
        self._values = cache(self._values_of)
        self.warnings: dict[str, None] = {}
        self.misfit: UsageError | None = None
        """Why a spec does not fit this benchmark, which is no fault unless it is selected."""

    def sure_count(self) -> int:
        """How many cases it is sure to have, found without making any."""
        benchmark = self._benchmark
        if not self._patterns.select_all_of(benchmark.name):
            return 0
        if not benchmark.is_op:
            return 0 if self._options["backend"] else self._count(benchmark.axes)
        operation = benchmark.operation
        return sum(
            len(places) * self._count([*benchmark.axes, *axes_of(backend, operation)])
            for backend in self._backends
            if (places := self._targets.of(backend, operation, self._options))
        )

    def cases(self) -> Iterator[Case]:
        try:
            for axis in self._benchmark.axes:
                self._values(axis)
        except UsageError as error:
            self.misfit, self._specs = error, {}
            if any(self._expand()):
                raise
            return iter(())
        return self._expand()

    def _expand(self) -> Iterator[Case]:
        benchmark = self._benchmark
        for name_part, point in self._points(benchmark.axes):
            name = benchmark.name + name_part
            case = Case(name, benchmark.name, name, point, self._options)
            if benchmark.is_op:
                yield from self._op_cases(benchmark, case)
            elif self._patterns.select(case) and not self._options["backend"]:
                yield self._with_options(case, {})

    def _op_cases(self, benchmark: Declared, stem: Case) -> list[Case]:
        problem = _try_problem(benchmark, stem.point)
        operation, defaults = benchmark.operation, {}
        if isinstance(problem, Problem):
            operation, defaults = problem.name, dict(problem.defaults)
            stem = replace(stem, made=problem if benchmark.made else None)
        stem = self._with_options(stem, defaults)
        candidates = [
            case
            for backend in self._backends
            for case in self._on(backend, operation, stem, defaults)
        ]
        # Rivals next to each other: by place first, and then by backend.
        candidates.sort(key=lambda case: (case.target.device or 0, case.target.threads or math.inf))
        cases = list(filter(self._patterns.select, candidates))
        # Where no size has a problem, not even the operation is known, so any backend may mean it.
        unimplemented = not candidates and not (operation and self._options["backend"])
        if not cases and not (unimplemented and self._patterns.select(stem)):
            return []
        if isinstance(problem, Unsupported):
            return [replace(case, skip=str(problem)) for case in cases or [stem]]
        if isinstance(problem, Exception):
            raise UsageError(f"cannot make the problem {stem.name}: {one_line(problem)}")
        if unimplemented:
            return [replace(stem, skip=f"no available backend implements {operation}")]
        return [self._sized(case, problem) for case in cases]

    def _with_options(self, case: Case, defaults: Mapping[str, Any]) -> Case:
        unset = (defaults.keys() & self._options.keys()) - self._options.given
        options = (
            self._options.replacing(**{k: defaults[k] for k in unset}) if unset else self._options
        )
        settings = {**self._settings, **{name: defaults[name] for name in unset}}
        return replace(case, options=options, settings=settings)

    def _on(
        self, backend: Backend, operation: str, stem: Case, defaults: Mapping[str, Any]
    ) -> Iterator[Case]:
        axes = axes_of(backend, operation)
        targets = self._targets.of(backend, operation, stem.options)
        choices = [self._choices(axis, defaults) for axis in axes] if targets else []
        for target, values in product(targets, product(*choices)):
            variant = {axis.name: value for axis, value in zip(axes, values, strict=True)}
            for case in self._expanded(backend, replace(stem, target=target, variant=variant)):
                name_part = "".join(axis.name_part(case.variant[axis.name]) for axis in axes)
                yield replace(case, name=stem.name + name_part + target.name_part)

    def _choices(self, axis: Axis, defaults: Mapping[str, Any]) -> Sequence[Value]:
        """Of a backend's axis: the user's, the problem's, or else the declaration's."""
        if axis.name in self._specs:
            _refuse_above_limit(self._count([axis]), self._request)
            return self._values(axis)
        if axis.name in defaults:
            return [defaults[axis.name]]
        return axis.declared if self._request.command == "check" else axis.values

    def _expanded(self, backend: Backend, case: Case) -> list[Case]:
        """The cases that a value such as `algo=all` stands for."""
        for axis, value in case.variant.items():
            if expander_of(backend, axis, value):
                values = self._targets.expand(case, axis)
                if isinstance(values, str):
                    return [replace(case, skip=values)]
                return [replace(case, variant={**case.variant, axis: one}) for one in values]
        return [case]

    def _sized(self, case: Case, problem: Problem) -> Case:
        skip = why_too_large(problem, self._free_memory) if case.target.kind == CPU else None
        if skip:
            self.warnings[f"{case.problem} is skipped: {skip}"] = None
        return replace(
            case, bytes=int(problem.bytes), flops=int(problem.flops), skip=case.skip or skip,
            dtype=problem.output.dtype.name, family=problem.family,
        )  # fmt: skip

    def _values_of(self, axis: Axis) -> Sequence[Value]:
        return self._specs[axis.name].values_for(axis) if axis.name in self._specs else axis.values

    def _count(self, axes: Sequence[Axis]) -> int:
        return math.prod(len(self._values(axis)) for axis in axes)

    def _points(self, axes: Sequence[Axis]) -> Iterator[tuple[str, Point]]:
        """Every combination of the axes' values, with what it adds to the name."""
        _refuse_above_limit(self._count(axes), self._request)
        for combination in product(*map(self._values, axes)):
            pairs = list(zip(axes, combination, strict=True))
            name_part = "".join(axis.name_part(value) for axis, value in pairs)
            yield name_part, {axis.name: value for axis, value in pairs}


def _try_problem(benchmark: Declared, point: Point) -> Problem | Exception:
    """A fault counts only if the case is selected, which is not yet known."""
    try:
        return benchmark.problem(point)
    except Exception as error:
        return error


def _strays(catalog: Catalog) -> Iterator[str]:
    """An implementation under a misspelt name would be left out in silence."""
    known = [getattr(ops, name).name for name in ops.__all__]
    benchmarks = [*catalog.declared, *catalog.benchmarks.values()]
    made = cache(lambda: {benchmark.operation for benchmark in benchmarks if benchmark.is_op})
    for backend in catalog.backends.values():
        for name in operations_of(backend):
            if name not in known and name not in made():
                suggestion = nearest([name], [*known, *made()])
                hint = f"; did you mean {suggestion!r}?" if suggestion else ""
                yield f"{backend.name} implements {name!r}, which no benchmark makes{hint}"


def _refuse_above_limit(cases: int, request: Request) -> None:
    if cases > MOST_CASES:
        specs = [*request.axes, *(spec for scope in request.scopes for spec in scope.axes)]
        cause = " with ".join(repr(spec.text) for spec in specs) or "that"
        raise UsageError(f"{cause} makes at least {cases} cases; the limit is {MOST_CASES}")


def _refuse_unknown_axes(specs: Sequence[AxisSpec], cases: Sequence[Case], which: str) -> None:
    known = dict.fromkeys(name for case in cases for name in case.axes)
    for spec in specs:
        if cases and spec.name not in known:
            raise spec.error(
                f"no {which} has the axis {spec.name}; they have {', '.join(known) or 'none'}"
            )


def _with_distinct_names(cases: Sequence[Case]) -> Iterator[Case]:
    """A repeated name gets `#2` on its benchmark part."""
    seen: Counter[str] = Counter()
    for case in cases:
        seen[case.name] += 1
        if seen[case.name] == 1:
            yield case
            continue
        numbered = f"{case.benchmark}#{seen[case.name]}"
        yield replace(
            case,
            name=numbered + case.name.removeprefix(case.benchmark),
            problem=numbered + case.problem.removeprefix(case.benchmark),
        )
