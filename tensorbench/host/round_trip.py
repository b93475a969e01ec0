"""Prints the nanoseconds that a byte takes from the first of some CPUs to the furthest, and back.

It measures once for each line of its input. It is a script, because two threads of one Python
cannot run at once, and a worker is not safe to fork. `distance.round_trip_ns` runs it.
"""

import mmap
import os
import signal
import sys
import time

TRIPS = 100
"""This many trips are timed together, so that reading the clock adds under 1%."""

BATCHES = 10
"""The fastest of this many batches counts. Other work interrupts only a few of them."""

PATIENCE = 1
"""Both sides end after this many seconds, as they must if other work keeps them from meeting."""

REPLY = 128
"""The reply's offset puts it on another cache line than the question, even where those are long."""


def _round_trip_ns(here: int, there: int) -> float:
    shared = mmap.mmap(-1, mmap.PAGESIZE)
    numbers = [1 + trip % 2 for trip in range(TRIPS)]
    os.sched_setaffinity(0, [there])
    if not (child := os.fork()):
        signal.alarm(PATIENCE)
        for number in numbers * BATCHES:
            while shared[0] != number:
                pass
            shared[REPLY] = number
        os._exit(0)
    os.sched_setaffinity(0, [here])
    batches = []
    for _ in range(BATCHES):
        started = time.perf_counter_ns()
        for number in numbers:
            shared[0] = number
            while shared[REPLY] != number:
                pass
        batches.append(time.perf_counter_ns() - started)
    os.waitpid(child, 0)
    return min(batches) / TRIPS


if __name__ == "__main__":
    first, *others = map(int, sys.argv[1:])
    for _ in sys.stdin:
        signal.alarm(PATIENCE)
        print(max(_round_trip_ns(first, other) for other in others), flush=True)
        signal.alarm(0)
