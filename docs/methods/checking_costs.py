"""Measures what checking costs `tb.timeit`: peak memory, and the time to an answer.

    python docs/methods/checking_costs.py

Each row runs in a process of its own. The operands are the arguments and one result, and the peak
is the growth of the resident set from before the arguments were made, so it includes them.
"""

import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import tensorbench as tb

MEGABYTE = 10**6
KIBIBYTE = 1024

RIVALS: dict[str, Callable[[Any, Any], Any]] = {
    "the same bits": lambda x, y: y + x / 3,
    "other rounding": lambda x, y: x * (1 / 3) + y,
    "wrong": lambda x, y: x * 0.34 + y,
}


def baseline(x: Any, y: Any) -> Any:
    return x / 3 + y


def arguments(elements: int) -> list[Any]:
    return [np.random.default_rng(seed).random(elements, np.float32) for seed in range(2)]


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * KIBIBYTE


def memory(megabytes: int, rival: str) -> str:
    functions = {"baseline": baseline, "rival": RIVALS[rival]}
    tb.timeit(functions, *arguments(100), budget=1e-3)  # This imports all that is needed.
    before, operands = peak(), megabytes * MEGABYTE
    results = tb.timeit(functions, *arguments(operands // 12), budget=1e-3)
    ratio = (peak() - before) / operands
    return f"{megabytes} MB, {rival}: {results['rival'].status}, {ratio:.2f} times the operands"


def two_fast_functions() -> str:
    given, start = arguments(300_000), time.perf_counter()
    results = tb.timeit({"baseline": baseline, "rival": RIVALS["other rounding"]}, *given)
    call = results["rival"].ns_per_op / 1000
    return f"two functions of {call:.0f} µs: {time.perf_counter() - start:.2f} s"


def many_arrays(count: int) -> str:
    functions = {"a": lambda xs: [x + x for x in xs], "b": lambda xs: [2 * x for x in xs]}
    given, start = list(np.random.default_rng(0).random((count, 100))), time.perf_counter()
    tb.timeit(functions, [row.copy() for row in given]).raise_for_status()
    return f"a list of {count} arrays: {time.perf_counter() - start:.2f} s"


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        print(pool.submit(two_fast_functions).result(), flush=True)
        for count in (500, 2000, 8000):
            print(pool.submit(many_arrays, count).result(), flush=True)
        for megabytes in (100, 1000):
            for rival in RIVALS:
                print(pool.submit(memory, megabytes, rival).result(), flush=True)


if __name__ == "__main__":
    main()
