"""Takes one kernel through its problem's passes. Each fills, poisons, runs and compares."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from tensorbench.api import Pass, WrongResult
from tensorbench.verify.checker import Checker, Imprecise, Result, only_damage
from tensorbench.verify.comparison import Accuracy, Range
from tensorbench.verify.diagnosis import clauses
from tensorbench.verify.operands import Filling
from tensorbench.verify.reference import Reference
from tensorbench.verify.rules import WithResult

Call = Callable[[], object]
"""One call of the kernel. It returns any value that the kernel returned but should have stored."""

MAX_CHECKED_CALLS = 64
"""A kernel that is wrong in one call of ten passes this many once in a thousand tries."""


class Checked(Protocol):
    """What the checks need to know of a kernel."""

    methods: Sequence[str]
    returns: bool
    returned: object
    arguments: Sequence[Any]


class _Verified(NamedTuple):
    """Results that were found right on one filling. The same bits need no second comparison."""

    checksum: tuple[int, ...]
    accuracy: Accuracy | None


class Checks:
    """The checks of one kernel, and what they have found so far. Each raises WrongResult.

    If the checker is `shared` with other kernels, all get the same values and references, which
    are made once. Otherwise each check draws new values, and frees the last ones.
    """

    def __init__(self, checker: Checker, kernel: Checked, shared: bool = False) -> None:
        self.checker, self._kernel, self._shared = checker, kernel, shared
        self._operands, self._device = checker.operands, checker.device
        self.passes = checker.rules.passes(kernel.methods)
        self._first: Filling | None = None
        self._verified = WeakKeyDictionary[Reference, _Verified]()
        self._constants: list[tuple[Range, ...]] = []
        """For each comparison and each output, these are the constants that would have passed."""
        self._could_fail: list[tuple[bool, ...]] = []
        self.calls = 0
        """How many calls have had their results checked."""
        self.identical: bool | None = None
        """Whether calls on the same values gave the same bits, if any two were compared."""

    @property
    def passes_a_constant(self) -> bool:
        """Whether outputs that each hold one value would have passed every check so far."""
        of_each_output = list(zip(*self._constants, strict=True))
        return bool(of_each_output) and all(map(_overlap, of_each_output))

    @property
    def why_unchecked(self) -> str | None:
        """Why the checks so far could not have failed, for an output of which that is so."""
        for index, could_fail in enumerate(zip(*self._could_fail, strict=True)):
            if not any(could_fail):
                is_held = self.checker.rules.tolerances[index]
                cause = "the tolerances" if is_held else "what rounding does to the reference"
                return f"given {cause}, nearly any {self._operands.results[index].name} would pass"
        return None

    def reload(self) -> None:
        """Put the first values back, and undo whatever another kernel did to shared operands."""
        if self._shared:
            self._operands.rearm()
            self.checker.load_shared(0, self.passes[0])
        else:
            assert self._first is not None, "the first pass has been made, and no later one"
            self._operands.refill(self._first)

    def first_pass(self, call: Call) -> Accuracy | None:
        """Check a call on the first pass's values, which stay in place for the timing."""
        if self._shared:
            self._operands.rearm()  # Another kernel may have written into the guard bands.
        self._first = None  # This frees the last copies before the next are made.
        self._first = self._fill(0)
        return self._check(call, self.passes[0], self._first)

    def what_is_left(self, call: Call) -> None:
        """Check what the timed calls left, for a kernel may be right only when it runs once."""
        assert self._first is not None, "the first pass has been made"
        if self._operands.restores or not self.checker.problem.reads_output:
            first = replace(self.passes[0], when="after the timed calls")
            self._check(call, first, self._first, has_run=True)

    def series(self, call: Call, seconds: float) -> None:
        """Check as many calls as fit in that time, since a race shows in only a few.

        A kernel that returns its outputs never sees their poison, so it gets two passes' values
        in turn.
        """
        assert self._first is not None, "the first pass has been made"
        now = self._device.host_clock.now
        deadline = now() + seconds
        turns = [(self.passes[0], self._first)]
        alternates = self._kernel.returns and len(self.passes) > 1
        if alternates:
            turns.append((self.passes[1], self._fill(1)))
        for number in range(MAX_CHECKED_CALLS):
            one, filling = turns[number % len(turns)]
            if alternates or self.checker.problem.reads_output:
                self._operands.refill(filling)
            when = f"in call {number + 1} of a series, after others that were right"
            if alternates and number == 1:
                when = one.when or when  # The values are more likely the cause than the series.
            self._check(call, replace(one, when=when, poison=True), filling)
            # However little time there is, alternating values change in both directions.
            if now() >= deadline and (number >= len(turns) or not alternates):
                break

    def later_passes(self, call: Call) -> None:
        """Check a call on each later pass's values, in the same arrays."""
        first, *later = self.passes
        self._first = None
        for index, one in enumerate(later, start=1):
            self._check(call, one, self._fill(index))
        if self.passes_a_constant and first.draw and not first.prepare:
            # The least of many values is always the end of their range, until that moves.
            narrower = replace(first, when="on a narrower range of values", poison=False)
            self._check(call, narrower, self._operands.fill(narrower, narrowed=True))

    def further_pass(self, call: Call, number: int, one: Pass) -> None:
        """Check a call on a pass besides the problem's own, which all rivals know by its number."""
        self._check(call, one, self.checker.load_shared(-1 - number, one))

    def _fill(self, index: int) -> Filling:
        one = self.passes[index]
        return self.checker.load_shared(index, one) if self._shared else self._operands.fill(one)

    def _check(
        self, call: Call, one: Pass, filling: Filling, has_run: bool = False
    ) -> Accuracy | None:
        """Make a call, unless one `has_run`, and judge it unless its bits were right before."""
        try:
            stray = None if has_run else self._run(call, one.poison)
            corners_at_return = self._corners()
            checksum = self._operands.checksum_of_results()
            verified = self._verified.get(filling.reference)
            if verified:
                self.identical = verified.checksum == checksum and self.identical is not False
            if verified and verified.checksum == checksum:
                accuracy = verified.accuracy
                self._operands.check_undamaged(filling)
            else:
                accuracy = self._judge(call, one, filling, stray)
                # A check that looks at what was returned sees more than these bits.
                if checksum and not (verified or isinstance(one.check, WithResult)):
                    self._verified[filling.reference] = _Verified(checksum, accuracy)
            # A problem's own check may run the kernel again.
            if not one.check and self._corners() != corners_at_return:
                raise WrongResult("it returned before its work was done: the output changed later")
        except WrongResult as wrong:
            if self.checker.rules.dump:
                self.checker.evidence = self._operands.snapshot(filling, one)
            reason = f"{one.when}, {wrong}" if one.when else str(wrong)
            raise WrongResult(reason, wrong.worst) from None
        self.calls += one.check is not only_damage
        return accuracy

    def _judge(self, call: Call, one: Pass, filling: Filling, stray: object) -> Accuracy | None:
        arrays = [operand.array for operand in self._operands.results]
        result = Result(arrays, self._kernel.returned, self._kernel.arguments)

        def judge(rule: Pass) -> Accuracy | None:
            return self.checker.judge(rule, filling, result, partial(self._run, call), stray)

        try:
            accuracy = judge(one)
        except Imprecise as wrong:
            raise self._explained(wrong, judge) if filling is self._first else wrong from None
        if accuracy:
            self._constants.append(accuracy.constants)
            self._could_fail.append(accuracy.could_fail)
        return accuracy

    def _explained(
        self, wrong: WrongResult, judge: Callable[[Pass], Accuracy | None]
    ) -> WrongResult:
        """Name in the reason the highest precision in which the result would be right, if any."""
        rules, methods = self.checker.rules, self._kernel.methods
        for math in rules.lower_precisions(methods):
            with suppress(WrongResult):
                judge(rules.passes([*methods, math])[0])
                # Only products are computed in float8. Elsewhere, so large an error is a fault.
                if math == "float8" and rules.baseline and not rules.baseline.has_products:
                    break
                how = rules.declaration.format(math)
                advice = f"rounding to {math} would explain it: if that is meant, {how}"
                what = str(wrong).removesuffix(rules.advice).removesuffix("; ")
                return WrongResult(clauses(what, advice, rules.advice), wrong.worst)
        return wrong

    def _run(self, call: Call, poisoned: bool = True) -> object:
        self._operands.restore()
        if poisoned and not self.checker.problem.reads_output:
            self._operands.reset_outputs()
        self._device.synchronize()
        stray = call()
        self._device.synchronize()
        return stray

    def _corners(self) -> list[list[bytes]]:
        return [output.corners() for output in self._operands.results]


def _overlap(ranges: Sequence[Range]) -> bool:
    lows, highs = np.transpose(ranges)
    return bool(lows.max() <= highs.min())
