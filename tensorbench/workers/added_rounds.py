"""Adds short rounds to a case that other work on the machine may have disturbed."""

from dataclasses import replace

from tensorbench.analysis.inference import wants_another_round
from tensorbench.api import Options
from tensorbench.results.record import Record

FIXING_THE_ROUNDS = frozenset({"rounds", "quick", "max_time", "timeout", "stopping_criterion"})
"""With any of these options, a case takes no more time than the user asked for."""

LONGEST_CALL_NS = 1e8
"""A slower case gets no added round, because its few samples would each cost much."""

MAX_ADDED_SECONDS = 15.0
"""A case's added rounds may take this long in all, which is the default of `--timeout`."""

ADDED_SHARE = 0.2
"""An added round gets this share of the sampling time, since only its best sample is needed."""


def extended(record: Record, options: Options, seconds: float) -> Record:
    """Plan one more round if the rounds so far disagree. The last one took `seconds`."""
    if record.unfinished or not record.ns_per_op or not _may_add(options, record.ns_per_op):
        return record
    added = record.rounds_added + 1
    if added * seconds >= MAX_ADDED_SECONDS or not wants_another_round(record.rounds):
        return record
    return replace(record, rounds_planned=record.rounds_planned + 1, rounds_added=added)


def may_be_extended(record: Record, options: Options, call_ns: float) -> bool:
    """Guess, for an estimate, whether an unfinished case will get an added round."""
    return _may_add(options, call_ns) and (not record.rounds or wants_another_round(record.rounds))


def _may_add(options: Options, call_ns: float) -> bool:
    return call_ns < LONGEST_CALL_NS and not options.given & FIXING_THE_ROUNDS
