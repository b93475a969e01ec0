"""This script measures how long `tb.sweep` and Triton's `do_bench` take over eight GPU cases.

Each tool runs in a fresh process, which times the eight cases twice. That is done two times for
each tool, because its first process may have to fill compile caches.
"""

import subprocess
import sys
import time
from functools import partial

SIZES = [1024, 2048, 4096, 8192]


def arguments(n):
    import torch

    return (torch.randn(4096, n, device="cuda"),)


def by_do_bench(functions):
    from triton.testing import do_bench

    calls = [partial(f, *arguments(n)) for n in SIZES for f in functions.values()]
    return [do_bench(call) * 1e3 for call in calls]


def by_tensorbench(functions):
    import tensorbench as tb

    results = tb.sweep(functions, arguments, {"n": SIZES})
    results.raise_for_status()
    str(results)
    return [case.ns_per_op / 1e3 for case in results]


def measure(tool):
    import torch
    from triton_softmax import softmax

    functions = {"torch": partial(torch.softmax, dim=-1), "triton": softmax}
    for which in ("first", "second"):
        started = time.perf_counter()
        times = (by_do_bench if tool == "do_bench" else by_tensorbench)(functions)
        seconds = time.perf_counter() - started
        print(f"{tool}: {which} call {seconds:.2f} s;", *(f"{t:.1f}" for t in times), "µs")


def main():
    for tool in ["do_bench", "tensorbench"] * 2:
        started = time.perf_counter()
        subprocess.run([sys.executable, __file__, tool], check=True)
        print(f"{tool}: script {time.perf_counter() - started:.2f} s", flush=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
