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


def run_tests_on(name, *arguments, **variables):
    """In a process of its own, since the set is chosen at import."""
    environment = {**os.environ, target.OVERRIDE_VARIABLE: name, **variables}
    if name == "generic":
        environment |= {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_SETS)
def test_kernels_with_the_tiles_of(name):
    files = [HERE / "test_numba_kernels.py", HERE / "test_numba_functions.py"]
    # The generic set's vectors are as wide as NEON's, whose sweeps over the tiles stand for both.
    sweeps = ["-m", "not slow"] if name == "generic" else []
    run_tests_on(name, "-k", "float32", *sweeps, *files)


@pytest.mark.slow
def test_a_transformers_kernels_with_other_tiles_and_in_float64():
    """These two use nearly every part that the others are made of."""
    tests = [f"{HERE}/test_numba_models.py::test_{name}" for name in ("linear", "attention")]
    run_tests_on(OTHER_SETS[0], *tests, TENSORBENCH_TEST_DTYPE="float64")
