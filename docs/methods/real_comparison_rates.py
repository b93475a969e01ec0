"""This script measures how often `compare` errs on this machine.

    python docs/methods/real_comparison_rates.py [RUNS [FOLDER]]

It makes default runs of the same 12 cases, and compares them with each other. Ten take about
6 minutes. FOLDER keeps them, and those that it already holds are not measured again.
"""

import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise, permutations
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import tensorbench as tb
from tensorbench.analysis.verdicts import DEFAULT_THRESHOLD, between_runs

PATTERN = "^(memcpy|shuffling)/"
SELECTION = {"axes": {"N": [10, 80, 640]}, "backend": ["numba", "numpy"], "threads": [1]}


def measure(count, folder):
    for number in range(1, count + 1):
        path = Path(folder, f"run-{number}.json")
        run = tb.run(PATTERN, **SELECTION, output=path, resume=True, quiet=True)
        run.raise_for_status()
        rounds = fmean(len(case.rounds) for case in run.cases)
        print(f"run {number} of {count}: {len(run.cases)} cases, {rounds:.1f} rounds each")
        yield run


def compare(old, new):
    return between_runs(old, new, DEFAULT_THRESHOLD)


def doubled(run, index):
    """Return the run as it would be if every sample of one case had taken twice as long."""

    def slowed(one):
        times = {name: 2 * ns for name, ns in vars(one).items() if name.endswith("_ns") and ns}
        return replace(one, **times)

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
    count = int(sys.argv[1]) if sys.argv[1:] else 10
    if count < 2:
        sys.exit("it takes two runs to compare")
    with TemporaryDirectory() as scratch:
        report(list(measure(count, sys.argv[2] if sys.argv[2:] else scratch)))
