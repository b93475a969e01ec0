"""This script measures how long a run takes from an empty compile cache.

    python docs/methods/run_length.py [PYTHON...] [-- ARG...]

Each Python runs `tensorbench ARG...` on a terminal, in turn. The defaults are this Python and
'contraction.*'. A case's spread is the slowest of its first three rounds over the fastest.
"""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median, quantiles
from tempfile import TemporaryDirectory
from time import monotonic

ABOVE_THE_FIRST_ROW = b"ns/op"


def run(python, arguments, folder):
    """Return the seconds until the first row, the seconds until the end, and the cases."""
    results = Path(folder, "results.json")
    command = [python, "-P", "-m", "tensorbench", *arguments, "-o", results]
    terminal = {"TERM": "xterm", "COLUMNS": "120", "LINES": "40"}
    environment = {**os.environ, **terminal, "NUMBA_CACHE_DIR": folder}
    ours, theirs = pty.openpty()
    start, first_row, shown = monotonic(), None, b""
    process = subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    with suppress(OSError):  # On Linux, the end of a terminal's output.
        while chunk := os.read(ours, 2**16):
            shown = shown[-2000:] + chunk
            if first_row is None and ABOVE_THE_FIRST_ROW in shown:
                first_row = monotonic() - start
    os.close(ours)
    if process.wait() or first_row is None:
        sys.exit(f"{shown.decode(errors='replace')}\n{python} ended with {process.returncode}")
    total = monotonic() - start
    return first_row, total, json.loads(results.read_text())["tensorbench"]["cases"]


def report(first_row, total, cases):
    times = [[one["median_ns"] for one in case["rounds"]] for case in cases if case["rounds"]]
    print(f"  first row after {first_row:.1f} s, end after {total:.1f} s")
    print(f"  {len(times)} of {len(cases)} cases timed, {fmean(map(len, times)):.1f} rounds each")
    spreads = [max(own[:3]) / min(own[:3]) - 1 for own in times if len(own) >= 3]
    if len(spreads) > 1:
        nine_in_ten = quantiles(spreads, n=10, method="inclusive")[-1]
        print(f"  spread of rounds: median {median(spreads):.1%}, 9 in 10 under {nine_in_ten:.1%}")


if __name__ == "__main__":
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    for python in words[:split] or [sys.executable]:
        print(python, flush=True)
        with TemporaryDirectory() as scratch:
            report(*run(python, words[split + 1 :] or ["contraction.*"], scratch))
