"""The command's exit statuses."""

from collections.abc import Iterable

from tensorbench.results.record import Record

OK = 0
PROBLEM_FOUND = 1
"""A wrong or failed case, or no match."""

BAD_USAGE = 2
INTERRUPTED = 130


def of(records: Iterable[Record]) -> int:
    return PROBLEM_FOUND if any(record.faulty for record in records) else OK
