"""Expands one benchmark into cases, over its axes, the backends, their axes and the places."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

from tensorbench.api import Backend
from tensorbench.api.axes import Axis, Value, label
from tensorbench.api.backend import axes_of, emulation_of, expanders_of
from tensorbench.api.errors import Unsupported, UsageError, one_line
from tensorbench.api.problem import Problem, results_of
from tensorbench.plan.case import MAX_CASES, Case
from tensorbench.plan.patterns import Patterns
from tensorbench.plan.request import Request, Scope
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog
from tensorbench.results.key import Key, approximate_parts, shown_parts
from tensorbench.results.outcomes import LARGEST, Unmeasured
from tensorbench.verify.operand import why_too_large


class Expansion:
    """Makes the selected cases of one benchmark, under the options of its scope."""

    def __init__(
        self,
        scope: Scope,
        request: Request,
        patterns: Patterns,
        catalog: Catalog,
        targets: Targets,
        free_memory: int,
    ) -> None:
        self.scope = scope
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
        self.must_be_asked_for = not (
            self._benchmark.default or request.scopes or request.command == "check"
        )
        """Whether it runs only where a pattern is meant for it."""
        self.warnings: dict[str, None] = {}
        self.axis_error: UsageError | None = None
        """Why a `-a` does not fit this benchmark, which is no fault unless it is selected."""

    def problems_to_search(self) -> int:
        """Return how many problems `cases` must make to see which of them are selected."""
        try:
            count = self._count(self._benchmark.axes) if self._may_be_selected() else 0
        except UsageError:
            return 0  # `cases` decides whether that matters.
        refuse_above_limit(count, self._request)
        return count

    def cases(self) -> Iterator[Case]:
        """Return the selected cases. Those of one problem come together."""
        try:
            for axis in self._benchmark.axes:
                self._refuse_undeclared_modes(axis, self._values(axis))
        except UsageError as error:
            self.axis_error, self._specs = error, {}
            if any(self._expand()):
                raise
            return iter(())
        return self._expand()

    def _may_be_selected(self) -> bool:
        """Judge from the words that its cases' names are made of, without making any."""
        benchmark = self._benchmark
        parts = [backend.name for backend in self._backends]
        for backend in self._backends if benchmark.is_op else ():
            for axis in axes_of(backend, benchmark.example):
                if expanders_of(backend) or axis.name in self._specs or benchmark.from_options:
                    return True  # Its values may come from a device, the user or a problem's file.
                parts += [axis.name, *map(label, axis.declared)]
        for axis in benchmark.axes:
            parts += [axis.name, *(label(v) for v in self._values(axis) if type(v) is not int)]
        return self._patterns.may_select(benchmark.name, parts)

    def _is_selected(self, case: Case) -> bool:
        patterns = self._patterns
        return patterns.select(case) and (not self.must_be_asked_for or patterns.ask_for(case))

    def _expand(self) -> Iterator[Case]:
        benchmark, axes = self._benchmark, self._benchmark.axes
        if not self._may_be_selected():
            return
        for point in _points(axes, map(self._values, axes)):
            key = Key(
                benchmark.name,
                shown_parts(axes, point),
                approximations=approximate_parts(axes, point),
                keyword_n=benchmark.has_keyword_n,
            )
            case = Case(
                key,
                point,
                self._options,
                contribution=benchmark.contribution,
                folder=benchmark.folder,
            )
            if benchmark.is_op:
                yield from self._cases_of_problem(case)
            elif self._is_selected(case) and not self._options["backend"]:
                yield self._with_options(case, {})

    def _cases_of_problem(self, stem: Case) -> list[Case]:
        """Return the cases that share the stem, which has a problem's point and no backend yet."""
        try:
            problem = self._benchmark.problem(stem.point)
        except Exception as error:  # It matters only if the case is selected.
            cases = self._on_all_backends(stem, self._benchmark.example, {})
            if cases and not isinstance(error, Unsupported):
                cause = one_line(error)
                raise UsageError(f"cannot make the problem {stem.key.name}: {cause}") from None
            return [replace(case, skip=Unmeasured("skipped", str(error))) for case in cases]
        if self._benchmark.from_options:
            stem = replace(stem, problem=problem)
        cases = self._on_all_backends(stem, problem, self._defaults(problem))
        cases = self._within_cpu_limits(cases, problem)
        return [self._sized(case, problem) if case.key.backend else case for case in cases]

    def _defaults(self, problem: Problem) -> Mapping[str, Any]:
        """Return what the problem, and then the plugins, ask of options and backends' axes."""
        command = self._request.command
        offered = self._catalog.hook.tensorbench_defaults(problem=problem, command=command)
        defaults = ChainMap(dict(problem.defaults), *offered)
        for name in defaults.keys() - self._options.keys() - self._catalog.backend_axes:
            text = f"{problem.name} has a default for {name!r}, which is no option or axis"
            self.warnings[text] = None
        return defaults

    def _within_cpu_limits(self, cases: list[Case], problem: Problem) -> list[Case]:
        """Apply `limit_on_cpu`. A problem with no case left keeps one that says how to ask."""
        sizes = [a.name for a in self._benchmark.axes if all(type(v) is int for v in a.declared)]
        if self._specs.keys() & sizes or not self._benchmark.is_too_large_for_cpu(problem):
            return cases
        if elsewhere := [case for case in cases if not self._targets.is_host(case.key.place)]:
            return elsewhere
        reason = "too large for a CPU"
        if sizes and cases:
            reason += f", unless -a {sizes[0]}={cases[0].point[sizes[0]]} asks for it"
        return [replace(case, skip=Unmeasured("skipped", reason)) for case in cases[:1]]

    def _on_all_backends(
        self, stem: Case, problem: Problem | None, defaults: Mapping[str, Any]
    ) -> list[Case]:
        """Return a problem's selected cases, or if no backend implements it, one that says so."""
        stem = self._with_options(stem, defaults)
        operation = ""
        cases: list[Case] = []
        if problem is not None:
            operation = problem.name
            for backend in self._backends:
                cases += self._on_backend(backend, problem, stem, defaults)
        # Cases that compete are put next to each other: by place first, and then by backend.
        cases.sort(key=lambda c: (c.key.place.device or 0, c.key.place.threads or math.inf))
        # Where no size has a problem, not even the operation is known, so any backend may mean it.
        if not cases and not (operation and self._options["backend"]):
            reason = f"no available backend implements {operation}"
            cases = [replace(stem, skip=Unmeasured("skipped", reason))]
        return list(filter(self._is_selected, cases))

    def _with_options(self, case: Case, defaults: Mapping[str, Any]) -> Case:
        unset = (defaults.keys() & self._options.keys()) - self._options.given
        own = {name: defaults[name] for name in unset}
        options = self._options.replacing(**own) if own else self._options
        return replace(case, options=options, settings={**self._settings, **own})

    def _on_backend(
        self, backend: Backend, problem: Problem, stem: Case, defaults: Mapping[str, Any]
    ) -> Iterator[Case]:
        axes = axes_of(backend, problem)
        for place in self._targets.places(backend, problem, stem.options):
            key = replace(stem.key, backend=backend.name, place=place)
            for variant in _points(axes, (self._choices(backend, axis, defaults) for axis in axes)):
                for case in self._expanded(backend, replace(stem, key=key, variant=variant)):
                    shown = shown_parts(axes, case.variant)
                    approximate = key.approximations + approximate_parts(axes, case.variant)
                    named = replace(key, variant=shown, approximations=approximate)
                    yield replace(case, key=named, emulation=emulation_of(backend, case.variant))

    def _choices(
        self, backend: Backend, axis: Axis, defaults: Mapping[str, Any]
    ) -> Sequence[Value]:
        """Return the values of a backend's axis: the user's, the problem's, or the declared."""
        if axis.name in self._specs:
            refuse_above_limit(self._count([axis]), self._request)
            if own := [v for v in self._values(axis) if not self._is_another_backends(axis, v)]:
                if not any(name == axis.name for name, _ in expanders_of(backend)):
                    self._refuse_undeclared_modes(axis, own)
                return own
        if axis.name in defaults:
            return [defaults[axis.name]]
        return axis.declared if self._request.command == "check" else axis.values

    def _refuse_undeclared_modes(self, axis: Axis, values: Iterable[Value]) -> None:
        """Refuse an unknown word for a kind of math, which a kernel would take for its default."""
        for value in values if axis.methods else ():
            if isinstance(value, str) and value not in axis.declared:
                known = ", ".join(map(label, axis.declared))
                raise self._specs[axis.name].error(f"{value!r} is not one of {known}")

    def _is_another_backends(self, axis: Axis, value: Value) -> bool:
        """Return whether only other backends have this mode. This one would run mislabelled."""
        if not isinstance(value, str) or value in axis.declared:
            return False
        others = (other for backend in self._backends for other in axes_of(backend))
        return any(other.name == axis.name and value in other.declared for other in others)

    def _expanded(self, backend: Backend, case: Case) -> list[Case]:
        """Return the cases that a value such as `algo=all` stands for."""
        for axis, value in case.variant.items():
            if (axis, value) in expanders_of(backend):
                values = self._targets.ask("values", case, axis)
                if isinstance(values, Unmeasured):
                    return [replace(case, skip=values)]
                return [replace(case, variant={**case.variant, axis: one}) for one in values]
        return [case]

    def _sized(self, case: Case, problem: Problem) -> Case:
        """Add the problem's costs to a case, and skip it if the host's memory is too small."""
        skip, counts = case.skip, (problem.bytes, problem.flops)
        if not all(0 <= count < math.inf for count in counts):
            raise UsageError(f"the bytes and FLOPs of {case.key.problem} cannot be {counts}")
        on_host = self._targets.is_host(case.key.place) and not skip
        if on_host and (reason := why_too_large(problem, self._free_memory)):
            self.warnings[f"{case.key.problem} is skipped: {reason}"] = None
            skip = Unmeasured("skipped", reason)
        elif not skip and max(counts) > LARGEST:
            skip = Unmeasured("skipped", f"it has over {LARGEST:g} bytes or FLOPs")
        return replace(
            case,
            bytes=int(problem.bytes),
            flops=int(problem.flops),
            skip=skip,
            dtype=_arithmetic_type(problem),
            family=problem.family,
            operand_bytes=sum(tensor.nbytes for tensor in (*problem.inputs, *results_of(problem))),
        )

    def _values_of(self, axis: Axis) -> Sequence[Value]:
        return self._specs[axis.name].values_for(axis) if axis.name in self._specs else axis.values

    def _count(self, axes: Sequence[Axis]) -> int:
        return math.prod(len(self._values(axis)) for axis in axes)


def refuse_above_limit(cases: int, request: Request) -> None:
    """Raise UsageError if a plan would have more cases than it may."""
    if cases > MAX_CASES:
        cause = request.axes_as_typed
        raise UsageError(f"{cause} makes at least {cases} cases; the limit is {MAX_CASES}")


def _arithmetic_type(problem: Problem) -> str:
    """Return the inputs' type if they share one, because a product of int8 gives int32."""
    given = {tensor.dtype for tensor in problem.inputs}
    return (given.pop() if len(given) == 1 else results_of(problem)[0].dtype).name


def _points(axes: Sequence[Axis], choices: Iterable[Sequence[Value]]) -> Iterator[dict[str, Value]]:
    for values in product(*choices):
        yield {axis.name: value for axis, value in zip(axes, values, strict=True)}
