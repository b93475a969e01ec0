"""This script compares the speed and the verdicts of `tb.timeit` with those of `timeit`.

    python docs/methods/timeit_rates.py [TRIES]

A function of about 100 µs is timed against itself, and then against one that does 10% more work.
The standard library's `timeit` gives no verdict, so it is taken to name a winner if the minima of
its repeats differ by 2%. The script also counts how often the second minimum is larger at all.
"""

import statistics
import subprocess
import sys
import time
import timeit
from collections import Counter
from functools import partial

import numpy as np

import tensorbench as tb

PASSES = 10
SECONDS = 100e-6


def with_passes(passes):
    def function(x):
        for _ in range(passes):
            y = np.exp(x)
        return y

    return function


def by_timeit(function, x):
    """Return `timeit`'s time for a call, from as much sampling as `tb.timeit` gives a function."""
    return min(timeit.repeat(lambda: function(x), number=600, repeat=5)) / 600


def argument():
    """Return an array of the size at which the function takes `SECONDS` on this machine."""
    draw = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    trial = draw(15_000)
    return draw(round(trial.size * SECONDS / by_timeit(with_passes(PASSES), trial)))


def first_answer():
    x, started = argument(), time.perf_counter()
    str(tb.timeit([with_passes(PASSES), with_passes(PASSES)], x))
    print(time.perf_counter() - started)


def in_a_fresh_process(*arguments):
    runs = [subprocess.check_output([sys.executable, *arguments]) for _ in range(7)]
    return statistics.median(map(float, runs))


def main(tries):
    importing = (
        "from time import *; t = perf_counter(); import tensorbench; print(perf_counter() - t)"
    )
    print(f"import: {in_a_fresh_process('-c', importing) * 1e3:.1f} ms")
    print(f"first answer: {in_a_fresh_process(__file__, 'first'):.2f} s")
    x, ratios = argument(), []
    for rival, passes in (("itself", PASSES), ("10% more work", PASSES + 1)):
        ours, theirs = Counter(), Counter()
        a, b = with_passes(PASSES), with_passes(passes)
        for _ in range(tries):
            results = tb.timeit({"a": a, "b": b}, x)
            ours[results.speedup("b", over="a").verdict] += 1
            of_a, of_b = by_timeit(a, x), by_timeit(b, x)
            theirs["slower"] += of_b > 1.02 * of_a
            theirs["faster"] += of_a > 1.02 * of_b
            theirs["slower at all"] += of_b > of_a
            ratios.append(results["a"].ns_per_op / 1e9 / of_a)
        print(f"against {rival}: tb.timeit {dict(ours)}; timeit {dict(theirs)}")
    print(f"at {of_a * 1e6:.0f} µs, our time over timeit's: median {statistics.median(ratios):.3f}")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["first"]:
            first_answer()
        case given:
            main(int(given[0]) if given else 100)
