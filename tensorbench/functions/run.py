"""Sends a user's own functions through the sequence, in this process and in turns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from tensorbench.api import Options
from tensorbench.functions.arguments import Arguments, BoundArguments, Function
from tensorbench.functions.inspection import CheckSettings, inspect_functions
from tensorbench.functions.problem import Work, problem_of
from tensorbench.measure import sequence
from tensorbench.measure.candidate import Candidate, Settings
from tensorbench.measure.failures import outcome_of
from tensorbench.measure.turns import take_turns
from tensorbench.measure.workload import Times
from tensorbench.results.outcomes import Outcome
from tensorbench.verify.checker import Checker
from tensorbench.verify.operands import Role
from tensorbench.verify.rules import Rules

# These are judgements, made so that two fast functions get their answer in about a second.

SECONDS_EACH = 0.3
"""Each function is sampled for this long by default."""

SECONDS_EACH_COLD = 0.05
"""A device that takes single cold samples is quiet, and needs only this long."""

SHORTEST_LIMIT = 0.25
"""The first few turns get this long under any budget, since a single sample may be stalled."""

DEFAULT_LIMIT = 10.0
"""Without a budget, slow functions get this long for their first few turns."""

SERIES_SECONDS = 0.04
"""Each function's series of checked calls gets at most this long."""

SERIES_SHARE = 1 / 8
"""All the series together get at most this share of a budget."""

ADVICE = "rtol= and atol= replace the bound, and check= the comparison"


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

    @property
    def everything_called(self) -> list[Function]:
        """The functions, and then any reference."""
        reference = self.settings.reference
        return [*self.functions.values(), *([] if reference is None else [reference])]

    def measure(
        self,
        arguments: Arguments,
        work: Work,
        budget: float | None,
        progress: Callable[[float], object],
    ) -> Outcomes:
        """Check and time the functions on these arguments, within `budget` seconds if it is set."""
        device, settings = arguments.arrays.device, self.settings
        now = device.host_clock.now
        started = now()
        found = inspect_functions(self.functions, arguments, settings)
        problem = problem_of(arguments, found, settings, work)
        rules = Rules(problem, (), settings.rtol, settings.atol, advice=ADVICE)
        roles = [*arguments.roles(found.scratch), *map(Role, found.outputs)]
        checker = Checker(problem, device, 0, rules, roles)
        bound = BoundArguments(arguments, checker.operands)

        outcomes: dict[str, list[Outcome]] = {name: [why] for name, why in found.unfit.items()}
        fit = {name: one for name, one in self.functions.items() if name not in found.unfit}
        series = SERIES_SECONDS
        if budget is not None:
            series = min(series, SERIES_SHARE * max(0.0, budget) / len(self.functions))
        common = Settings(
            self.options,
            series_seconds=series,
            warm_up_seconds=SECONDS_EACH if budget is None else series,
            has_rivals=True,
        )
        names = {Candidate(bound.kernel(one), checker, common): name for name, one in fit.items()}

        @cache  # If they are timed again, they get as long as they did at first.
        def sampling_seconds(single_calls: bool) -> float:
            if budget is None:
                return len(fit) * (SECONDS_EACH_COLD if single_calls else SECONDS_EACH)
            # The passes and the audit are given as long again as the series.
            return started + budget - now() - 2 * series * len(fit)

        def take_samples(candidates: Sequence[Candidate]) -> list[Times | Exception]:
            for _ in range(2):  # If a device has to change its method midway, it starts over.
                with device.timers([candidate.workload for candidate in candidates]) as timers:
                    methods = [timer.method for timer in timers]
                    seconds = sampling_seconds(any(timer.single_calls for timer in timers))
                    limit = DEFAULT_LIMIT if budget is None else max(seconds, SHORTEST_LIMIT)
                    times = take_turns(timers, seconds, limit, now, progress)
                if methods == [timer.method for timer in timers]:
                    break
            return times

        def on_error(candidate: Candidate, error: Exception) -> None:
            outcomes[names[candidate]] = [outcome_of(error)]

        for candidate, rounds in sequence.measure(list(names), take_samples, on_error).items():
            of_state = arguments.state.remarks(fit[names[candidate]])
            remarks = (*rounds[0].warnings, *problem.remarks(), *of_state)
            outcomes[names[candidate]] = [replace(one, warnings=remarks) for one in rounds]
        return Outcomes(outcomes, problem.bytes)
