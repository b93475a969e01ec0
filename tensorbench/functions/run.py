"""Sends a user's own functions through the sequence, in this process and in turns."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

from tensorbench.api import Options, Workload
from tensorbench.functions.arguments import Arguments, BoundArguments, Function
from tensorbench.functions.both_passes import BothPasses
from tensorbench.functions.constants import Constants, listed
from tensorbench.functions.differentiation import Differentiation
from tensorbench.functions.figures import BACKWARD_SHARE, with_figures
from tensorbench.functions.inspection import CheckSettings, Findings, inspect_functions
from tensorbench.functions.problem import FunctionProblem, Work, problem_of
from tensorbench.functions.screen import BaselineScreen
from tensorbench.functions.state import State
from tensorbench.measure import sequence
from tensorbench.measure.candidate import Candidate, Settings
from tensorbench.measure.failures import outcome_of
from tensorbench.measure.pools import NEVER_RESTS, Pools
from tensorbench.measure.turns import take_turns
from tensorbench.measure.workload import Times
from tensorbench.results.outcomes import Measured, Outcome, Unmeasured
from tensorbench.verify.checker import Checker
from tensorbench.verify.operands import Role
from tensorbench.verify.rules import Rules

# These are judgements, made so that two fast functions get their answer in about a second.

SECONDS_EACH = 0.3
"""Each function is sampled for this long by default."""

SECONDS_EACH_COLD = 0.025
"""A device that takes single cold samples is quiet, and needs only this long: about 100 samples."""

SHORTEST_LIMIT = 0.25
"""The first few turns get this long under any budget, since a single sample may be stalled."""

DEFAULT_LIMIT = 10.0
"""Without a budget, slow functions get this long for their first few turns."""

SERIES_SECONDS = 0.04
"""Each function's series of checked calls gets at most this long."""

SERIES_SECONDS_OFF_HOST = 0.012
"""On another device, where the samples are shorter too, it gets this long."""

SERIES_SHARE = 1 / 8
"""All the series together get at most this share of a budget."""

ADVICE = "rtol= and atol= replace the bound, and check= the comparison"
SECOND_CALL = "in a second call, from the state that its first one left"
DECLARATION = 'pass math="{}"'


class Outcomes(NamedTuple):
    """What came of the functions on one set of arguments."""

    by_name: Mapping[str, Sequence[Outcome]]
    """Each function has its rounds here, or the one reason why it has none."""

    nbytes: int
    """The bytes that a call moves."""


@dataclass(frozen=True)
class FunctionRun:
    """The functions of a `timeit` or `sweep`, and how they are to be checked and timed."""

    functions: Mapping[str, Function]
    settings: CheckSettings
    options: Options
    limited_cpus: Callable[[], AbstractContextManager[object]] = nullcontext
    """Gives what surrounds the checks and the timing on the CPU, once each function has run."""

    @property
    def everything_called(self) -> list[Function]:
        """The functions, and then any reference."""
        reference = self.settings.reference
        return [*self.functions.values(), *([] if reference is None else [reference])]

    def with_backward(self, arguments: Arguments) -> tuple["FunctionRun", list[Any]]:
        """Return the run of the functions with their backward passes, and the cotangents."""
        reference = self.settings.reference
        called = [*([] if reference is None else [reference]), *self.functions.values()]
        differentiation = Differentiation(called, arguments)
        both = {id(function): differentiation.of(function) for function in called}
        functions = {name: both[id(function)] for name, function in self.functions.items()}
        settings = replace(self.settings, reference=both.get(id(reference)))
        return replace(self, functions=functions, settings=settings), differentiation.cotangents

    def measure(
        self,
        arguments: Arguments,
        work: Work,
        budget: float | None,
        progress: Callable[[float], object],
    ) -> Outcomes:
        """Check and time the functions on these arguments, within `budget` seconds if it is set."""
        started = arguments.arrays.device.host_clock.now()
        found = inspect_functions(self.functions, arguments, self.settings)
        outcomes, nbytes = self._time(arguments, found, work, started, budget, progress)
        if found.reference:
            arguments.state.start_over()  # What a module has cached would not follow its weights.
            if arguments.state.is_carried_by(found.reference):
                outcomes = self._with_a_second_call(arguments, found.reference, outcomes)
            outcomes = self._with_other_constants(arguments, found.reference, outcomes)
        return Outcomes(outcomes, nbytes)

    def checker(
        self,
        arguments: Arguments,
        found: Findings,
        work: Work,
        recast: Callable[[Role], Role] = copy,
    ) -> tuple[FunctionProblem, Checker]:
        """Return the problem, and its checker. `recast` may change each operand's role."""
        settings = self.settings
        problem = problem_of(arguments, found, settings, work)
        # What the baseline has declared, its result may hold, and so its rivals may differ by that.
        maths = [
            math for name, math in settings.math.items() if self.functions[name] is found.reference
        ]
        rules = Rules(
            problem,
            methods=() if settings.reference else maths[:1],
            rtol=problem.for_each_result("rtol", settings.rtol),
            atol=problem.for_each_result("atol", settings.atol),
            advice=ADVICE,
            declaration=DECLARATION,
            baseline=problem.baseline,
        )
        roles = list(map(recast, [*arguments.roles(found.scratch), *map(Role, found.outputs)]))
        arguments.arrays.make_room(problem.bytes + problem.checking_bytes())
        checker = Checker(problem, arguments.arrays.device, 0, rules, roles)
        if problem.is_screened:
            rivals = sum(one is not found.reference for one in self.functions.values())
            checker.screen = BaselineScreen(arguments, checker, problem, rivals)
        return problem, checker

    def _time(
        self,
        arguments: Arguments,
        found: Findings,
        work: Work,
        started: float,
        budget: float | None,
        progress: Callable[[float], object],
    ) -> Outcomes:
        device = arguments.arrays.device
        now = device.host_clock.now
        problem, checker = self.checker(arguments, found, work)
        bound = BoundArguments(arguments, checker.operands)

        outcomes: dict[str, list[Outcome]] = {name: [why] for name, why in found.unfit.items()}
        fit = {name: one for name, one in self.functions.items() if name not in found.unfit}
        series = SERIES_SECONDS if device.is_host else SERIES_SECONDS_OFF_HOST
        if budget is not None:
            series = min(series, SERIES_SHARE * max(0.0, budget) / len(self.functions))
        common = Settings(
            self.options,
            series_seconds=series,
            warm_up_seconds=SECONDS_EACH if budget is None else series,
            has_rivals=True,
        )
        kernels = {name: bound.kernel(fit[name], self.settings.math.get(name)) for name in fit}
        names = {Candidate(kernel, checker, common): name for name, kernel in kernels.items()}

        @cache  # If they are timed again, they get as long as they did at first.
        def sampling_seconds(single_calls: bool) -> float:
            if budget is None:
                return len(fit) * (SECONDS_EACH_COLD if single_calls else SECONDS_EACH)
            # The passes and the audit are given as long again as the series.
            return started + budget - now() - 2 * series * len(fit)

        def in_turns(workloads: Sequence[Workload], share: float) -> list[Times | Exception]:
            def free_results() -> None:
                """A result that was kept would give its function addresses of its own."""
                for candidate in names:
                    candidate.workload.kernel.returned = None

            free_results()
            pools = Pools(device.host_clock, share_the_cores=device.is_host)
            for _ in range(2):  # If a device has to change its method midway, it starts over.
                with device.timers(workloads) as timers:
                    methods = [timer.method for timer in timers]
                    seconds = share * sampling_seconds(any(timer.single_calls for timer in timers))
                    limit = DEFAULT_LIMIT if budget is None else max(seconds, SHORTEST_LIMIT)
                    times = take_turns(timers, seconds, limit, pools, progress, free_results)
                if methods == [timer.method for timer in timers]:
                    break
            for workload in workloads if pools.endless else ():
                workload.warn(NEVER_RESTS)
            return times

        def take_samples(candidates: Sequence[Candidate]) -> list[Times | Exception]:
            has_backward = any(isinstance(one, BothPasses) for one in fit.values())
            share = 1 - BACKWARD_SHARE if has_backward else 1
            return in_turns([candidate.workload for candidate in candidates], share)

        def on_error(candidate: Candidate, error: Exception) -> None:
            outcomes[names[candidate]] = [outcome_of(error)]

        with self.limited_cpus() if device.is_host else nullcontext():
            passed = sequence.measure(list(names), take_samples, on_error)
            functions = {candidate: fit[names[candidate]] for candidate in passed}
            measured = with_figures(passed, functions, arguments, bound.values, in_turns, on_error)
        for candidate, rounds in measured.items():
            of_state = arguments.state.remarks(fit[names[candidate]])
            noted = map(problem.noted, rounds)
            outcomes[names[candidate]] = [
                replace(one, warnings=(*one.warnings, *of_state)) for one in noted
            ]
        return Outcomes(outcomes, problem.bytes)

    def _rivals_that_passed(
        self, reference: Function, outcomes: Mapping[str, Sequence[Outcome]]
    ) -> dict[str, Function]:
        return {
            name: function
            for name, function in self.functions.items()
            if function is not reference and any(isinstance(r, Measured) for r in outcomes[name])
        }

    def _with_a_second_call(
        self, arguments: Arguments, reference: Function, outcomes: Mapping[str, Sequence[Outcome]]
    ) -> dict[str, Sequence[Outcome]]:
        """Check the result of a second call, which shows the state that the first has left."""

        def twice(function: Function, /, *positional: Any, **keywords: Any) -> Any:
            wait(function(*positional, **keywords))
            return function(*positional, **keywords)

        wait, amended = arguments.arrays.wait, dict(outcomes)
        if not (passed := self._rivals_that_passed(reference, outcomes)):
            return amended
        doubled = {id(one): partial(twice, one) for one in self.everything_called}
        functions = {name: doubled[id(one)] for name, one in self.functions.items()}
        settings = replace(self.settings, reference=doubled.get(id(self.settings.reference)))
        run = replace(self, functions=functions, settings=settings)
        rivals = {name: functions[name] for name in passed}
        faults = run._faults(arguments, doubled[id(reference)], rivals)
        for name in rivals:
            amended[name] = _amended(outcomes[name], faults.get(name), SECOND_CALL)
        return amended

    def _with_other_constants(
        self, arguments: Arguments, reference: Function, outcomes: Mapping[str, Sequence[Outcome]]
    ) -> dict[str, Sequence[Outcome]]:
        """Check the rivals that have passed once more, with the constant parameters varied."""
        amended, constants = dict(outcomes), Constants(arguments, reference)
        for variation in constants.variations(self._rivals_that_passed(reference, outcomes)):
            faults, remarks = {}, constants.remarks(variation)
            when = f"with other values for {listed(variation.constants)}"
            if variation.constants:
                with constants.varied(variation):
                    faults = self._faults(arguments, reference, variation.rivals)
            for name in variation.rivals:
                amended[name] = _amended(outcomes[name], faults.get(name), when, remarks)
        return amended

    def _faults(
        self, usual: Arguments, reference: Function, rivals: Mapping[str, Function]
    ) -> dict[str, Unmeasured]:
        """Check one call of each rival on the weights as they are now."""
        functions = dict(rivals) if self.settings.reference else {"": reference, **rivals}
        with State([reference, *rivals.values()], usual.given, usual.arrays) as state:
            arguments = Arguments(usual.given, state, usual.arrays)
            try:
                found = inspect_functions(functions, arguments, self.settings)
            except ValueError as error:  # The reference has refused these weights.
                return dict.fromkeys(rivals, outcome_of(error))
            if "" in found.unfit:
                return dict.fromkeys(rivals, replace(found.unfit[""], status="failed"))
            _, checker = self.checker(arguments, found, Work(None, None))
            bound, faults = BoundArguments(arguments, checker.operands), dict(found.unfit)
            settings = Settings(self.options, has_rivals=True)
            for name in [name for name in rivals if name not in faults]:
                try:
                    kernel = bound.kernel(rivals[name], self.settings.math.get(name))
                    Candidate(kernel, checker, settings).check()
                except Exception as error:
                    faults[name] = outcome_of(error)
        return faults


def _amended(
    rounds: Sequence[Outcome], fault: Unmeasured | None, when: str, remarks: Sequence[str] = ()
) -> list[Outcome]:
    """Return a function's rounds after a further check, which may have found a fault."""
    if fault and fault.status == "wrong":
        return [replace(fault, reason=f"{when}, {fault.reason}")]
    added = [*remarks, *([f"not checked {when}: {fault.reason}"] if fault else [])]
    measured = (one for one in rounds if isinstance(one, Measured))
    return [replace(one, warnings=(*one.warnings, *added)) for one in measured]
