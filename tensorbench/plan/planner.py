"""Expands benchmarks, axes and backends into cases. Nothing is compiled or allocated."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product

from tensorbench.backend import Backend, axes_of
from tensorbench.catalog import Catalog
from tensorbench.device import CPU
from tensorbench.errors import Unsupported, UsageError, one_line
from tensorbench.ops.problem import Problem
from tensorbench.plan.axes import Axis, Value
from tensorbench.plan.benchmark import Declared
from tensorbench.plan.case import Case, Plan
from tensorbench.plan.patterns import Patterns
from tensorbench.plan.request import Request
from tensorbench.plan.targets import Targets
from tensorbench.verify.footprint import why_too_large

MOST_CASES = 100_000

Point = Mapping[str, Value]


def make_plan(request: Request, catalog: Catalog, targets: Targets, free_memory: int) -> Plan:
    return _Planner(request, catalog, targets, free_memory).plan()


class _Planner:
    def __init__(
        self, request: Request, catalog: Catalog, targets: Targets, free_memory: int
    ) -> None:
        self._request = request
        self._catalog = catalog
        self._targets = targets
        self._free_memory = free_memory
        self._patterns = Patterns(request.patterns)
        self._backends = targets.backends(request.options["backend"])
        self._specs = {spec.name: spec for spec in request.axes}
        self._warnings: dict[str, None] = {}

    def plan(self) -> Plan:
        cases: list[Case] = []
        for benchmark in self._catalog.benchmarks.values():
            if benchmark.default or self._request.patterns:
                cases.extend(self._cases_of(benchmark))
            _refuse_above_limit(len(cases))
        for spec in self._specs.values():
            if cases and not any(spec.name in case.axes for case in cases):
                axes = ", ".join(dict.fromkeys(name for case in cases for name in case.axes))
                raise UsageError(
                    f"bad axis {spec.text!r}: no selected case has it; they have {axes or 'none'}"
                )
        return Plan(tuple(_with_distinct_names(cases)), tuple(self._warnings))

    def _cases_of(self, benchmark: Declared) -> Iterator[Case]:
        for name_part, point in self._points(benchmark.axes):
            name = benchmark.name + name_part
            case = Case(name, benchmark.name, name, point, self._request.options)
            if benchmark.is_op:
                yield from self._op_cases(benchmark, case)
            elif self._patterns.select(case) and not self._request.options["backend"]:
                yield case

    def _op_cases(self, benchmark: Declared, stem: Case) -> list[Case]:
        problem = _try_problem(benchmark, stem.point)
        operation = problem.name if isinstance(problem, Problem) else _operation_of(benchmark)
        candidates = [
            case for backend in self._backends for case in self._on(backend, operation, stem)
        ]
        # Rivals next to each other: by place first, and then by backend.
        candidates.sort(key=lambda case: (case.target.device or 0, case.target.threads or math.inf))
        cases = list(filter(self._patterns.select, candidates))
        unimplemented = not candidates and not self._request.options["backend"]
        if not cases and not (unimplemented and self._patterns.select(stem)):
            return []
        if isinstance(problem, Unsupported):
            return [replace(case, skip=str(problem)) for case in cases or [stem]]
        if isinstance(problem, Exception):
            raise UsageError(f"cannot make the problem {stem.name}: {one_line(problem)}")
        if unimplemented:
            return [replace(stem, skip=f"no available backend implements {operation}")]
        return [self._sized(case, problem) for case in cases]

    def _on(self, backend: Backend, operation: str, stem: Case) -> Iterator[Case]:
        for target in self._targets.of(backend, operation, stem.options):
            for name_part, variant in self._points(axes_of(backend, operation)):
                name = stem.name + name_part + target.name_part
                yield replace(stem, name=name, target=target, variant=variant)

    def _sized(self, case: Case, problem: Problem) -> Case:
        skip = why_too_large(problem, self._free_memory) if case.target.kind == CPU else None
        if skip:
            self._warnings[f"{case.problem} is skipped: {skip}"] = None
        return replace(case, bytes=int(problem.bytes), flops=int(problem.flops), skip=skip)

    def _points(self, axes: Sequence[Axis]) -> Iterator[tuple[str, Point]]:
        """Every combination of the axes' values, with what it adds to the name."""
        values = [
            self._specs[axis.name].values_for(axis) if axis.name in self._specs else axis.values
            for axis in axes
        ]
        _refuse_above_limit(math.prod(map(len, values)))
        for combination in product(*values):
            pairs = list(zip(axes, combination, strict=True))
            name_part = "".join(axis.name_part(value) for axis, value in pairs)
            yield name_part, {axis.name: value for axis, value in pairs}


def _try_problem(benchmark: Declared, point: Point) -> Problem | Exception:
    """A fault counts only if the case is selected, which is not yet known."""
    try:
        return benchmark.problem(point)
    except Exception as error:
        return error


def _operation_of(benchmark: Declared) -> str:
    """For a size that has no problem: the operation at the declared sizes names its backends."""
    names = [axis.name for axis in benchmark.axes]
    for values in product(*(axis.values for axis in benchmark.axes)):
        problem = _try_problem(benchmark, dict(zip(names, values, strict=True)))
        if isinstance(problem, Problem):
            return problem.name
    return ""


def _refuse_above_limit(cases: int) -> None:
    if cases > MOST_CASES:
        raise UsageError(f"that makes at least {cases} cases; the limit is {MOST_CASES}")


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
