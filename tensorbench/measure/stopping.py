"""Says when a round has enough samples, and estimates how long that takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from tensorbench.api import Criterion, Options
from tensorbench.measure.criteria.sample_count import SampleCount

TYPICAL_SAMPLE = 0.002
"""The sampler calibrates a sample to about this many seconds."""

SHORTEST_SAMPLING = 0.02
"""`--budget` cuts no round below this, which is the ten samples that `--min-samples` asks for."""

PATIENCE = 1.5
"""The default `--max-time` is this many times `--min-time`. A noisy case gains little more."""


@dataclass(frozen=True)
class StoppingRule:
    """A stopping criterion, with the limits within which it decides."""

    new_criterion: Callable[[], Criterion]
    min_samples: int
    """The criterion is not asked before this many samples."""

    timeout: float
    """The round gives up after this many wall seconds, with a warning."""

    max_time: float = math.inf
    """The round is good enough after this many wall seconds, once it has `sure_samples`."""

    sure_samples: int = 1

    min_wall: float = 0.0
    """The criterion is not asked before this many wall seconds."""

    step: float = 0.0
    """The relative step to which samples are rounded for the criterion, and only for it."""

    may_settle: bool = False
    """Whether the round may end before the criterion is met, once its median is well known."""

    @classmethod
    def for_loops(cls, options: Options, criterion: type[Criterion]) -> Self:
        """Return the rule that one round's options describe."""
        max_time = options["max_time"]
        is_tuned = _is_tuned(options, criterion)
        insists = is_tuned or "min_samples" in options.given or _asks_for_time(options, criterion)
        may_settle = max_time is None and not insists
        if max_time is None:
            shortest = SHORTEST_SAMPLING / options["rounds"]
            max_time = math.inf if is_tuned else max(PATIENCE * options["min_time"], shortest)
        return cls(
            partial(criterion, options),
            options["min_samples"],
            options["timeout"],
            max_time,
            max(1, options["min_samples"]) if "min_samples" in options.given else 1,
            step=criterion.step,
            may_settle=may_settle,
        )

    @classmethod
    def for_single_calls(cls, options: Options, criterion: type[Criterion]) -> Self:
        """Return the rule for samples that take far longer than they measure, as a GPU's do.

        A 3 us kernel would need 170,000 of them to fill the default `--min-time`, so it is their
        wall time that counts, unless the user set that and another limit or parameter too.
        """
        rule = replace(cls.for_loops(options, criterion), step=0.0, may_settle=False)
        counts_time = any(option.name == "min_time" for option in criterion.parameters)
        has_own_limit = "max_time" in options.given or _is_tuned(options, criterion)
        if not counts_time or ("min_time" in options.given and has_own_limit):
            return rule
        timeless = partial(criterion, options.replacing(min_time=0.0))
        return replace(rule, new_criterion=timeless, min_wall=options["min_time"])


def _is_tuned(options: Options, criterion: type[Criterion]) -> bool:
    """Return whether the user asked for a precision, which may take any time up to the timeout."""
    choices = {"stopping_criterion", *(option.name for option in criterion.parameters)}
    return bool(options.given & choices - {"min_time"})


def _asks_for_time(options: Options, criterion: type[Criterion]) -> bool:
    """Return whether the user's `--min-time` is at least the default. Less must not take longer."""
    for option in criterion.parameters:
        if option.name == "min_time" and option.name in options.given:
            default = option.quick if options["quick"] else option.default
            return bool(options["min_time"] >= default / options["rounds"])
    return False


def sampling_seconds(options: Options, call: float = 0.0, share: float = 1.0) -> float:
    """Estimate how long a round samples a kernel whose call takes this long."""
    sample = max(call, TYPICAL_SAMPLE)
    if options["stopping_criterion"] == SampleCount.name:
        wanted = options["target_samples"] * sample
    else:
        wanted = PATIENCE * options["min_time"]
    wanted = share * min(wanted, options["max_time"] or math.inf)
    if "min_samples" in options.given:
        wanted = max(wanted, options["min_samples"] * sample)
    return float(max(call, min(wanted, options["timeout"]) / options["rounds"]))


def of_round(options: Options, round_index: int, share: float) -> Options:
    """Return a round's part of the options, with this share of each time except `--timeout`."""
    own = options.share(round_index)
    if share >= 1:
        return own
    times = [name for name in own.split - {"timeout"} if isinstance(own[name], float)]
    shares = {name: share * own[name] for name in times}
    return own.replacing(**shares | {"max_time": sampling_seconds(options, share=share)})


def least_share(options: Options) -> float:
    """Return the smallest share of its sample time with which a round still gives a time."""
    return SHORTEST_SAMPLING / max(SHORTEST_SAMPLING, sampling_seconds(options))
