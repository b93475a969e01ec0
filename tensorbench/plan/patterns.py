"""Selects cases by name, in our spelling or in Eigen's."""

import difflib
import re
from collections.abc import Iterator, Sequence

from tensorbench.errors import UsageError
from tensorbench.plan.axes import SIZE
from tensorbench.plan.case import Case

_LATER_EIGEN_NAMES = {"reduction": "rowReduction"}


class Patterns:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._compiled = [_compile(pattern) for pattern in patterns]

    def select(self, case: Case) -> bool:
        if not self._compiled:
            return True
        return any(pattern.search(name) for name in _spellings(case) for pattern in self._compiled)


def nearest(patterns: Sequence[str], names: Sequence[str]) -> str | None:
    """The name that a pattern without a match was most likely meant to find."""
    by_lower_case = {name.lower(): name for name in names}
    for pattern in patterns:
        word = re.sub(r"^bm_|_\d+t$|\W", "", pattern.lower().partition("/")[0])
        if matches := difflib.get_close_matches(word, by_lower_case, n=1):
            return by_lower_case[matches[0]]
    return None


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except (re.error, OverflowError) as error:
        raise UsageError(f"bad pattern {pattern!r}: {error}") from None


def _spellings(case: Case) -> Iterator[str]:
    size = f"/{case.point[SIZE]}" if SIZE in case.point else ""
    threads = f"_{case.target.threads}T" if case.target.threads else ""
    yield case.name
    yield f"BM_{case.benchmark}{threads}{size}"
    if later := _LATER_EIGEN_NAMES.get(case.benchmark):
        yield later + case.name.removeprefix(case.benchmark)
        yield f"BM_{later}{threads}{size}"
