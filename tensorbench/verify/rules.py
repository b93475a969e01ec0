"""Gives a kernel its problem's passes, with the bounds that the kernel and the user ask for."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from tensorbench.api import Array, ArrayModule, Pass, Problem, results_of
from tensorbench.api.backend import METHODS
from tensorbench.api.problem import REFILLED
from tensorbench.verify.allowances import Baseline
from tensorbench.verify.derived_bound import DerivedBound
from tensorbench.verify.precisions import MATHS, SUMS_IN_HALF, roundoff_of

# These are the defaults of numpy.allclose.
ALLCLOSE_RTOL = 1e-5
ALLCLOSE_ATOL = 1e-8

MAY_ROUND = "it may round to {}"


Tolerance = float | Sequence[float | None] | None
"""One tolerance for all outputs, or one for each. None leaves an output to its own bound."""


class WithResult(partial[Any]):
    """A pass's `check` that gets the kernel's `Result` before its usual arguments."""


class BeforeComparing(WithResult):
    """Such a check that returns whether the outputs are then compared with the reference too."""


@dataclass(frozen=True)
class Tolerances:
    """The bound of `numpy.allclose`, for the outputs that have an rtol and an atol."""

    each: Sequence[tuple[float, float] | None]
    otherwise: Callable[..., Any]
    """The bound of the other outputs."""

    def __call__(self, xp: ArrayModule, right: Any, *inputs: Array) -> Any:
        several = isinstance(right, tuple)
        values = right if several else (right,)
        own = [None] * len(values) if all(self.each) else self.otherwise(xp, right, *inputs)
        bounds = tuple(
            pair[1] + pair[0] * abs(xp.where(xp.isfinite(value), value, 0.0)) if pair else bound
            for value, pair, bound in zip(values, self.each, own, strict=True)
        )
        return bounds if several else bounds[0]


@dataclass(frozen=True)
class Rules:
    """How the kernels of one case are to be judged."""

    problem: Problem
    methods: Collection[str] = ()
    """The approximate methods that the case's axes declare."""

    rtol: Tolerance = None
    atol: Tolerance = None
    dump: bool = False
    advice: str = "--rtol and --atol replace the bound"
    declaration: str = 'declare it with tb.Approximate(kernel, ["{}"])'
    """How a kernel's author declares a lower precision."""

    baseline: Baseline | None = None
    """The reference, if it can show how much it errs in the inputs' own types."""

    @cached_property
    def approximations(self) -> Collection[str]:
        """The methods that widen a bound."""
        derived = any(map(self._is_derived, self._own_passes(frozenset())))
        return (*self.problem.approximations, *((*MATHS, *SUMS_IN_HALF) if derived else ()))

    def passes(self, methods: Iterable[str]) -> list[Pass]:
        """Return the passes for a kernel that declares these methods."""
        declared = {*self.methods, *methods}
        known = dict.fromkeys((*METHODS, *MATHS, *self.approximations))
        if unknown := declared.difference(known):
            raise ValueError(f"a method is one of {', '.join(known)}, not {min(unknown)!r}")
        passes = self._own_passes(frozenset(declared.intersection(self.problem.approximations)))
        held = {index for index, pair in enumerate(self.tolerances) if pair}
        rounding = declared.intersection((*MATHS, *SUMS_IN_HALF))
        wider = DerivedBound(rounding, self.baseline, held)
        passes = [
            replace(one, wider_bound=wider) if self._is_derived(one) else one for one in passes
        ]
        return self._within_tolerances(passes) if held else passes

    def lower_precisions(self, methods: Iterable[str]) -> list[str]:
        """Return those that a kernel could declare to get a wider bound, the highest first."""
        declared = roundoff_of({*self.methods, *methods})
        # What float16's rounding explains, TF32's does too.
        offered = (name for name in MATHS if name in self.approximations and name != "float16")
        wider = [name for name in offered if MATHS[name].roundoff > declared]
        return [] if all(self.tolerances) else wider

    def remarks(self, methods: Sequence[str]) -> Iterator[str]:
        """Yield what a row must say of the bound that it was held to."""
        pairs = dict.fromkeys(filter(None, self.tolerances))
        if held := " or ".join(f"rtol={rtol:g} and atol={atol:g}" for rtol, atol in pairs):
            where = "" if all(self.tolerances) else " for some outputs"
            yield f"held to {held}{where}, in place of its own bound"
        is_users = type(self._own_passes(frozenset())[0].check) is WithResult
        if is_users or all(self.tolerances):  # No method widens these.
            yield from (MAY_ROUND.format(method) for method in methods if method in MATHS)
            return
        if wider := [method for method in methods if method in self.approximations]:
            yield f"held to the wider bound of {' and '.join(wider)}"
        if usual := sorted({*methods, *self.methods}.difference(self.approximations)):
            name = self.problem.name
            yield f"held to the usual bound: {name} has no other for {' or '.join(usual)}"

    @cached_property
    def tolerances(self) -> list[tuple[float, float] | None]:
        """Each output's rtol and atol, or None where it keeps its own bound."""
        count = max(1, len(results_of(self.problem)))
        rtols, atols = (
            given if isinstance(given, Sequence) else [given] * count
            for given in (self.rtol, self.atol)
        )
        return list(map(_completed, rtols, atols))

    def _own_passes(self, methods: frozenset[str]) -> Sequence[Pass]:
        passes = self.problem.check_passes(methods)
        if not (
            isinstance(passes, Sequence) and passes and all(isinstance(p, Pass) for p in passes)
        ):
            raise TypeError("check_passes must return a list of one or more tb.Pass")
        return passes

    def _is_derived(self, one: Pass) -> bool:
        """Return whether neither the problem nor the pass says how it is to be judged."""
        default = getattr(self.problem.error_bound, "__func__", None) is Problem.error_bound
        compares = one.check is None or isinstance(one.check, BeforeComparing)
        return default and compares and not (one.exact or one.bound or one.wider_bound)

    def _within_tolerances(self, passes: Sequence[Pass]) -> list[Pass]:
        """Hold passes to the tolerances, and drop those that bring unusual values."""
        bound = Tolerances(self.tolerances, self.problem.error_bound)
        first, *later = passes
        on_usual_values = [one for one in later if one.values is None]
        later = on_usual_values or [replace(first, when=REFILLED.when, poison=False)]
        held = [replace(one, exact=False, bound=bound) for one in (first, *later)]
        return [replace(one, wider_bound=None) for one in held] if all(self.tolerances) else held


def _completed(rtol: float | None, atol: float | None) -> tuple[float, float] | None:
    if rtol is None and atol is None:
        return None
    return ALLCLOSE_RTOL if rtol is None else rtol, ALLCLOSE_ATOL if atol is None else atol
