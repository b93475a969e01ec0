"""Selects cases by name, in our spelling or in Eigen's."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tensorbench.api import SIZE, UsageError
from tensorbench.plan.case import Case

_LATER_EIGEN_NAMES = {"reduction": ["rowReduction"]}
"""The other names that later versions of Eigen give to its benchmarks."""

_WORD_START = re.compile(r"^|(?=_)|(?<=_)")

_LEADING_LETTERS = re.compile(r"\^?((?:[A-Za-z](?![?*{]))*)")
"""Matches the letters at the start of a pattern, up to the first one that is optional."""


class Patterns:
    """The patterns, any of which selects a case, and Google Benchmark's filter on top of them."""

    def __init__(self, patterns: Sequence[str], name_filter: str | None = None) -> None:
        self._patterns = [_compile(pattern, re.IGNORECASE) for pattern in patterns]
        self._filter: list[re.Pattern[str]] = []
        self._negated = bool(name_filter and name_filter.startswith("-"))
        if name_filter is not None:
            self._filter = [_compile("" if name_filter == "all" else name_filter.removeprefix("-"))]
        self._asking = self._patterns or ([] if self._negated else self._filter)
        """The patterns that ask for cases, and do not only narrow what others ask for."""
        self._unanswered = self._asking

    def select(self, case: Case) -> bool:
        """Return whether the case's name passes the patterns and the filter."""
        return _found(self._patterns, case) and _found(self._filter, case) != self._negated

    def unused(self, cases: Sequence[Case]) -> list[str]:
        """Return the patterns that find none of these cases."""
        return [pattern.pattern for pattern in _finding_none(self._patterns, cases)]

    def note_default_cases(self, cases: Sequence[Case]) -> None:
        """Remember which patterns have found cases that run by default, for `ask_for`."""
        self._unanswered = _finding_none(self._unanswered, cases)

    def ask_for(self, case: Case) -> bool:
        """Return whether a case that runs only when selected is meant, and not found by accident.

        A pattern must find no default case, or match from the start of a word of the benchmark's
        name. So `contraction.*` leaves out `batchedContraction`, and `/1024/` every other suite.
        """
        return any(_found([pattern], case) for pattern in self._unanswered) or any(
            pattern.match(name, word.start())
            for name in _spellings(case)
            for word in _WORD_START.finditer(name.partition("/")[0])
            for pattern in self._asking
        )

    def may_select(self, benchmark: str, parts: Iterable[str]) -> bool:
        """Return False if no name can match that is made of this benchmark, parts and numbers.

        This spares `memcpy -a 'N=[1:30000]'` from making the problems of every other benchmark.
        """
        aliases = _LATER_EIGEN_NAMES.get(benchmark, ())
        text = " ".join([benchmark, *aliases, *parts, "threads device BM T"]).lower()
        return all(
            any(word in text for pattern in patterns for word in _leading_words(pattern.pattern))
            for patterns in (self._patterns, [] if self._negated else self._filter)
            if patterns
        )


def hint(wanted: str, names: Sequence[str], otherwise: str = "") -> str:
    """Return the end of a message that suggests the nearest name, if one is near."""
    suggestion = nearest([wanted], names)
    return f"; did you mean {suggestion!r}?" if suggestion else otherwise


def nearest(patterns: Sequence[str], names: Sequence[str]) -> str | None:
    """Return the name that a pattern without a match was most likely meant to find."""
    by_lower_case = {name.lower(): name for name in names}
    for pattern in patterns:
        word = re.sub(r"^bm_|_\d+t$|\W", "", pattern.lower().partition("/")[0])
        if matches := difflib.get_close_matches(word, by_lower_case, n=1):
            return by_lower_case[matches[0]]
    return None


def _leading_words(pattern: str) -> list[str]:
    """Return words of which every match holds at least one. An empty word rules nothing out."""
    if "|" in pattern and re.search(r"[(\[\\]", pattern):
        return [""]  # A bar inside a group or a class, or after a backslash, splits no branches.
    return [_LEADING_LETTERS.findall(branch)[0].lower() for branch in pattern.split("|")]


def _finding_none(
    patterns: Sequence[re.Pattern[str]], cases: Sequence[Case]
) -> list[re.Pattern[str]]:
    return [pattern for pattern in patterns if not any(_found([pattern], case) for case in cases)]


def _found(patterns: Sequence[re.Pattern[str]], case: Case) -> bool:
    return not patterns or any(p.search(name) for name in _spellings(case) for p in patterns)


def _compile(pattern: str, flags: re.RegexFlag = re.NOFLAG) -> re.Pattern[str]:
    try:
        return re.compile(pattern, flags)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"bad pattern {pattern!r}: {error}") from None


def _spellings(case: Case) -> Iterator[str]:
    """Yield the case's name, and its names in Eigen's suite with and without threads."""
    key = case.key
    size = f"/{case.point[SIZE]}" if SIZE in case.point and not key.keyword_n else ""
    threads = f"_{key.place.threads}T" if key.place.threads else ""
    aliases = [replace(key, benchmark=name) for name in _LATER_EIGEN_NAMES.get(key.benchmark, ())]
    for named in (key, *aliases):
        yield named.name
        yield f"BM_{named.benchmark}{threads}{size}"
        yield f"BM_{named.benchmark}{size}"
