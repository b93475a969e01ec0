"""The cache of compiled code, on a copy of the plugin that the tests may edit."""

import os
import shutil
import subprocess
import sys

import numba
import pytest

from tensorbench_numba import target
from tensorbench_numba.runtime import cache

PROGRAM = """
import sys, numba, numpy as np
from tensorbench_numba.kernels.sums import full_reduction
from tensorbench_numba.runtime.plan import Part

before, out = numba.config.CACHE_DIR, np.zeros(1)
full_reduction(np.ones((1, 5)), out).call(Part(0, 1)).loop()(1)
assert numba.config.CACHE_DIR == before
print(out[0], "numba.np.arraymath" in sys.modules)
"""


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "site" / cache.PACKAGE.name
    return shutil.copytree(cache.PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))


def run_program(package, root):
    variables = {"NUMBA_CACHE_DIR": str(root), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.check_output(command, cwd=package.parent, env=os.environ | variables).split()


def sum_of_five_ones(package, root):
    return float(run_program(package, root)[0])


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_code_is_reused_until_a_file_that_it_calls_into_changes(package, tmp_path):
    root, installed = tmp_path / "cache", files_in(package)
    assert sum_of_five_ones(package, root) == 5
    compiled = files_in(root)
    assert compiled
    assert run_program(package, root) == [b"5.0", b"False"], "a hit loads no compiler"
    assert files_in(root) == compiled
    assert files_in(package) == installed

    primitives = package / "simd" / "shuffles.py"
    primitives.write_text(primitives.read_text().replace("element(-0.0)", "element(100.0)"))
    assert sum_of_five_ones(package, root) == 105


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:40],
        lambda data: data.replace(b"numba", b"nunba"),
        lambda data: data.replace(b"\x7fELF", bytes(4)),
    ],
    ids=["cut short", "in the pickle", "in the machine code"],
)
def test_a_damaged_cache_is_replaced(package, tmp_path, damage):
    root = tmp_path / "cache"
    sum_of_five_ones(package, root)
    for path in files_in(root):
        path.write_bytes(damage(path.read_bytes()))
    assert sum_of_five_ones(package, root) == 5
    repaired = files_in(root)
    assert sum_of_five_ones(package, root) == 5
    assert files_in(root) == repaired


def twice(number):
    return 2 * number


def test_one_changed_bit_is_noticed_and_repaired(tmp_path, monkeypatch):
    def hits():
        native = cache.compile_native(twice, numba.int64(numba.int64))
        assert native.ctypes(21) == 42
        return native.cache_hits

    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    assert [hits(), hits()] == [0, 1]
    (path,) = files_in(tmp_path)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert [hits(), hits()] == [0, 1]


def test_it_runs_where_nothing_can_be_written(package, tmp_path):
    not_a_folder = tmp_path / "file"
    not_a_folder.touch()
    installed = files_in(package)
    assert sum_of_five_ones(package, not_a_folder / "cache") == 5
    assert files_in(package) == installed


@pytest.mark.parametrize(
    "setting", ["numba.__version__", "llvmlite.__version__", f"{target.__name__}.FEATURES"]
)
def test_the_key_follows_the_compilers_and_the_target(setting, monkeypatch):
    before = cache.fingerprint(cache.PACKAGE)
    monkeypatch.setattr(setting, "another")
    assert cache.fingerprint(cache.PACKAGE) != before
