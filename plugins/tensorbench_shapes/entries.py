"""Every source of shapes is read into a list of entries, which this module defines."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, TypeVar

import tensorbench as tb

T = TypeVar("T")

MAX_ENTRIES = 100_000
"""This is the most problems that all sources together may have. The planner allows as many cases.
"""


class Entry(NamedTuple):
    """An entry is one problem of a source, under the name that its benchmark will have."""

    label: str
    problem: tb.Problem | tb.Unsupported
    """This is the problem, or the reason why a valid entry cannot run and is skipped."""

    enabled: bool = True
    """An entry that is not enabled runs only on request."""

    differences: tuple[str, ...] = ()
    """These say how the problem differs from its source, such as "without the bias"."""

    def make(self) -> tb.Problem:
        """Return the problem, or raise why it is skipped, as `tb.op_benchmark` expects."""
        if isinstance(self.problem, tb.Unsupported):
            raise self.problem
        return self.problem


def limited_list(problems: Iterable[T]) -> list[T]:
    """Return the problems as a list, or raise ValueError once there are too many."""
    first = list(islice(problems, MAX_ENTRIES + 1))
    if len(first) > MAX_ENTRIES:
        raise ValueError(f"there are more than {MAX_ENTRIES} problems, which is the limit")
    return first


def with_unique_labels(entries: Iterable[Entry]) -> list[Entry]:
    """Return the entries with labels that fit in a case's name, numbering repeats from `#2`."""
    by_label: dict[str, Entry] = {}
    repeats: dict[str, int] = {}
    for entry in limited_list(entries):
        label = plain = re.sub(r"[/:\s\x00-\x1f]", "_", entry.label)
        while label in by_label:
            repeats[plain] = repeats.get(plain, 1) + 1
            label = f"{plain}#{repeats[plain]}"
        by_label[label] = entry._replace(label=label)
    return list(by_label.values())


def format_shape(numbers: Iterable[object]) -> str:
    """Return numbers as a label spells them, such as `8x128x64`."""
    return "x".join(map(str, numbers))
