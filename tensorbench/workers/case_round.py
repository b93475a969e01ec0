"""Defines the scheduler's request for one round of one case, and a worker's answer to it."""

from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

from tensorbench.api import Options, Problem
from tensorbench.measure.stopping import least_share, of_round
from tensorbench.plan.case import Case
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.sources import Loaded
from tensorbench.results.key import Place
from tensorbench.results.outcomes import Outcome

SETTING_UP = "setting up"

Target: TypeAlias = tuple[str | None, Place]
"""A backend and a place. Each such pair has a worker of its own in each round."""


class CaseRound(NamedTuple):
    """A request to check one case and time it for one round."""

    case: Case
    round_index: int

    earlier_ns: float | None = None
    """The time of a call in its earlier rounds."""

    only_check: bool = False
    restore_outputs: bool = False
    """Whether an earlier round found that each call needs its outputs restored."""

    dump: Path | None = None
    """The file in which to save the arrays if the kernel is wrong."""

    share: float = 1.0
    """The share of a round's usual sampling time that this one gets."""

    only_set_up: bool = False
    """Whether it only runs the set-up, to fill the backend's compile cache."""

    def with_share(self, share: float) -> Self:
        """Return it with this share of the sampling time, or the least that still gives a time."""
        return self._replace(share=max(share, least_share(self.case.options)))

    @property
    def target(self) -> Target:
        return self.case.key.backend, self.case.key.place

    @property
    def options(self) -> Options:
        """The case's options, with this round's share of those that the rounds split."""
        return of_round(self.case.options, self.round_index, self.share)


class Done(NamedTuple):
    """A worker's answer to a `CaseRound`."""

    outcome: Outcome
    reusable: bool
    """Whether the worker is still fit to take another case."""

    dumped: bool = False
    compiled: bool = False
    """Whether its set-up had to compile, and its backend lets other processes do that ahead."""

    loaded: Loaded | None = None
    """The sources that the worker has loaded since its last answer."""


def problem_of(case: Case, catalog: Catalog) -> Problem:
    """Return the problem that the case carries, or else make it from its benchmark."""
    return case.problem or catalog.benchmarks[case.key.benchmark].problem(case.point)
