"""This script measures how often `compare` errs on this machine.

    python docs/methods/real_comparison_rates.py [--threaded] [RUNS [FOLDER]]

It makes default runs of the same 12 cases, and compares them with each other. Ten take about
6 minutes. FOLDER keeps them, and those that it already holds are not measured again.

With --threaded, half of the cases have two threads, and the runs are shorter. Those cases depend on
where a host puts its virtual cores, so each run also prints the round trips that it measured.
"""

import argparse
from collections import Counter
from dataclasses import replace
from itertools import pairwise, permutations
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

import tensorbench as tb
from tensorbench.analysis.verdicts import DEFAULT_THRESHOLD, between_runs

ONE_THREAD = {
    "benchmarks": ["memcpy", "shuffling"],
    "axes": {"N": [10, 80, 640]},
    "backend": ["numba", "numpy"],
    "threads": [1],
}
THREADED = {
    "benchmarks": ["memcpy", "shuffling", "reduction"],
    "axes": {"N": [80, 640]},
    "backend": ["numba"],
    "threads": [1, 2],
    "min_time": 0.1,
}


def measure(selection, count, folder):
    for number in range(1, count + 1):
        path = Path(folder, f"run-{number}.json")
        run = tb.run(**selection, output=path, resume=True, quiet=True)
        run.raise_for_status()
        rounds = fmean(len(case.rounds) for case in run.cases)
        print(f"run {number} of {count}: {len(run.cases)} cases, {rounds:.1f} rounds each")
        if trips := [one.round_trip_ns for c in run.cases for one in c.rounds if one.round_trip_ns]:
            low, middle, high = min(trips), median(trips), max(trips)
            print(f"  round trips of {low:.0f} to {high:.0f} ns, typically {middle:.0f}")
        yield run


def compare(old, new):
    return between_runs(old, new, DEFAULT_THRESHOLD)


def doubled(run, index):
    """Return the run as it would be if every sample of one case had taken twice as long."""

    def slowed(one):
        times = {name: 2 * ns for name, ns in vars(one).items() if name.endswith("_ns") and ns}
        host = {"round_trip_ns": one.round_trip_ns, "shared_cache_ns": one.shared_cache_ns}
        return replace(one, **times | host)

    cases = list(run.cases)
    cases[index] = replace(cases[index], rounds=list(map(slowed, cases[index].rounds)))
    return replace(run, cases=cases)


def share(count, total):
    return f"{count} of {total} ({count / total:.1%})"


def report(runs):
    ordered = list(permutations(runs, 2))
    for title, pairs in (("ordered", ordered), ("consecutive", list(pairwise(runs)))):
        alarms = [compare(old, new).failures for old, new in pairs]
        print(f"False alarms in {title} pairs: {share(sum(map(bool, alarms)), len(pairs))}")
        for name, count in Counter(f.pair.name for found in alarms for f in found).items():
            print(f"  {name}: {count}")
    verdicts = Counter(
        (case.name, compare(old, doubled(new, index)).findings[index].verdict)
        for old, new in ordered
        for index, case in enumerate(new.cases)
    )
    found = sum(count for (_, verdict), count in verdicts.items() if verdict == "slower")
    print(f"2x in each case in turn, found in ordered pairs: {share(found, verdicts.total())}")
    for (name, verdict), count in verdicts.items():
        if verdict != "slower":
            print(f"  {name}: {verdict} in {count}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--threaded", action="store_true")
    parser.add_argument("runs", type=int, nargs="?", default=10)
    parser.add_argument("folder", nargs="?")
    given = parser.parse_args()
    if given.runs < 2:
        parser.error("it takes two runs to compare")
    selection = THREADED if given.threaded else ONE_THREAD
    with TemporaryDirectory() as scratch:
        report(list(measure(selection, given.runs, given.folder or scratch)))
