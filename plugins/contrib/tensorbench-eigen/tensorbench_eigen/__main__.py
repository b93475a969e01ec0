"""Build the suite's libraries ahead of a run, on all cores. A run builds them one at a time."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import tensorbench as tb
from tensorbench_eigen.build import SCALARS, Variant, build
from tensorbench_eigen.suite import FAMILIES, source_of, why_unsupported

DEVICES = {"eigen": ("pool", "default"), "eigen-cuda": ("gpu",)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tensorbench_eigen", description=__doc__)
    parser.add_argument("backend", nargs="?", choices=DEVICES, default="eigen")
    parser.add_argument("--dtype", nargs="+", choices=SCALARS, default=["float32"])
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="compilers at a time")
    arguments = parser.parse_args()
    try:
        with ThreadPoolExecutor(arguments.jobs) as pool:
            builds = [
                pool.submit(build, source_of(family), Variant(device, dtype))
                for dtype in arguments.dtype
                for family in FAMILIES
                for device in DEVICES[arguments.backend]
                if not why_unsupported(family, dtype, gpu=device == "gpu")
            ]
            for finished in builds:
                print(finished.result())
    except (tb.Unsupported, RuntimeError, ValueError) as error:
        sys.exit(f"cannot build {arguments.backend}: {error}")


if __name__ == "__main__":
    main()
