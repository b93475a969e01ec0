"""What one round of one case may spend."""

import math
from collections.abc import Callable
from dataclasses import dataclass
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
