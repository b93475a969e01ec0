"""The choice of instruction set, and the kernel tests again for those the host does not choose."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tensorbench_numba import target

HERE = Path(__file__).parent
OTHER_SETS = [name for name in target.INSTRUCTION_SETS if name != target.ISA.name]


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ("+avx2,+fma,+avx512f", "avx512"),
        ("+avx2,+fma,-avx512f", "avx2"),
        ("+avx2,-fma", "generic"),
        ("+fp-armv8,+neon", "neon"),
        ("", "generic"),
    ],
)
def test_the_widest_available_set_is_chosen(features, expected):
    assert target.choose_instruction_set(features).name == expected


def test_an_unknown_override_lists_the_choices():
    with pytest.raises(ValueError, match="'sse9'; choose from avx512, avx2, neon, generic"):
        target.choose_instruction_set("", "sse9")


def start_kernel_tests(name):
    environment = {**os.environ, target.OVERRIDE_VARIABLE: name}
    if name == "generic":
        environment |= {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    files = [HERE / "test_numba_kernels.py", HERE / "test_numba_functions.py"]
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider"]
    return subprocess.Popen(
        [*command, "-k", "float32", *files],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


@pytest.fixture(scope="module")
def runs():
    """A process for each set, since it is chosen at import. They compile side by side."""
    processes = {name: start_kernel_tests(name) for name in OTHER_SETS}
    yield processes
    for process in processes.values():
        process.kill()
        process.wait()


@pytest.mark.parametrize("name", OTHER_SETS)
def test_kernels_with_the_tiles_of(name, runs):
    output, _ = runs[name].communicate()
    assert runs[name].returncode == 0, output
