"""Gives a kernel its problem's passes, with the bounds that the kernel and the user ask for."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from tensorbench.api import Array, ArrayModule, Pass, Problem
from tensorbench.api.backend import METHODS
from tensorbench.api.problem import REFILLED
from tensorbench.verify.derived_bound import PERTURBATION, ROUNDING_TO_HALF, derived_bound

# These are the defaults of numpy.allclose.
ALLCLOSE_RTOL = 1e-5
ALLCLOSE_ATOL = 1e-8


@dataclass(frozen=True)
class Rules:
    """How the kernels of one case are to be judged."""

    problem: Problem
    methods: Collection[str] = ()
    """The approximate methods that the case's axes declare."""

    rtol: float | None = None
    atol: float | None = None
    dump: bool = False
    advice: str = "--rtol and --atol replace the bound"

    @cached_property
    def approximations(self) -> Collection[str]:
        """The methods that widen a bound."""
        derived = any(map(self._is_derived, self._own_passes(frozenset())))
        return (*self.problem.approximations, *(ROUNDING_TO_HALF if derived else ()))

    def passes(self, methods: Iterable[str]) -> list[Pass]:
        """Return the passes for a kernel that declares these methods."""
        declared = {*self.methods, *methods}
        known = dict.fromkeys((*METHODS, *self.approximations))
        if unknown := declared.difference(known):
            raise ValueError(f"a method is one of {', '.join(known)}, not {min(unknown)!r}")
        passes = self._own_passes(frozenset(declared.intersection(self.problem.approximations)))
        if self.tolerances:
            return self._within_tolerances(passes)
        wider = partial(derived_bound, self.problem, declared, PERTURBATION)
        return [replace(one, wider_bound=wider) if self._is_derived(one) else one for one in passes]

    def remarks(self, methods: Sequence[str]) -> Iterator[str]:
        """Yield what a row must say of the bound that it was held to."""
        if self.tolerances:
            rtol, atol = self.tolerances
            yield f"held to rtol={rtol:g} and atol={atol:g}, in place of its own bound"
            return
        if wider := [method for method in methods if method in self.approximations]:
            yield f"held to the wider bound of {' and '.join(wider)}"
        if usual := sorted({*methods, *self.methods}.difference(self.approximations)):
            name = self.problem.name
            yield f"held to the usual bound: {name} has no other for {' or '.join(usual)}"

    @property
    def tolerances(self) -> tuple[float, float] | None:
        if self.rtol is None and self.atol is None:
            return None
        rtol = ALLCLOSE_RTOL if self.rtol is None else self.rtol
        return rtol, ALLCLOSE_ATOL if self.atol is None else self.atol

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
        return default and not (one.exact or one.bound or one.wider_bound or one.check)

    def _within_tolerances(self, passes: Sequence[Pass]) -> list[Pass]:
        """Hold passes to the tolerances, and drop those that bring unusual values."""
        rtol, atol = self.tolerances or (0.0, 0.0)

        def bound(xp: ArrayModule, right: Any, *inputs: Array) -> Any:
            if isinstance(right, tuple):
                return tuple(bound(xp, each) for each in right)
            return atol + rtol * abs(xp.where(xp.isfinite(right), right, 0.0))

        first, *later = passes
        on_usual_values = [one for one in later if one.values is None]
        later = on_usual_values or [replace(first, when=REFILLED.when, poison=False)]
        return [replace(one, exact=False, bound=bound, wider_bound=None) for one in (first, *later)]
