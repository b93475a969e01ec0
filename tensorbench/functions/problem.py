"""The problem that a user's own arguments and reference function make."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayModule, Pass, Problem, results_of, traits
from tensorbench.api.dtypes import comparable
from tensorbench.api.problem import ordinary
from tensorbench.functions.arguments import Arguments
from tensorbench.functions.inspection import (
    HALF,
    CheckSettings,
    Findings,
    OnlyInputs,
    OwnCheck,
    scaled,
)
from tensorbench.functions.reference import ReferenceFunction
from tensorbench.verify.checker import Result, WithResult, only_damage
from tensorbench.verify.derived_bound import PERTURBATION, derived_bound
from tensorbench.verify.float8 import readable

# These are judgements, which tests/verify/test_corpus.py holds to honest and to faulty functions.

RIVAL_ERROR = 2
"""A rival may err this many times as much as the reference does in the arguments' types."""

RARE_ERRORS = 8
"""Where the reference errs in few elements, a rival may by chance err in this many more."""

LOOSE = 0.02
"""The rows call the check loose if the reference errs by this share of its largest value."""

USED_AS_IT_IS = "the reference does not take float64, so it ran on the arguments as they are"
HALVED = "on the arguments halved"


class Work(NamedTuple):
    """What the user says that one call does. Either may be left out."""

    flops: int | None
    bytes: int | None


class _Error(NamedTuple):
    largest: float
    squares: float


class FunctionProblem(OnlyInputs):
    """The problem of unchecked functions. It passes any result, and finds damage to arguments."""

    name = "functions"

    def __init__(self, arguments: Arguments, found: Findings, work: Work) -> None:
        super().__init__(arguments.tensors(found.scratch))
        self.outputs, self.flops = [*found.outputs.values()], work.flops or 0
        once = arguments.nbytes + sum(tensor.nbytes for tensor in results_of(self))
        once += 0 if self.outputs else found.returned_bytes
        self.bytes = once if work.bytes is None else work.bytes
        self._arguments, self._found = arguments, found

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        passes = [self._judged(1, scaled(self._arguments, 1))]
        if self._found.scales and self._found.reference:
            passes.append(self._judged(HALF, scaled(self._arguments, HALF, HALVED)))
        return passes

    def remarks(self) -> Iterator[str]:
        return iter(self._found.remarks)

    def _judged(self, factor: float, one: Pass) -> Pass:
        return replace(one, check=only_damage)


class _CheckedByUser(FunctionProblem):
    """The problem whose results the user's own `check` judges."""

    def __init__(self, arguments: Arguments, found: Findings, work: Work, check: OwnCheck) -> None:
        super().__init__(arguments, found, work)
        self._check = check
        self._expected: dict[float, Any] = {}

    def _judged(self, factor: float, one: Pass) -> Pass:
        return replace(one, check=WithResult(self._verdict, factor))

    def _verdict(
        self, factor: float, result: Result, xp: ArrayModule, rerun: object, *inputs: Array
    ) -> object:
        assert self._found.reference, "there is something to compare with"
        arrays = self._arguments.arrays
        actual = self._results(result.arguments, result.returned)
        if factor not in self._expected:
            actual = arrays.copy_of(actual)  # The reference may return the same memory.
            copies = [array.copy("K") for array in inputs]
            self._arguments.fill(copies, factor)
            given = self._arguments.around(copies)
            with self._arguments.state.preserved():
                expected = self._results(given, given.call(self._found.reference))
                self._expected[factor] = arrays.copy_of(expected)
        verdict = self._check(actual, self._expected[factor])
        return verdict if verdict is None else bool(verdict)

    def _results(self, given: Any, returned: Any) -> Any:
        """Return the overwritten arguments and then what was returned, as a tuple if several."""
        inputs = zip(self._arguments.inputs, self.inputs, strict=True)
        every = [given[at] for at in dict.fromkeys(one.position for one, t in inputs if t.inplace)]
        every += [] if returned is None or id(returned) in map(id, every) else [returned]
        return every[0] if len(every) == 1 else tuple(every) or None


class _Compared(FunctionProblem):
    """The problem whose results are compared with the reference's, within a bound."""

    def __init__(
        self, arguments: Arguments, found: Findings, work: Work, settings: CheckSettings
    ) -> None:
        super().__init__(arguments, found, work)
        assert found.reference, "there is something to compare with"
        is_baseline = settings.reference is None
        self._reference = ReferenceFunction(found.reference, is_baseline, arguments, self)
        # As with `allclose`, tolerances are against the baseline itself, which thus passes.
        self._as_given = is_baseline and (settings.rtol, settings.atol) != (None, None)
        self._own_errors: dict[float, list[_Error]] = {}
        self._wider_bounds: dict[float, Any] = {}
        self._own_relative_error = 0.0

    def checking_bytes(self) -> int:
        return Problem.checking_bytes(self)

    def reference(self, xp: ArrayModule, *inputs: Array) -> tuple[Array, ...]:
        evaluate = self._reference.as_given if self._as_given else self._reference.right
        return tuple(evaluate(inputs))

    def remarks(self) -> Iterator[str]:
        yield from super().remarks()
        if self._reference.takes_float64 is False:
            yield USED_AS_IT_IS
        if self._own_relative_error > LOOSE:
            yield (
                f"a loose check: in the arguments' types the reference errs by "
                f"{self._own_relative_error:.0%} of its largest value, and twice that passes"
            )

    def _judged(self, factor: float, one: Pass) -> Pass:
        bound, wider = WithResult(self._bound, factor), partial(self._wider_bound, factor)
        return replace(one, bound=bound, wider_bound=wider)

    def _bound(
        self, factor: float, result: Result, xp: ArrayModule, right: Any, *inputs: Array
    ) -> Any:
        """Allow twice the reference's own worst error, to a result that is as good on the whole."""
        several = isinstance(right, tuple)
        values = right if several else (right,)
        if factor not in self._own_errors:
            self._learn_own_errors(factor, xp, values, inputs)
        usual = self.error_bound(xp, right, *inputs)
        bounds = list(usual) if several else [usual]
        for index, own in enumerate(self._own_errors[factor]):
            actual = _error(xp, readable(xp, result.arrays[index]), values[index])
            if actual.squares <= RIVAL_ERROR**2 * (own.squares + RARE_ERRORS * own.largest**2):
                bounds[index] = xp.maximum(bounds[index], RIVAL_ERROR * own.largest)
        return tuple(bounds) if several else bounds[0]

    def _learn_own_errors(
        self, factor: float, xp: ArrayModule, values: Sequence[Array], inputs: Sequence[Array]
    ) -> None:
        errors = list(map(partial(_error, xp), self._reference.rounded(inputs), values))
        self._own_errors[factor] = errors
        for error, right in zip(errors, values, strict=True):
            largest = _error(xp, xp.zeros(()), right).largest or math.inf
            self._own_relative_error = max(self._own_relative_error, error.largest / largest)

    def _wider_bound(self, factor: float, xp: ArrayModule, right: Any, *inputs: Array) -> Any:
        if factor not in self._wider_bounds:
            values = right if isinstance(right, tuple) else (right,)
            is_rounded = all(
                (comparable(value.astype(tensor.dtype)) == value).all()
                for value, tensor in zip(values, results_of(self), strict=True)
            )
            # A step must survive being rounded to the type that the reference takes or gives.
            roundoff = max((traits(tensor.dtype).roundoff for tensor in self.inputs), default=0)
            keeps_digits = self._reference.takes_float64 and not is_rounded
            step = PERTURBATION if keeps_digits else max(PERTURBATION, 4 * roundoff)
            self._wider_bounds[factor] = derived_bound(self, set(), step, xp, right, *inputs)
        return self._wider_bounds[factor]


def problem_of(
    arguments: Arguments, found: Findings, settings: CheckSettings, work: Work
) -> FunctionProblem:
    """Return the problem that checks the functions as far as the findings allow."""
    if found.reference is None:
        return FunctionProblem(arguments, found, work)
    if callable(settings.check):
        return _CheckedByUser(arguments, found, work, settings.check)
    return _Compared(arguments, found, work, settings)


def _error(xp: ArrayModule, actual: Array, right: Array) -> _Error:
    """Measure the error of the finite floats that are no mask's fill. Integers count as exact."""
    if right.dtype.kind != "f":
        return _Error(0.0, 0.0)
    with np.errstate(all="ignore"):
        error = abs(actual.astype(np.float64) - right)
        error = xp.where(xp.isfinite(error) & ordinary(xp, right), error, 0.0)
        return _Error(float(error.max()), float((error * error).sum()))
