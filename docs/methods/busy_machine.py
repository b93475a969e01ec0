"""This script counts the honest threaded kernels that are accused on a busy machine.

    chrt -b 0 python docs/methods/busy_machine.py [SIZES]

Under that policy a thread that wakes does not displace the one that is running, so a pool is slow
to wake. Each core also gets other work, in bursts of random lengths. Each of the sizes gives seven
cases of the `numba` backend, on two threads.
"""

import random
import sys
import time
from collections import Counter
from multiprocessing import Process

import tensorbench as tb

BENCHMARKS = "^(memcpy|shuffling|coeffWiseOp|reduction|contraction_(1xNxN|NxNx1|64xNxN))/"
THREADS = 2
MEAN_BURST = 0.03
MEAN_PAUSE = 0.06


def work_in_bursts(seed):
    rng = random.Random(seed)
    while True:
        end = time.monotonic() + rng.expovariate(1 / MEAN_BURST)
        while time.monotonic() < end:
            pass
        time.sleep(rng.expovariate(1 / MEAN_PAUSE))


def main(sizes=72):
    for seed in range(THREADS):
        Process(target=work_in_bursts, args=[seed], daemon=True).start()
    axes = {"N": [704 - 8 * step for step in range(sizes)]}
    results = tb.run(BENCHMARKS, backend="numba", axes=axes, threads=THREADS, quick=True)
    print(dict(Counter(case.status for case in results.cases)))
    print(dict(Counter(warning for case in results.cases for warning in case.warnings)))
    for case in results.cases:
        if case.status != "ok":
            print(f"{case.name}: {case.reason}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
