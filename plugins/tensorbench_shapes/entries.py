"""What every source of problems gives, and how it reports bad input."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, TypeVar

import tensorbench as tb

T = TypeVar("T")

MAX_ENTRIES = 100_000


class Entry(NamedTuple):
    label: str
    problem: tb.Problem | tb.Unsupported
    """Or why the entry, though valid, is skipped."""

    enabled: bool = True
    differences: tuple[str, ...] = ()

    def make(self) -> tb.Problem:
        """The problem, in the form that `tb.op_benchmark` takes."""
        if isinstance(self.problem, tb.Unsupported):
            raise self.problem
        return self.problem


def limited_list(problems: Iterable[T]) -> list[T]:
    first = list(islice(problems, MAX_ENTRIES + 1))
    if len(first) > MAX_ENTRIES:
        raise ValueError(f"there are more than {MAX_ENTRIES} problems, which is the limit")
    return first


def with_unique_labels(entries: Iterable[Entry]) -> list[Entry]:
    """The entries, with labels fit for a case's name. A repeated one gets `#2`, `#3` and so on."""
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
