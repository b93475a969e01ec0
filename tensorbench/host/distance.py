"""Measures how far apart cores are. A guest cannot see where its host has put them."""

import subprocess
import sys
from collections.abc import Sequence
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
    chosen = first, *others[:: 1 + (len(others) - 1) // MOST_TRIPS]
    script = Path(__file__).with_name("round_trip.py")
    command = [sys.executable, "-I", "-S", str(script), *map(str, chosen)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    return None if done.returncode else float(done.stdout)
