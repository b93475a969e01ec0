"""The problem that a user's own arguments and reference function make."""

import math
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayModule, Pass, Problem, results_of, traits
from tensorbench.api.dtypes import comparable
from tensorbench.api.problem import ordinary
from tensorbench.functions.arguments import Arguments
from tensorbench.functions.inspection import HALF, CheckSettings, OwnCheck, Survey, scaled
from tensorbench.functions.reference import ReferenceFunction
from tensorbench.measure.kernels import BoundKernel
from tensorbench.verify.derived_bound import PERTURBATION, derived_bound
from tensorbench.verify.float8 import readable

RIVAL_ERROR = 2
"""How many times the reference's own error in the arguments' types is honest."""

RARE_ERRORS = 8
"""Where the reference errs in few elements, a rival may by chance err in this many more."""

LOOSE = 0.02
"""A reference's own error, over its largest value, that makes the check worth a remark."""

USED_AS_IT_IS = "the reference does not take float64, so it ran on the arguments as they are"
HALVED = "on the arguments halved"


class _Error(NamedTuple):
    largest: float
    squares: float


class FunctionProblem(Problem):
    """As it is, it passes any result, and only finds damage to the arguments."""

    name = "functions"

    def __init__(self, arguments: Arguments, survey: Survey) -> None:
        self.inputs, self.outputs = arguments.tensors(survey.scratch), [*survey.outputs.values()]
        self._arguments, self._survey = arguments, survey
        self._fillings = count()

    def look_at(self, kernel: BoundKernel, values: Sequence[Any]) -> None:
        """The kernel that is about to be checked, and its arguments."""
        # Weakly, for it leads back here, and a cycle would keep a GPU's memory taken.
        self._kernel: BoundKernel = weakref.proxy(kernel)
        self._values = values

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        passes = [self._judged(1, scaled(self._arguments, 1))]
        if self._survey.scales and self._survey.reference:
            passes.append(self._judged(HALF, scaled(self._arguments, HALF, HALVED)))
        return passes

    def new_values(self) -> Pass:
        """Other ones at each filling, even in bfloat16, which has 128 between a half and 1."""

        def fill(xp: ArrayModule, rng: object, *arrays: Array) -> None:
            self._arguments.fill(arrays, 1 - (next(self._fillings) % 120 + 1) / 256)

        return Pass(draw=False, prepare=fill)

    def remarks(self) -> Iterator[str]:
        return iter(self._survey.remarks)

    def _judged(self, factor: float, one: Pass) -> Pass:
        return replace(one, check=lambda *_: None)


class _CheckedByUser(FunctionProblem):
    def __init__(self, arguments: Arguments, survey: Survey, check: OwnCheck) -> None:
        super().__init__(arguments, survey)
        self._check = check
        self._expected: dict[float, Any] = {}

    def _judged(self, factor: float, one: Pass) -> Pass:
        return replace(one, check=partial(self._verdict, factor))

    def _verdict(self, factor: float, xp: ArrayModule, rerun: object, *inputs: Array) -> object:
        assert self._survey.reference, "there is something to compare with"
        if factor not in self._expected:
            copies = [array.copy("K") for array in inputs]
            self._arguments.fill(copies, factor)
            given = self._arguments.around(copies)
            self._expected[factor] = self._results(given, self._survey.reference(*given))
        actual = self._results(self._values, self._kernel.returned)
        verdict = self._check(actual, self._expected[factor])
        return verdict if verdict is None else bool(verdict)

    def _results(self, given: Sequence[Any], returned: Any) -> Any:
        """The overwritten arguments, and then what was returned; one alone is no tuple."""
        inputs = zip(self._arguments.inputs, self.inputs, strict=True)
        every = [given[at] for at in sorted({one.position for one, t in inputs if t.inplace})]
        every += [] if returned is None or id(returned) in map(id, every) else [returned]
        return every[0] if len(every) == 1 else tuple(every) or None


class _Compared(FunctionProblem):
    def __init__(self, arguments: Arguments, survey: Survey, settings: CheckSettings) -> None:
        super().__init__(arguments, survey)
        assert survey.reference, "there is something to compare with"
        is_baseline = settings.reference is None
        self._reference = ReferenceFunction(survey.reference, is_baseline, arguments, self)
        # As with `allclose`, tolerances are against the baseline itself, which thus passes.
        self._as_given = is_baseline and (settings.rtol, settings.atol) != (None, None)
        self._own_errors: dict[float, list[_Error]] = {}
        self._wider_bounds: dict[float, Any] = {}
        self._own_relative_error = 0.0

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
        bound, wider = partial(self._bound, factor), partial(self._wider_bound, factor)
        return replace(one, bound=bound, wider_bound=wider)

    def _bound(self, factor: float, xp: ArrayModule, right: Any, *inputs: Array) -> Any:
        """Twice the reference's own worst error, for a function that is as good on the whole."""
        several = isinstance(right, tuple)
        values = right if several else (right,)
        if factor not in self._own_errors:
            self._learn_own_errors(factor, xp, values, inputs)
        usual = self.error_bound(xp, right, *inputs)
        bounds = list(usual) if several else [usual]
        for index, own in enumerate(self._own_errors[factor]):
            actual = _error(xp, readable(xp, self._kernel.results[index]), values[index])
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


def problem_of(arguments: Arguments, survey: Survey, settings: CheckSettings) -> FunctionProblem:
    if survey.reference is None:
        return FunctionProblem(arguments, survey)
    if callable(settings.check):
        return _CheckedByUser(arguments, survey, settings.check)
    return _Compared(arguments, survey, settings)


def _error(xp: ArrayModule, actual: Array, right: Array) -> _Error:
    """Of the finite reals that are no mask's fill. Integers have none that is forgiven."""
    if right.dtype.kind != "f":
        return _Error(0.0, 0.0)
    with np.errstate(all="ignore"):
        error = abs(actual.astype(np.float64) - right)
        error = xp.where(xp.isfinite(error) & ordinary(xp, right), error, 0.0)
        return _Error(float(error.max()), float((error * error).sum()))
