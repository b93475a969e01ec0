"""The head of the page: what ran, and on what."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from tensorbench.report import header
from tensorbench.report.page.rows import are_shards, counted, grouped
from tensorbench.results.machines import labels
from tensorbench.results.record import Results


@dataclass(frozen=True)
class Card:
    """Machines that are described in the same words."""

    labels: Sequence[str]
    facts: Sequence[str]
    warnings: Sequence[str]


@dataclass(frozen=True)
class Overview:
    cases: str
    statuses: Mapping[str, int]
    command: str
    started: str
    cards: Sequence[Card]
    sharded: bool

    @classmethod
    def of(cls, results: Results) -> Self:
        return cls(
            counted(len(results.cases), "case"),
            Counter(record.status for record in results.cases),
            shlex.join(["tensorbench", *results.settings["arguments"]]),
            results.settings["started"],
            _cards(results),
            are_shards(results),
        )


def _cards(results: Results) -> list[Card]:
    descriptions = {
        label: (header.render(machine), tuple(machine["warnings"]))
        for label, machine in zip(labels(results.machines), results.machines, strict=True)
    }
    return [
        Card(alike, [line.removeprefix("- ") for line in facts.splitlines()], warnings)
        for (facts, warnings), alike in grouped(descriptions, descriptions.__getitem__).items()
    ]
