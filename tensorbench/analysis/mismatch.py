"""Finds why cases that look alike have different names in two runs."""

import re
from collections.abc import Sequence
from itertools import combinations

from tensorbench.analysis.pairs import Pair
from tensorbench.results.key import Key

_FOLDERS_OF_A_TEST = re.compile(r"([^:]*/(?=[^:/]*::))?(.*)", re.DOTALL)


def explanation(pairs: Sequence[Pair]) -> str | None:
    """Say how the closest two of the unmatched cases differ, or return None if a side has none."""
    old = [(_parts(p.old.key), p.name) for p in pairs if p.old and not p.new]
    new = [(_parts(p.new.key), p.name) for p in pairs if p.new and not p.old]
    if not (old and new):
        return None
    every = list(old[0][0])
    fewest_first = (some for count in range(len(every)) for some in combinations(every, count + 1))
    for differing in fewest_first:
        shared = [part for part in every if part not in differing]
        befores = {tuple(map(parts.get, shared)): name for parts, name in reversed(old)}
        for parts, name in new:
            if before := befores.get(tuple(map(parts.get, shared))):
                how = " and in ".join(differing)
                return f"The names differ in {how}: OLD has {before}, and NEW has {name}."
    raise AssertionError("any two names are alike without all of their parts")


def _parts(key: Key) -> dict[str, object]:
    """Return the parts of a name. Those that change by accident come first."""
    _, folders, benchmark, _ = _FOLDERS_OF_A_TEST.split(key.numbered_benchmark, maxsplit=1)
    return {
        "the threads (by default, as many as there are CPUs)": key.place.threads,
        "the test's folder (as seen from pytest's root folder)": folders,
        "the device": (key.place.kind, key.place.device),
        "the backend or function": key.backend,
        "the size or another axis": (key.point, key.variant),
        "the benchmark or test": benchmark,
    }
