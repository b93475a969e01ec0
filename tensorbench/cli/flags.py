"""The core's options, declared as any plugin's are."""

from pathlib import Path

from tensorbench.hookspecs import hookimpl
from tensorbench.options import Option, count, counts, indices, non_negative, positive, words

SELECTING = "selecting cases"
MEASURING = "measuring"
OUTPUT = "output"


@hookimpl
def tensorbench_options() -> list[Option]:
    return [
        Option(
            "--backend", "backends to run (default: every available one but baselines and peers)",
            words, metavar="A,B", group=SELECTING,
        ),
        Option(
            "--threads", "thread counts (default: 1; 4, 8, 12 and 16 where they fit; all cores)",
            counts, metavar="1,4", group=SELECTING,
        ),
        Option(
            "--devices", "GPUs to use: 0, 0,1 or all (default: all)",
            indices, metavar="LIST", aliases=("-d", "--device"), group=SELECTING,
        ),
        Option("--quick", "one round, short budgets, the same checks", group=MEASURING),
        Option("--rounds", "fresh processes per case", count, 3, "R", group=MEASURING, quick=1),
        Option(
            "--min-time", "timed seconds before a case may stop",
            non_negative, 0.5, "S", group=MEASURING, split=True, quick=0.05,
        ),
        Option(
            "--max-noise", "relative standard deviation at which a case stops",
            non_negative, 0.5, "PERCENT", group=MEASURING,
        ),
        Option(
            "--min-samples", "samples before a case may stop",
            count, 10, "COUNT", group=MEASURING, split=True, quick=5,
        ),
        Option(
            "--max-time", "wall seconds after which a noisy case is good enough (default: twice "
            "--min-time, but no limit once you set the stopping criterion's options)",
            positive, metavar="S", group=MEASURING, split=True,
        ),
        Option(
            "--timeout", "wall seconds after which a case stops, with a warning",
            positive, 15.0, "S", group=MEASURING, split=True, quick=5.0,
        ),
        Option(
            "--kill-after", "kill and fail a case that makes no progress for this long",
            positive, 120.0, "S", group=MEASURING,
        ),
        Option("--parallel-devices", "measure all GPUs at once, not in turn", group=MEASURING),
        Option(
            "--profile", "run each case once, untimed, between the profiler's start and stop",
            group=MEASURING,
        ),
        Option(
            "--output", "write the results file, and keep it current during the run",
            Path, metavar="FILE", aliases=("-o",), group=OUTPUT,
        ),
        Option("--list", "show the backends and benchmarks", aliases=("-l",), group=OUTPUT),
        Option("--list-cases", "print the name of each selected case", group=OUTPUT),
    ]  # fmt: skip
