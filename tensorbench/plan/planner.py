"""Expands benchmarks, axes and backends into cases. Nothing is compiled or allocated."""

import logging
import math
from collections import ChainMap, Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, product
from typing import Any

from tensorbench import ops
from tensorbench.api import CPU, Backend
from tensorbench.api.axes import Axis, Value, label
from tensorbench.api.backend import axes_of, expanders_of, operations_of
from tensorbench.api.errors import Unsupported, UsageError, one_line
from tensorbench.api.problem import Problem, results_of
from tensorbench.plan.axis_spec import AxisSpec
from tensorbench.plan.case import MAX_CASES, Case, Plan
from tensorbench.plan.ceilings import ceiling_cases
from tensorbench.plan.patterns import Patterns, hint
from tensorbench.plan.request import Request, Scope
from tensorbench.plan.shards import cases_of, fingerprint
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog
from tensorbench.results.key import Key, approximate_parts, shown_parts
from tensorbench.results.record import Unmeasured
from tensorbench.verify.operand import why_too_large

MAX_SEARCHED = 200_000
"""Problems that are made to find the selected ones."""

log = logging.getLogger(__name__)


class UnknownBenchmark(UsageError):
    """A `-b` names none."""


class UnknownAxis(UsageError):
    """No selected case has the axis of an `-a`."""


def make_plan(
    request: Request,
    catalog: Catalog,
    targets: Targets,
    free_memory: int,
    warn: Callable[[str], None] = log.warning,
) -> Plan:
    named = [replace(s, benchmark=_benchmark_called(s.benchmark, catalog)) for s in request.scopes]
    scopes = named or [
        Scope(name, (), request.options)
        for name, benchmark in catalog.benchmarks.items()
        if benchmark.default or request.selects or request.command == "check"
    ]
    patterns = Patterns(request.patterns, request.options["benchmark_filter"])
    planners = [_Planner(s, request, patterns, catalog, targets, free_memory) for s in scopes]
    for so_far in accumulate(planner.sure_count() for planner in planners):
        _refuse_above_limit(so_far, request)
    if (searched := sum(planner.search_count() for planner in planners)) > MAX_SEARCHED:
        raise UsageError(
            f"{_cause(request)} makes {searched} problems to search; the limit is {MAX_SEARCHED}, "
            "so name the benchmarks with -b"
        )
    cases: list[Case] = []
    warnings: dict[str, None] = {}
    for scope, planner in zip(scopes, planners, strict=True):
        first = len(cases)
        for case in planner.cases():
            cases.append(case)
            _refuse_above_limit(len(cases), request)
        if not catalog.benchmarks[scope.benchmark].replaceable:
            patterns.note_found(cases[first:])
        _refuse_unknown_axes(scope.axes, cases[first:], f"case of {scope.benchmark}")
        if scope.options["devices"]:
            targets.refuse_absent(scope.options["devices"])
        if request.scopes and len(cases) == first:
            warnings[f"-b {scope.benchmark} has no case among those selected"] = None
        warnings |= planner.warnings
    # A named backend's axis may go unused, so that one command serves for any selection.
    chosen = targets.backends(names) if (names := request.options["backend"]) else []
    optional = {axis.name for backend in chosen for axis in axes_of(backend)}
    required = [spec for spec in request.axes if spec.name not in optional]
    _refuse_unknown_axes(required, cases, "selected case")
    if not cases and (error := next((p.axis_error for p in planners if p.axis_error), None)):
        raise error
    unused = patterns.unused(cases) if cases else []
    notices = [*warnings, *(f"no case matches {text!r}" for text in unused)]
    notices += _misspelt_operations(catalog)
    if request.options.own("cold") and not all(case.is_cold for case in cases):
        notices.append("--cold changes only the CPU's cases: a GPU's are cold by default")
    cases, whole = list(_with_distinct_names(cases)), None
    if cases and (shard := request.options["shard"]):
        cases, whole = cases_of(shard, cases), fingerprint(cases)
        if not cases:
            notices.append(f"shard {shard} is empty: there are fewer problems than shards")
    ceilings = ceiling_cases(cases, catalog, targets) if request.options["roofline"] else []
    for notice in notices:
        warn(notice)
    return Plan(tuple(cases), tuple(ceilings), whole)


class _Planner:
    """Plans one benchmark."""

    def __init__(
        self,
        scope: Scope,
        request: Request,
        patterns: Patterns,
        catalog: Catalog,
        targets: Targets,
        free_memory: int,
    ) -> None:
        self._request = request
        self._benchmark = catalog.benchmarks[scope.benchmark]
        self._options = scope.options
        self._settings = {k: v for k, v in scope.options.items() if v != request.options[k]}
        self._catalog = catalog
        self._targets = targets
        self._free_memory = free_memory
        self._patterns = patterns
        self._backends = targets.backends(request.options["backend"])
        self._specs = {spec.name: spec for spec in (*request.axes, *scope.axes)}
        self._values = cache(self._values_of)
        self.warnings: dict[str, None] = {}
        self.axis_error: UsageError | None = None
        """Why a spec does not fit this benchmark, which is no fault unless it is selected."""

    def sure_count(self) -> int:
        """How many cases it is sure to have, found without making any."""
        benchmark = self._benchmark
        if benchmark.replaceable or not self._patterns.select_all_of(benchmark.name):
            return 0
        if not benchmark.is_op:
            return 0 if self._options["backend"] else self._count(benchmark.axes)
        if (example := benchmark.example) is None:
            return 0
        return sum(
            len(places) * self._count([*benchmark.axes, *axes_of(backend, example)])
            for backend in self._backends
            if (places := self._targets.places(backend, example, self._options))
        )

    def search_count(self) -> int:
        """How many problems it must make, to see which are selected."""
        try:
            count = self._count(self._benchmark.axes) if self._may_be_selected() else 0
        except UsageError:
            return 0  # `cases` judges that.
        _refuse_above_limit(count, self._request)
        return count

    def _may_be_selected(self) -> bool:
        """Found from the words that its names are made of, without making any."""
        benchmark = self._benchmark
        if benchmark.is_op and any(axes_of(b, benchmark.example) for b in self._backends):
            return True  # Their values may come from a problem or a device.
        parts = [backend.name for backend in self._backends]
        for axis in benchmark.axes:
            parts += [axis.name, *(label(v) for v in self._values(axis) if type(v) is not int)]
        return self._patterns.may_select(benchmark.name, parts)

    def cases(self) -> Iterator[Case]:
        try:
            for axis in self._benchmark.axes:
                self._values(axis)
        except UsageError as error:
            self.axis_error, self._specs = error, {}
            if any(self._expand()):
                raise
            return iter(())
        return self._expand()

    def _expand(self) -> Iterator[Case]:
        benchmark, axes = self._benchmark, self._benchmark.axes
        keyword_n = benchmark.has_keyword_n
        if not self._may_be_selected():
            return
        for point in _points(axes, map(self._values, axes)):
            shown, approximate = shown_parts(axes, point), approximate_parts(axes, point)
            key = Key(benchmark.name, shown, approximations=approximate, keyword_n=keyword_n)
            case = Case(key, point, self._options, part=benchmark.part)
            if benchmark.is_op:
                yield from self._op_cases(case)
            elif self._patterns.select(case) and not self._options["backend"]:
                yield self._with_options(case, {})

    def _op_cases(self, stem: Case) -> list[Case]:
        try:
            problem = self._benchmark.problem(stem.point)
        except Exception as error:  # It counts only if the case is selected.
            cases = self._selected(stem, self._benchmark.example, {})
            if cases and not isinstance(error, Unsupported):
                cause = one_line(error)
                raise UsageError(f"cannot make the problem {stem.key.name}: {cause}") from None
            return [replace(case, skip=Unmeasured("skipped", str(error))) for case in cases]
        offered = self._catalog.hook.tensorbench_defaults(
            problem=problem, command=self._request.command
        )
        defaults = ChainMap(dict(problem.defaults), *offered)
        for name in defaults.keys() - self._options.keys() - self._catalog.backend_axes:
            text = f"{problem.name} has a default for {name!r}, which is no option or axis"
            self.warnings[text] = None
        stem = replace(stem, made=problem if self._benchmark.made else None)
        cases = self._selected(stem, problem, defaults)
        cases = self._within_cpu_limits(cases, problem)
        return [self._sized(case, problem) if case.key.backend else case for case in cases]

    def _within_cpu_limits(self, cases: list[Case], problem: Problem) -> list[Case]:
        """A problem that is left with no case keeps one, which says how to ask for it."""
        sizes = [a.name for a in self._benchmark.axes if all(type(v) is int for v in a.declared)]
        if self._specs.keys() & sizes or not self._benchmark.is_too_large_for_cpu(problem):
            return cases
        if elsewhere := [case for case in cases if case.key.place.kind != CPU]:
            return elsewhere
        reason = "too large for a CPU"
        if sizes and cases:
            reason += f", unless -a {sizes[0]}={cases[0].point[sizes[0]]} asks for it"
        return [replace(case, skip=Unmeasured("skipped", reason)) for case in cases[:1]]

    def _selected(
        self, stem: Case, problem: Problem | None, defaults: Mapping[str, Any]
    ) -> list[Case]:
        """A problem's cases on all backends; or, if none implements it, one that says so."""
        stem = self._with_options(stem, defaults)
        operation, cases = "", []
        if problem is not None:
            operation = problem.name
            cases = [case for b in self._backends for case in self._on(b, problem, stem, defaults)]
        # Rivals next to each other: by place first, and then by backend.
        cases.sort(key=lambda c: (c.key.place.device or 0, c.key.place.threads or math.inf))
        # Where no size has a problem, not even the operation is known, so any backend may mean it.
        if not cases and not (operation and self._options["backend"]):
            reason = f"no available backend implements {operation}"
            cases = [replace(stem, skip=Unmeasured("skipped", reason))]
        return [case for case in cases if self._patterns.select(case) and self._is_meant(case)]

    def _is_meant(self, case: Case) -> bool:
        """A replaceable case is no by-catch of a pattern for others, such as `contraction.*`."""
        benchmark, patterns = self._benchmark, self._patterns
        if not benchmark.replaceable or self._request.scopes or patterns.is_only_use(case):
            return True
        return patterns.names(case) and not self._catalog.is_taken_over(benchmark.operation)

    def _with_options(self, case: Case, defaults: Mapping[str, Any]) -> Case:
        unset = (defaults.keys() & self._options.keys()) - self._options.given
        own = {name: defaults[name] for name in unset}
        options = self._options.replacing(**own) if own else self._options
        return replace(case, options=options, settings={**self._settings, **own})

    def _on(
        self, backend: Backend, problem: Problem, stem: Case, defaults: Mapping[str, Any]
    ) -> Iterator[Case]:
        axes = axes_of(backend, problem)
        for place in self._targets.places(backend, problem, stem.options):
            key = replace(stem.key, backend=backend.name, place=place)
            for variant in _points(axes, (self._choices(axis, defaults) for axis in axes)):
                for case in self._expanded(backend, replace(stem, key=key, variant=variant)):
                    shown = shown_parts(axes, case.variant)
                    approximate = key.approximations + approximate_parts(axes, case.variant)
                    yield replace(case, key=replace(key, variant=shown, approximations=approximate))

    def _choices(self, axis: Axis, defaults: Mapping[str, Any]) -> Sequence[Value]:
        """Of a backend's axis: the user's, the problem's, or else the declaration's."""
        if axis.name in self._specs:
            _refuse_above_limit(self._count([axis]), self._request)
            if own := [value for value in self._values(axis) if not self._is_others(axis, value)]:
                return own
        if axis.name in defaults:
            return [defaults[axis.name]]
        return axis.declared if self._request.command == "check" else axis.values

    def _is_others(self, axis: Axis, value: Value) -> bool:
        """Whether it names a mode of other backends alone, which this one would run mislabelled."""
        if not isinstance(value, str) or value in axis.declared:
            return False
        others = (other for backend in self._backends for other in axes_of(backend))
        return any(other.name == axis.name and value in other.declared for other in others)

    def _expanded(self, backend: Backend, case: Case) -> list[Case]:
        """The cases that a value such as `algo=all` stands for."""
        for axis, value in case.variant.items():
            if (axis, value) in expanders_of(backend):
                values = self._targets.ask("values", case, axis)
                if isinstance(values, Unmeasured):
                    return [replace(case, skip=values)]
                return [replace(case, variant={**case.variant, axis: one}) for one in values]
        return [case]

    def _sized(self, case: Case, problem: Problem) -> Case:
        skip = case.skip
        on_cpu = case.key.place.kind == CPU and not skip
        if on_cpu and (reason := why_too_large(problem, self._free_memory)):
            self.warnings[f"{case.key.problem} is skipped: {reason}"] = None
            skip = Unmeasured("skipped", reason)
        return replace(
            case, bytes=int(problem.bytes), flops=int(problem.flops), skip=skip,
            dtype=_arithmetic_type(problem), family=problem.family,
            operand_bytes=sum(tensor.nbytes for tensor in (*problem.inputs, *results_of(problem))),
        )  # fmt: skip

    def _values_of(self, axis: Axis) -> Sequence[Value]:
        return self._specs[axis.name].values_for(axis) if axis.name in self._specs else axis.values

    def _count(self, axes: Sequence[Axis]) -> int:
        return math.prod(len(self._values(axis)) for axis in axes)


def _arithmetic_type(problem: Problem) -> str:
    """That of the inputs, where they share one: a product of int8 gives int32."""
    given = {tensor.dtype for tensor in problem.inputs}
    return (given.pop() if len(given) == 1 else results_of(problem)[0].dtype).name


def _points(axes: Sequence[Axis], choices: Iterable[Sequence[Value]]) -> Iterator[dict[str, Value]]:
    for values in product(*choices):
        yield {axis.name: value for axis, value in zip(axes, values, strict=True)}


def _misspelt_operations(catalog: Catalog) -> Iterator[str]:
    """An implementation under a misspelt name would be left out in silence."""
    known = [getattr(ops, name).name for name in ops.__all__]
    benchmarks = [*catalog.declared, *catalog.benchmarks.values()]
    made = cache(lambda: {benchmark.operation for benchmark in benchmarks if benchmark.is_op})
    for backend in catalog.backends.values():
        for name in operations_of(backend):
            if name not in known and name not in made():
                advice = hint(name, [*known, *made()])
                yield f"{backend.name} implements {name!r}, which no benchmark makes{advice}"


def _benchmark_called(text: str, catalog: Catalog) -> str:
    names = list(catalog.benchmarks)
    by_index = {str(index): name for index, name in enumerate(names)}
    if text in names or text in by_index:
        return text if text in names else by_index[text]
    if text.removeprefix("-").isdecimal():
        raise UnknownBenchmark(f"there is no benchmark {text!r}; --list has 0 to {len(names) - 1}")
    raise UnknownBenchmark(f"unknown benchmark {text!r}{hint(text, names, '; --list shows them')}")


def _refuse_above_limit(cases: int, request: Request) -> None:
    if cases > MAX_CASES:
        cause = _cause(request)
        raise UsageError(f"{cause} makes at least {cases} cases; the limit is {MAX_CASES}")


def _cause(request: Request) -> str:
    specs = [*request.axes, *(spec for scope in request.scopes for spec in scope.axes)]
    return " with ".join(repr(spec.text) for spec in specs) or "that"


def _refuse_unknown_axes(specs: Sequence[AxisSpec], cases: Sequence[Case], which: str) -> None:
    known = dict.fromkeys(name for case in cases for name in case.axes)
    for spec in specs:
        if cases and spec.name not in known:
            have = ", ".join(known) or "none"
            raise UnknownAxis(spec.error(f"no {which} has the axis {spec.name}; they have {have}"))


def _with_distinct_names(cases: Sequence[Case]) -> Iterator[Case]:
    """A repeated name gets `#2` on its benchmark part."""
    seen: Counter[str] = Counter()
    for case in cases:
        repeat = seen[case.key.name] = seen[case.key.name] + 1
        yield case if repeat == 1 else replace(case, key=replace(case.key, repeat=repeat))
