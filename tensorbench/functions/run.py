"""Checks and times a user's own functions, in this process and in turns."""

import statistics
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple, Self

from tensorbench.api import NANO, Options, Timer, WrongResult
from tensorbench.cpu import cold
from tensorbench.functions.arguments import Arguments, BoundArguments, Function
from tensorbench.functions.inspection import CheckSettings, survey
from tensorbench.functions.problem import problem_of
from tensorbench.measure.audit import Audit, beyond_hardware
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.turns import TurnSampler, has_sped_up, rounds_of, take_turns
from tensorbench.measure.workload import CheckedWorkload
from tensorbench.results.record import Measured, Outcome
from tensorbench.verify.checker import Checker
from tensorbench.verify.rules import Rules
from tensorbench.workers.round import CONSTANT_PASSES, outcome_of

SECONDS_EACH, SECONDS_EACH_COLD = 0.3, 0.05
"""Of sampling, by default. A device that takes single cold samples is quiet, and needs less."""

SHORTEST_LIMIT, LONGEST_DEFAULT = 0.25, 10.0
"""For a few turns. Whatever the budget, one short sample will not do, since it may be stalled."""

CHECKING_SECONDS, CHECKING_SHARE = 0.04, 1 / 8
MAX_RESTARTS = 2

ADVICE = "rtol= and atol= replace the bound, and check= the comparison"


class _Seconds(NamedTuple):
    turns: float
    limit: float
    """For the turns, if they are too few by then."""

    checking: float
    """For each function's series of checked calls."""

    @classmethod
    def within(cls, budget: float | None, functions: int, single_calls: bool) -> Self:
        if budget is None:
            each = SECONDS_EACH_COLD if single_calls else SECONDS_EACH
            return cls(functions * each, LONGEST_DEFAULT, CHECKING_SECONDS)
        checking = min(CHECKING_SECONDS, CHECKING_SHARE * budget / max(1, functions))
        left = budget - 2 * checking * functions  # As much again goes to the passes and the audit.
        return cls(left, max(left, SHORTEST_LIMIT), checking)


class FunctionRun:
    """Of all the functions, on one set of arguments. Making it checks them."""

    def __init__(
        self,
        functions: Mapping[str, Function],
        arguments: Arguments,
        settings: CheckSettings,
        options: Options,
        flops: int,
        rotates: bool,
    ) -> None:
        self._rotates = rotates
        self._device = arguments.arrays.device
        self._survey = found = survey(functions, arguments, settings)
        self._problem = problem = problem_of(arguments, found, settings)
        rules = Rules(problem, (), settings.rtol, settings.atol, advice=ADVICE)
        self._checker = checker = Checker(problem, self._device, 0, rules)
        for operand, name in zip(checker.operands.outputs, found.outputs, strict=True):
            operand.name = name
        self._bound = BoundArguments(arguments, checker.operands)
        problem.flops = flops

        self.nbytes = problem.bytes + (0 if problem.outputs else found.returned_bytes)
        """Of every operand once."""
        self.outcomes: dict[str, list[Outcome]] = {n: [why] for n, why in found.unfit.items()}
        self._workloads: dict[str, CheckedWorkload] = {}
        for name in (name for name in functions if name not in found.unfit):
            with self._catching(name):
                kernel = self._bound.kernel(functions[name])
                problem.look_at(kernel, self._bound.values)
                checker.check_candidate(kernel.once)
                self._workloads[name] = CheckedWorkload(kernel, checker, options, StdRel, _ignore)

    def time(self, budget: float | None, progress: Callable[[float], object]) -> None:
        """`budget` is the seconds that are left, if the user has set any."""
        with ExitStack() as timers:
            own = {
                name: timers.enter_context(self._device.timer(workload))
                for name, workload in self._workloads.items()
            }
            single_calls = any(timer.single_calls for timer in own.values())
            seconds = _Seconds.within(budget, len(own), single_calls)
            sampling = self._cold_timers() if self._rotates and own else own
            samplers = {name: TurnSampler(timer) for name, timer in sampling.items()}
            for _ in range(1 + MAX_RESTARTS):
                turns = take_turns(list(samplers.values()), seconds.turns, seconds.limit, progress)
                if not any(map(has_sped_up, samplers.values())):
                    break
            for name, sampler in samplers.items():
                with self._catching(name):
                    audit = Audit(self._workloads[name], own[name], self._problem.new_values())
                    self.outcomes[name] = self._audited(audit, sampler, turns, seconds.checking)

    def _cold_timers(self) -> dict[str, Timer]:
        operands = cold.ColdOperands(next(iter(self._workloads.values())), knows_bytes=False)
        return {name: operands.timer(workload) for name, workload in self._workloads.items()}

    def _audited(
        self, audit: Audit, sampler: TurnSampler, turns: int, checking: float
    ) -> list[Outcome]:
        """Check again, with calls that are timed, and hold the time against theirs."""
        if sampler.error:
            raise sampler.error
        if not (rounds := rounds_of(sampler, turns)):
            raise RuntimeError("every sample was dropped, as when a GPU throttles")
        checker, workload = self._checker, audit.workload
        self._problem.look_at(workload.kernel, self._bound.values)
        seconds = statistics.median(one.median_ns for one in rounds) * NANO
        accuracy = checker.check_candidate(audit.call)
        if seconds < CHECKING_SECONDS / 2:
            checker.check_many_calls(audit.call, (), checking, alternate=True)
        fault, notes = beyond_hardware(workload, self._device, seconds), {}
        if self._rotates:
            figures, notes = cold.overhead(workload, seconds), cold.notes(workload.kernel)
            rounds = [replace(one, figures=figures) for one in rounds]
            seconds = audit.when_warm(seconds)
        if self._survey.scales and not fault:
            with suppress(Exception):  # It need not take values that the user never gave it.
                fault = audit.work_skipped(seconds)
        if fault:
            raise WrongResult(fault)

        checked = self._survey.reference is not None
        remarks = [*workload.warnings, *self._problem.remarks()]
        remarks += checker.rules.remarks(()) if checked else []
        remarks += [CONSTANT_PASSES] if checker.passes_a_constant else []
        measured = Measured(
            rounds[0], sampler.timer.method, remarks, checked_calls=checker.calls if checked else 0,
            identical=checker.identical, restored=checker.operands.restores, notes=notes,
        )  # fmt: skip
        if accuracy.constants:  # Only a comparison gives figures.
            measured = replace(measured, error=accuracy.error, bound_used=accuracy.bound_used)
        return [replace(measured, round=one) for one in rounds]

    @contextmanager
    def _catching(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.outcomes[name] = [outcome_of(error)]


def _ignore(stage: str) -> None:
    """Nobody waits for signs of life."""
