"""Starts the command as a process."""

import gc
import os
import signal
import sys

OBJECTS_PER_COLLECTION = 100_000
"""The command makes few cycles and times no kernel itself. At Python's default of 700 or 2000, a
report on many cases spends a third of its time on searching them for garbage."""


def start() -> int:
    """Run the command, with a quiet answer to Ctrl-C even while its modules are imported."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    heeded = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if heeded:
        # There is nothing to save yet, and an import can turn an exception into any other.
        signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
    from tensorbench.cli import main, streams

    streams.prepare()
    if heeded:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    status = main.main()
    streams.drop_unwritten()
    return status


if __name__ == "__main__":
    sys.exit(start())
