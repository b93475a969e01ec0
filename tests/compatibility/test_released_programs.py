"""Programs that follow the second release's manual run unchanged."""

import re
import shutil
import subprocess
import sys

import pytest

from compatibility.compatible import (
    BRIEFLY,
    SECOND,
    cases_in,
    in_process,
    load,
    output_of,
    rows_of_cases,
    tensorbench,
)

pytestmark = pytest.mark.slow

FLAGS = load(SECOND / "api.json")["flags"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SECOND / "programs", tmp_path / "programs")


def python(*arguments, cwd):
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, cwd=cwd)


@pytest.mark.parametrize(("command", "released"), FLAGS.items(), ids=FLAGS)
def test_help_lists_every_flag(command, released):
    done = in_process(command, "--helpfull" if command == "run" else "--help")
    assert set(released) - set(re.findall(r"--[\w-]+", output_of(done))) == set()


def test_the_example_plugins(folder):
    names = "autotuned backend criterion device free_form operation own_check reporter"
    plugins = [f"--plugin={name}.py" for name in (*names.split(), "several_outputs")]
    expected = {
        "shuffling/80/tiled/threads:1",
        "coeffWiseOp/80/mine/threads:1",
        "memcpy/80/staged/device:0",
        "sort/512",
        "rms_norm/128/fused/threads:1",
        "argsort/100000/unstable/threads:1",
        "row_max/512/two-scans/threads:1",
    }
    options = ["--stopping-criterion=no-new-best", "--patience=3", "--tsv=r.tsv", "-o", "r.json"]
    patterns = [f"^{name}$" for name in expected]
    done = tensorbench(*plugins, *patterns, *BRIEFLY, *options, cwd=folder)
    rows = {row["name"]: row for row in rows_of_cases(output_of(done))}
    cases = cases_in(folder / "r.json")
    assert {name: case["status"] for name, case in cases.items()} == dict.fromkeys(expected, "ok")
    assert [name for name, case in cases.items() if not case["checked"]] == ["sort/512"]
    assert rows["shuffling/80/tiled/threads:1"]["tile"] in ("32", "64", "128")
    assert float(rows["memcpy/80/staged/device:0"]["allocated KiB"]) == pytest.approx(25, abs=1)
    lines = [f"{name}\tok\t{case['ns_per_op']}" for name, case in cases.items()]
    assert (folder / "r.tsv").read_text().splitlines() == lines


def test_timeit_and_sweep(folder):
    pytest.importorskip("pandas")
    output_of(python("functions.py", cwd=folder))  # It asserts what the manual says.
    assert len(cases_in(folder / "sweep.json")) == 8


def test_run_load_and_compare(folder):
    names = [row["name"] for row in rows_of_cases(output_of(python("from_python.py", cwd=folder)))]
    mine, numpy = (f"coeffWiseOp/640/{backend}/threads:1" for backend in ("mine", "numpy"))
    assert sorted(names) == [mine, mine, numpy]


def test_a_sweep_is_plotted(folder):
    pytest.importorskip("matplotlib")
    assert len(rows_of_cases(output_of(python("tile_sweep.py", cwd=folder)))) == 8
    assert (folder / "tile_sweep.png").read_bytes().startswith(b"\x89PNG")


def test_the_fixture_saves_under_the_same_names(folder):
    arguments = ["-m", "pytest", "pytest_gate.py", "--tensorbench-save", "main.json"]
    output_of(python(*arguments, cwd=folder))
    released = cases_in(SECOND / "results" / "pytest.json.xz")
    assert list(cases_in(folder / "main.json")) == list(released)
