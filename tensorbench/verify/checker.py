"""Holds a problem's operands and references, and judges what a kernel left in them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from tensorbench.api import Array, Device, Pass, Problem, WrongResult, one_line
from tensorbench.verify.comparison import Accuracy, Comparison
from tensorbench.verify.diagnosis import clauses
from tensorbench.verify.operands import Filling, Operands, Role
from tensorbench.verify.reference import Reference
from tensorbench.verify.rules import BeforeComparing, Rules, WithResult
from tensorbench.verify.screening import Screen, ScreenedComparison


class Result(NamedTuple):
    """What one call of a kernel gave."""

    arrays: Sequence[Array]
    """The operands that are compared with the reference."""

    returned: object
    arguments: Sequence[Any]
    """What a user's function was called with, in its own library's arrays."""


class Imprecise(WrongResult):
    """A result is wrong in a way that rounding to a lower precision might explain."""


def only_damage(*arguments: object) -> None:
    """Accept any result. A pass with this as its `check` finds only damage to the operands."""


class Checker:
    """The operands of one problem, on which kernels are both checked and timed.

    Several kernels may use one checker. What each has passed is in its own `Checks`.
    """

    def __init__(
        self,
        problem: Problem,
        device: Device,
        seed: int,
        rules: Rules | None = None,
        roles: Sequence[Role] | None = None,
    ) -> None:
        self.problem, self.device = problem, device
        self.rules = rules or Rules(problem)
        self.operands = Operands(problem, device, seed, roles)
        self._shared: dict[int, Filling] = {}
        self.screen: Screen | None = None
        """If this is set, results are compared with the baseline's own before the reference."""
        self.evidence: dict[str, Array] = {}
        """With `Rules.dump`, this holds the arrays of the latest wrong result, by name."""

    @property
    def arrays(self) -> list[Array]:
        """The inputs, and then the outputs."""
        return [operand.array for operand in self.operands.all]

    def load_shared(self, index: int, one: Pass) -> Filling:
        """Fill the operands for the pass of this index, with values that all kernels share."""
        if index in self._shared:
            self.operands.refill(self._shared[index])
        else:
            self._shared[index] = self.operands.fill(one)
        return self._shared[index]

    def judge(
        self,
        one: Pass,
        filling: Filling,
        result: Result,
        rerun: Callable[[], object],
        stray: object,
    ) -> Accuracy | None:
        """Raise WrongResult unless the result is right. Only a comparison returns an accuracy.

        `stray` is any value that the kernel returned but should have stored.
        """
        self.operands.check_undamaged(filling)
        check = partial(one.check, result) if isinstance(one.check, WithResult) else one.check
        # BLAS threads spin after their work, and would take cores from the timing.
        with _thread_pools().limit(limits=1, user_api="blas"):
            if check is None:
                return self._compare(one, filling, stray)
            try:
                verdict = check(self.device.xp, rerun, *self.arrays)
            except AssertionError as error:
                raise WrongResult(one_line(error)) from None
            if isinstance(one.check, BeforeComparing):
                return self._compare(one, filling, stray) if verdict else None
        if verdict is not None and not self.device.xp.asarray(verdict).all():
            raise WrongResult("the check returned false")
        self.operands.check_undamaged(filling)
        return None

    def _compare(self, one: Pass, filling: Filling, stray: object) -> Accuracy:
        reference = filling.reference
        compare: Callable[..., Comparison] = Comparison
        if self.screen:
            compare = partial(ScreenedComparison, screen=self.screen, filling=filling)

        def against(reference: Reference) -> Accuracy:
            comparison = compare(self.device, reference, self.operands.results, one)
            accuracy = comparison.run(self.operands.generator)
            if first := next(iter(comparison.errors.values()), None):
                found = first.wrong_result(self.rules.advice, stray)
                reason, worst = str(found), found.worst
            elif comparison.fault:
                reason, worst = clauses(comparison.fault, self.rules.advice), ()
            else:
                return accuracy
            # An error that a local held would keep this frame alive, and so all the operands.
            raise (Imprecise if comparison.is_like_rounding else WrongResult)(reason, worst)

        try:
            return against(reference)
        except (WrongResult, ValueError, TypeError) as error:
            # A reference may count on its integers' width: to wrap around, or to unpack bits.
            may_wrap = not isinstance(error, WrongResult) or self.operands.keep_their_width
            if not (may_wrap and (unwidened := self.operands.with_own_integers(reference))):
                raise
            try:
                return against(unwidened)
            except WrongResult:
                raise error from None


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
