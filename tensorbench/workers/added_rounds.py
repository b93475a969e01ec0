"""Further, short rounds for a case that other work may have disturbed."""

from dataclasses import replace

from tensorbench.analysis.inference import wants_another_round
from tensorbench.api import Options
from tensorbench.results.record import Record

FIXING_THE_ROUNDS = frozenset({"rounds", "quick", "max_time", "timeout", "stopping_criterion"})
"""With any of these, a case takes no more than the user said."""

LONGEST_CALL_NS, MAX_ADDED_SECONDS = 1e8, 15.0
"""Rounds are added only where they are cheap: to a case of short calls, for this long in all."""

ADDED_SHARE = 0.2
"""Of a round's sample time. What an added one is wanted for is its best sample."""


def extended(record: Record, options: Options, seconds: float) -> Record:
    """With one more round planned, if its last one, which took `seconds`, left it in doubt."""
    if record.unfinished or not record.ns_per_op or not _may_add(options, record.ns_per_op):
        return record
    added = record.rounds_added + 1
    if added * seconds >= MAX_ADDED_SECONDS or not wants_another_round(record.rounds):
        return record
    return replace(record, rounds_planned=record.rounds_planned + 1, rounds_added=added)


def may_be_extended(record: Record, options: Options, call_ns: float) -> bool:
    """For an estimate: by what is known of an unfinished case."""
    return _may_add(options, call_ns) and (not record.rounds or wants_another_round(record.rounds))


def _may_add(options: Options, call_ns: float) -> bool:
    return call_ns < LONGEST_CALL_NS and not options.given & FIXING_THE_ROUNDS
