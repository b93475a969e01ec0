"""The problem that a user's own arguments and reference function make."""

import inspect
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tensorbench.api import Array, ArrayModule, Pass, Problem, results_of, traits
from tensorbench.functions.arguments import Arguments
from tensorbench.functions.inspection import (
    HALF,
    CheckSettings,
    Findings,
    OnlyInputs,
    OwnCheck,
    scaled,
)
from tensorbench.functions.randomness import Draws
from tensorbench.functions.reference import SEED, ReferenceFunction
from tensorbench.functions.tolerances import Tolerance, for_each
from tensorbench.results.outcomes import Measured
from tensorbench.verify.checker import Result, only_damage
from tensorbench.verify.float8 import copy_of
from tensorbench.verify.rules import MAY_ROUND, BeforeComparing, WithResult

LOOSE = 0.02
"""The rows call the check loose if the reference errs by this share of its largest value.

That is a judgement: twice as much then passes, which is as much as a fault may change.
"""

LARGE = 2**21
"""With fewer elements in all, float64 is judged cheap, and gives each row its true error."""

USED_AS_IT_IS = "the reference does not take float64, so it ran on the arguments as they are"
BY_STATISTICS = "the reference is random, so only the mean and the spread were checked"
TOO_FEW_DRAWS = "the reference is random, and makes too few draws to judge; check= can"
HALVED = "on the arguments halved"

_RETURNED = object()


class Work(NamedTuple):
    """What the user says that one call does. Either may be left out."""

    flops: int | None
    bytes: int | None


class FunctionProblem(OnlyInputs):
    """The problem of unchecked functions. It passes any result, and finds damage to arguments."""

    name = "functions"

    baseline: ReferenceFunction | None = None
    """The reference, where results are compared with it."""

    is_screened = False
    """Whether results are compared with the reference's own first, as only large ones are."""

    has_tolerances = False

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

    def noted(self, measured: Measured) -> Measured:
        """Add to a function's round what has to be said of its check."""
        warnings = [*measured.warnings, *self._remarks()]
        if measured.math and not measured.checked_calls:
            warnings.append(MAY_ROUND.format(measured.math))
        unchecked = measured.unchecked or self._found.unchecked
        return replace(measured, warnings=tuple(warnings), unchecked=unchecked)

    def for_each_result(self, keyword: str, tolerance: Tolerance) -> list[float | None] | None:
        """Return a tolerance for each result, from one in the form in which `check=` gets them."""
        if tolerance is None or self.baseline is None:
            return None
        inputs = zip(self._arguments.inputs, self.inputs, strict=True)
        paths = [one.views[0].given.path for one, tensor in inputs if tensor.inplace]
        keys = [tuple(step.key for step in path) for path in paths]
        keys += [(_RETURNED, *each) for each in self._found.keys]
        parts = list(dict.fromkeys(each[0] for each in keys))
        if len(parts) == 1:
            return for_each(keyword, tolerance, [each[1:] for each in keys])
        return for_each(keyword, tolerance, [(parts.index(each[0]), *each[1:]) for each in keys])

    def _remarks(self) -> Iterator[str]:
        return iter(self._found.remarks)

    def _judged(self, factor: float, one: Pass) -> Pass:
        return replace(one, check=only_damage)

    def _filled(self, operands: Sequence[Array], factor: float) -> list[Array]:
        """Return new arrays that hold the inputs of a pass."""
        xp = self._arguments.arrays.device.xp
        copies = [copy_of(xp, array) for array in operands[: len(self.inputs)]]
        self._arguments.fill(copies, factor)
        return copies


class _CheckedByUser(FunctionProblem):
    """The problem whose results the user's own `check` judges."""

    def __init__(self, arguments: Arguments, found: Findings, work: Work, check: OwnCheck) -> None:
        super().__init__(arguments, found, work)
        self._check = check
        self._wants_arguments = "arguments" in _parameters_of(check)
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
            given = self._arguments.around(self._filled(inputs, factor))
            with self._arguments.state.preserved():
                expected = self._results(given, given.call(self._found.reference))
                self._expected[factor] = arrays.copy_of(expected)
        more = {}
        if self._wants_arguments:  # They are as the call found them, whatever it overwrote.
            more["arguments"] = self._arguments.around(self._filled(inputs, factor))
        verdict = self._check(actual, self._expected[factor], **more)
        if math.prod(shape := getattr(verdict, "shape", ())) != 1:
            raise TypeError(f"check must return one bool, not an array of the shape {tuple(shape)}")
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
        self.baseline = self._reference = ReferenceFunction(
            found.reference, arguments, self, is_baseline, found.is_random
        )
        # As with `allclose`, tolerances are against the baseline itself, which thus passes.
        given = [self.for_each_result(name, getattr(settings, name)) for name in ("rtol", "atol")]
        held = {at for each in given for at, one in enumerate(each or ()) if one is not None}
        self._as_given = held if is_baseline else set()
        self._is_baseline, self.has_tolerances = is_baseline, bool(held)
        tensors = (*self.inputs, *self.outputs)
        # A `reference=` is asked for its float64 answer, which its own may be too far from.
        is_strict = self.has_tolerances or any(traits(one.dtype).is_narrow for one in tensors)
        is_large = sum(tensor.size for tensor in tensors) >= LARGE
        self.is_screened = is_large and not found.is_random and (is_baseline or not is_strict)

    def checking_bytes(self) -> int:
        if not self.is_screened:
            return Problem.checking_bytes(self)
        return super().checking_bytes() + sum(tensor.nbytes for tensor in results_of(self))

    def reference(self, xp: ArrayModule, *inputs: Array) -> tuple[Array, ...]:
        if len(self._as_given) == len(results_of(self)):
            return tuple(self._reference.widened(self._reference.as_given(inputs)))
        return tuple(self._reference.right(inputs, self._as_given))

    def _remarks(self) -> Iterator[str]:
        yield from super()._remarks()
        if self._reference.takes_float64 is False and not self._found.is_random:
            yield USED_AS_IT_IS
        if (error := self._reference.relative_error) > LOOSE:
            yield (
                f"a loose check: in the arguments' types the reference errs by "
                f"{error:.0%} of its largest value, and twice that passes"
            )

    def _judged(self, factor: float, one: Pass) -> Pass:
        # The reference widens floats in the copies that it makes anyway.
        return replace(one, widen=not self._is_baseline)


class _Random(_Compared):
    """The problem of a random reference.

    Every result is held to the statistics of its runs. A function that draws the same numbers from
    the same seed is also called with that seed, and compared in full.
    """

    def __init__(
        self, arguments: Arguments, found: Findings, work: Work, settings: CheckSettings
    ) -> None:
        super().__init__(arguments, found, work, settings)
        self._draws: dict[float, Draws] = {}

    def noted(self, measured: Measured) -> Measured:
        measured = super().noted(measured)
        if measured.error is not None:  # It was compared in full.
            return measured
        if all(draws.can_be_judged for draws in self._draws.values()):
            return replace(measured, warnings=(*measured.warnings, BY_STATISTICS))
        return replace(measured, unchecked=TOO_FEW_DRAWS)

    def _judged(self, factor: float, one: Pass) -> Pass:
        return replace(one, check=BeforeComparing(self._verdict, factor))

    def _verdict(
        self,
        factor: float,
        result: Result,
        xp: ArrayModule,
        rerun: Callable[[], object],
        *operands: Array,
    ) -> bool:
        if factor not in self._draws:
            inputs, reference = self._filled(operands, factor), self._reference
            with self._arguments.arrays.seeded(SEED + 1):
                run = partial(reference.unseeded, inputs)
                self._draws[factor] = Draws(xp, run, reference.as_given(inputs))
        roles = zip(self._arguments.roles(), self.inputs, strict=True)
        names = [role.name for role, tensor in roles if tensor.inplace]
        self._draws[factor].hold([*names, *self._found.outputs], result.arrays)
        with self._arguments.arrays.seeded(SEED):
            rerun()
        return self._draws[factor].are_drawn_alike(result.arrays)


def problem_of(
    arguments: Arguments, found: Findings, settings: CheckSettings, work: Work
) -> FunctionProblem:
    """Return the problem that checks the functions as far as the findings allow."""
    if found.reference is None:
        return FunctionProblem(arguments, found, work)
    if callable(settings.check):
        return _CheckedByUser(arguments, found, work, settings.check)
    return (_Random if found.is_random else _Compared)(arguments, found, work, settings)


def _parameters_of(function: Callable[..., object]) -> Collection[str]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # A built-in function may have no signature.
        return ()
