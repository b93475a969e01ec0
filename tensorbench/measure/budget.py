"""What one round of one case may spend."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from tensorbench.measure.criteria import StdRel
from tensorbench.options import Options

_CRITERION_OPTIONS = {"min_time", "max_noise"}


@dataclass(frozen=True)
class Budget:
    new_criterion: Callable[[], StdRel]
    min_samples: int
    """The criterion is not asked before this many."""

    timeout: float
    """Wall seconds after which the round gives up, with a warning."""

    max_time: float = math.inf
    """Wall seconds after which the round is good enough, once it has `sure_samples`."""

    sure_samples: int = 1

    min_wall: float = 0.0
    """Wall seconds before which the criterion is not asked."""

    @classmethod
    def of(cls, options: Options) -> Self:
        """The budget that one round's options describe."""
        max_time = options["max_time"]
        if max_time is None:
            max_time = math.inf if options.given & _CRITERION_OPTIONS else 2 * options["min_time"]
        return cls(
            partial(StdRel, options["min_time"], options["max_noise"] / 100),
            options["min_samples"],
            options["timeout"],
            max_time,
            max(1, options["min_samples"]) if "min_samples" in options.given else 1,
        )

    @classmethod
    def of_single_calls(cls, options: Options) -> Self:
        """For samples that take far longer than they measure, such as a GPU's cold ones.

        A 3 us kernel would need 170,000 of them to fill the default `--min-time`, so unless the
        user set that, it is their wall time that counts.
        """
        budget = cls.of(options)
        if "min_time" in options.given:
            return budget
        timeless = cls.of(options.replacing(min_time=0.0))
        return replace(budget, new_criterion=timeless.new_criterion, min_wall=options["min_time"])
