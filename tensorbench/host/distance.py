"""Measures how far apart cores are. A guest cannot see where its host has put them."""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tensorbench.host.resources import CAN_PIN

MOST_TRIPS = 8
"""Round trips go to at most this many other CPUs, since each takes a few milliseconds."""


def round_trip_ns(cpus: Sequence[int]) -> float | None:
    """Return the time from the first of these CPUs to the furthest, and back.

    Return None if there is only one, or if they cannot be chosen or are too busy.
    """
    first, *others = cpus
    if not (others and CAN_PIN):
        return None
    meter = _meter(first, *others[:: 1 + (len(others) - 1) // MOST_TRIPS])
    assert meter.stdin, "it is a pipe"
    assert meter.stdout, "so is this"
    try:
        meter.stdin.write(b"\n")
        return float(meter.stdout.readline())
    except (BrokenPipeError, ValueError):  # It has lost patience, and ended.
        meter.communicate()
        _meter.cache_clear()
        return None


@cache
def _meter(*cpus: int) -> subprocess.Popen[bytes]:
    """Start the process that measures. It stays, since starting takes longer than measuring."""
    script = Path(__file__).with_name("round_trip.py")
    command = [sys.executable, "-I", "-S", str(script), *map(str, cpus)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
