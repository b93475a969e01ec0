"""Starts the command as a process."""

import os
import signal
import sys


def start() -> int:
    """Run the command, with a quiet answer to Ctrl-C even while its modules are imported."""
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
