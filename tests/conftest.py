import os
import textwrap
from contextlib import closing
from functools import cache

import pytest
from hypothesis import settings

import nvml_guard
from support import Clock, take_declarations
from tensorbench.results.outcomes import Unmeasured
from tensorbench.workers.probe import Probe
from verify.simulated import Command, Timeit

nvml_guard.install()

collect_ignore = ["installed"]  # make test-wheel runs those.

# For the processes that start from here. Idle BLAS threads spin on the cores of other tests.
# A case's own thread count takes the place of this in its worker.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The same examples in every run, and no deadline: no test is timed.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, without a GPU")


@cache
def why_no_gpu():
    with closing(Probe([], 120)) as probe:
        found = probe.ask("devices", "cuda")
    return found.reason if isinstance(found, Unmeasured) else None


def pytest_runtest_setup(item):
    take_declarations()  # Earlier tests' are not this one's.
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        (pytest.fail if item.config.getoption("require_gpu") else pytest.skip)(reason)


@pytest.fixture(params=[Command, Timeit], ids=["command", "timeit"])
def entry(request, monkeypatch):
    """Each way into the sequence of checks, on a simulated clock."""
    return request.param(monkeypatch)


@pytest.fixture
def command(monkeypatch):
    """The command's way alone, for what a user's function cannot be or ask for."""
    return Command(monkeypatch)


@pytest.fixture
def ticking_clock(monkeypatch):
    """Give `tb.timeit` a CPU on which every call takes a millisecond, whatever the machine does."""
    clock = Clock(tick=1e-3)
    clock.give_to_timeit(monkeypatch)
    return clock


@pytest.fixture
def plugin(tmp_path):
    """Write a plugin file that starts with the usual imports."""

    def write(source, name="mine.py"):
        path = tmp_path / name
        path.write_text("import numpy as np\nimport tensorbench as tb\n" + textwrap.dedent(source))
        return path

    return write
