"""`compare` and `report`, as a user runs them."""

import csv
import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from records import record, results
from support import cases_in, in_process, tensorbench
from tensorbench.results.file import dumps

RELEASED = Path(__file__).parents[1] / "results" / "format-1.json"

SIDED = """
    import os
    mine, new = tb.Backend("mine"), os.environ.get("SIDE") == "new"

    @mine.implements("memcpy")
    def copy(problem, a, out):
        if new and len(a) == 2:
            return lambda: None
        return lambda: np.copyto(out, a)

    def added(state):
        sum(range(state.iterations))

    if new:
        tb.benchmark(added)

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs in a folder with old.json, and new.json in which one case takes twice as long."""
    monkeypatch.chdir(tmp_path)
    for name, slow in (("old.json", 100), ("new.json", 200)):
        rows = [record("x", "a", *[[100]] * 3), record("x", "b", *[[slow]] * 3)]
        Path(name).write_text(dumps(results(*rows)))
    shutil.copy(RELEASED, "released.json")

    def run(line):
        done = in_process(*line.split())
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("compare old.json old.json --strict", 0, "2 cases: 2 same."),
        ("compare old.json new.json", 1, "- x/b/threads:1: slower, 2.00x the time"),
        ("compare new.json old.json", 0, "1 faster, 1 same"),
        ("compare old.json new.json --threshold 150%", 0, "2 same"),
        ("compare old.json new.json --threshold 100", 0, "1 unsure"),
        ("compare old.json new.json --threshold 100 --strict -q", 1, "x/b/threads:1: unsure"),
        ("compare --baseline b new.json", 0, "1 case: 1 faster."),
        ("compare released.json released.json", 0, "Not judged: 1 still faulty, 1 pending."),
        ("compare released.json released.json --require-all", 1, "still faulty\n"),
        ("compare old.json new.json --threshold 100 --require-all", 0, "Passed"),
        ("compare --help", 0, "--max-rounds"),
        ("report new.json --by-family a", 0, "where it is 2.00x as fast"),
        ("report old.json new.json", 0, "here (new.json)"),
        ("report released.json --csv stdout", 0, "Benchmark,Device"),
        ("merge released.json old.json -o all.json", 0, "all.json: "),
    ],
)
def test_outcomes(command, line, status, text):
    code, out, _ = command(line)
    assert code == status
    assert text in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare old.json", "compare OLD NEW"),
        ("compare old.json absent.json", "cannot read absent.json: No such file"),
        ("compare old.json .", "cannot read .: Is a directory"),
        ("compare old.json new.json --threshold -5", "bad value '-5'"),
        ("compare old.json new.json --rounds 5", "takes no --rounds without --run"),
        ("compare old.json new.json --keep k", "takes no --keep without --run"),
        ("compare --baseline c old.json", "no backend 'c'; it has a, b"),
        ("compare --baseline a old.json new.json", "BACKEND RESULTS"),
        ("compare --run python", "OLD_PYTHON NEW_PYTHON"),
        ("compare --run ./absent ./absent", "cannot run the Python ./absent"),
        ("compare --run a b -o r.json", "--keep DIR writes the results"),
        ("compare --run a b --lgc base", "takes no --lgc"),
        ("compare --run a b --rounds 5 --max-rounds 2", "more than --max-rounds 2"),
        ("report", "report RESULTS..."),
        ("report old.json -o new.json", "should end in .html"),
        ("report old.json --json old.json", "would replace old.json"),
        ("report old.json --by-family c", "no case ran on the backend 'c'"),
        ("report old.json --quick", "report takes no --quick"),
        ("merge old.json new.json", "-o ALL"),
        ("merge old.json absent.json -o new.json", "cannot read absent.json"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(command, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = command(line)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_released_file_becomes_every_format(command):
    pytest.importorskip("matplotlib")
    line = "report released.json -o r.html --plots p --csv c --json j --md m --benchmark_out g"
    assert command(line) == (0, "", "")
    names = list(cases_in(RELEASED))
    with open("c", newline="") as rows:
        assert [row["Case"] for row in csv.DictReader(rows)] == names
    assert all(name in Path("r.html").read_text() for name in names)
    assert json.loads(Path("j").read_text())["benchmarks"]
    assert json.loads(Path("g").read_text())["benchmarks"]
    assert "| name" in Path("m").read_text()
    assert {path.read_bytes()[:4] for path in Path("p").iterdir()} == {b"\x89PNG"}


@pytest.mark.slow
def test_two_environments_are_measured_in_turns(plugin, tmp_path):
    for side in ("old", "new"):
        (tmp_path / side).write_text(
            f'#!/bin/sh\necho {side} >> turns\nSIDE={side} exec "{sys.executable}" "$@"\n'
        )
        (tmp_path / side).chmod(0o755)
    done = tensorbench(
        *shlex.split("compare --run ./old ./new -p"),
        plugin(SIDED),
        *shlex.split("memcpy.*mine added -a N=1,2 --rounds 2 --max-rounds 2 --max-time 0.01"),
        *shlex.split("--keep k"),
        cwd=tmp_path,
    )
    assert done.returncode == 1, done.stderr
    assert "- became wrong: memcpy/2/mine/threads:1" in done.stdout
    assert "- only in NEW: added" in done.stdout
    assert (tmp_path / "turns").read_text().split()[2:] == ["old", "new", "new", "old"]
    assert [case["rounds_done"] for case in cases_in(tmp_path / "k/new.json").values()] == [2, 0, 1]
    assert in_process("compare", "k/old.json", "k/new.json", cwd=tmp_path).stdout == done.stdout
