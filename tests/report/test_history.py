"""Runs of one machine at several revisions: what they record, and how reports show them."""

import csv
import io
import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import tensorbench as tb
from records import MACHINE, record, results
from support import BRIEFLY, in_process
from tensorbench.analysis import history
from tensorbench.report.table import changes
from tensorbench.results import machines, merging, resuming, revisions
from tensorbench.results.file import dumps
from tensorbench.results.outcomes import Unmeasured


@pytest.fixture
def commit(tmp_path, monkeypatch):
    """In an empty repository, make a commit in one and the same second. Returns its hash."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-01-01T00:00:00Z")

    def git(*words):
        who = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *who, *words], text=True).strip()

    def make(text):
        Path("kernel.py").write_text(text)
        git("add", "kernel.py")
        git("commit", "-qm", text)
        return git("rev-parse", "HEAD")

    git("init", "-q", "-b", "main")
    return make


def test_the_commit_and_whether_tracked_files_differ(commit):
    assert revisions.current() == {"commit": None, "dirty": None, "label": None}
    commit("one")
    first, second = revisions.current(), commit("two")
    Path("results.json").touch()
    clean = revisions.current("v2")
    assert (clean["commit"], clean["dirty"], clean["label"]) == (second, False, "v2")
    assert first["order"] < clean["order"]
    Path("kernel.py").write_text("edited")
    assert revisions.current()["dirty"] is True


def test_another_users_repository_gives_its_commit_and_runs_nothing(commit, monkeypatch, caplog):
    made = commit("one")
    subprocess.run(["git", "config", "core.fsmonitor", "touch ran"], check=True)
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    found = revisions.current()
    assert (found["commit"], found["dirty"], os.path.exists("ran")) == (made, None, False)
    assert "safe.directory" in caplog.text


@pytest.mark.parametrize("variable", ["GIT_CEILING_DIRECTORIES", "PATH"])
def test_it_is_quiet_without_a_repository_or_git(tmp_path, monkeypatch, capfd, variable):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, str(tmp_path.parent))
    assert revisions.current("a") == {"commit": None, "dirty": None, "label": "a"}
    assert capfd.readouterr() == ("", "")


def test_a_run_records_its_revision(commit):
    head = commit("one")
    in_process("^memcpy/10/numpy", *BRIEFLY, "--label", "first", "-o", "r.json")
    assert revisions.Revision.of(tb.load("r.json").machines[0]) == (head, False, "first")


def timed(name, ns):
    if ns == "wrong":
        return record(name).after(Unmeasured("wrong", "out[0] is off"))
    return record(name, "numba", *([ns * scale] * 5 for scale in (0.999, 1, 1.001)))


def run(times, day=1, number=None, dirty=False, label=None, **machine):
    """Beside some cases that never move, at the commit with this number."""
    revision = {"label": label}
    if number:
        revision |= {"commit": str(number) * 40, "dirty": dirty, "order": [number, 1]}
    cases = {**{f"steady{n}": 100 + day / 100 for n in range(1, 5)}, **times}
    made = results(*(timed(name, ns) for name, ns in cases.items()))
    settings = {**made.settings, "started": f"2026-01-{day:02}T00:00:00+00:00"}
    described = {**MACHINE, "revision": revision, **machine}
    return replace(made, machines=[described], settings=settings)


def merged(*runs):
    return merging.merge([(Path(f"{index}.json"), one) for index, one in enumerate(runs)])


def labels(*runs):
    return machines.labels(merged(*runs).machines)


def test_revisions_go_by_commit_or_else_by_run():
    runs = [run({}, 1, 3), run({}, 2, 1, dirty=True), run({}, 3, 1, label="base"), run({}, 4, 3)]
    assert labels(*runs) == ["base (1111111)", "1111111-dirty", "3333333", "3333333#2"]
    assert labels(run({}, 5, label="b"), run({}, 6), runs[0]) == ["3333333", "b", "1.json"]


def test_new_software_continues_a_history_and_other_hardware_does_not():
    upgraded, other = run({}, 2, 2, versions={"tensorbench": "2"}), run({}, 3, 3, hostname="there")
    assert labels(run({}, 1, 1), other, upgraded) == ["here at 1111111", "there", "here at 2222222"]
    assert labels(run({}, 1, 1), run({}, 2, 2, cpu="new")) == ["here (0.json)", "here (1.json)"]
    assert labels(run({}, 1, 1), run({}, 2, 1)) == ["here (0.json)", "here (1.json)"]


def test_runs_of_other_cases_still_add_up_and_claim_neither_commit():
    first, second = (replace(run({}, n, n), cases=[timed(f"a/{n}", 5)]) for n in (1, 2))
    (machine,) = merged(first, second).machines
    assert revisions.Revision.of(machine).commit is None
    assert labels(first, second, run({"a/1": 6}, 3, 3)) == ["1111111", "2222222", "3333333"]


def test_a_run_resumed_at_another_commit_is_dirty_and_keeps_its_label():
    stored = run({}, 1, 1, label="first")
    for number in (1, 2):
        (machine,) = resuming.resumed(stored, run({}, 2, number)).machines
        assert revisions.Revision.of(machine) == ("1" * 40, number == 2, "first")


STEPS = [
    {"a/1": 1000, "b/1": 500, "c/1": 800},
    {"a/1": 1001, "b/1": "wrong"},
    {"a/1": 2002, "b/1": 1500, "c/1": 200},
]


@pytest.fixture
def files(tmp_path):
    """The newest commit ran first."""
    paths = [tmp_path / f"{number}.json" for number in (1, 2, 3)]
    for number, (path, times) in enumerate(zip(paths, STEPS, strict=True), 1):
        path.write_text(dumps(run(times, 9 - number, number)))
    return paths[::-1]


def test_each_case_is_judged_against_its_last_time(files):
    found = history.findings(merged(*map(tb.load, files)))
    assert {key: changes.wording(one) for key, one in found.items() if "steady" not in key[0]} == {
        ("a/1/numba/threads:1", 1): "same",
        ("b/1/numba/threads:1", 1): "became wrong",
        ("a/1/numba/threads:1", 2): "2.00x slower",
        ("b/1/numba/threads:1", 2): "3.00x slower",
        ("c/1/numba/threads:1", 2): "4.00x faster",
    }


@pytest.mark.parametrize(
    ("factor", "creep"), [(1.03, "1.09x slower over 3 steps"), (0.97, "1.10x faster over 3 steps")]
)
def test_a_slow_creep_is_a_change_and_is_counted_once(factor, creep):
    runs = (run({"a/1": 1000 * factor**n}, n, n) for n in range(1, 9))
    found = history.findings(merged(*runs)).items()
    changed = {at: changes.wording(one) for (_, at), one in found if one.verdict in history.CHANGES}
    assert changed == {3: creep, 6: creep}


def test_a_case_that_missed_a_revision_does_not_take_its_change_for_drift():
    found = history.findings(merged(run({"a/1": 1000}), run({}, 2, 2), run({"a/1": 1120}, 3, 3)))
    assert changes.wording(found["a/1/numba/threads:1", 2]) == "1.12x slower"


def test_the_table_and_the_exports_name_revisions_and_one_machine(files, tmp_path):
    text = in_process("report", *files).stdout
    assert text.startswith("here, at 1111111, 2222222, 3333333:\n")
    assert ("| revision |" in text, "machine" in text) == (True, False)
    assert "- at 3333333: c/1/numba/threads:1: 4.00x faster\n" in text
    assert "Measured on here." in in_process("merge", *files, "-o", tmp_path / "all.json").stdout
    assert in_process("report", tmp_path / "all.json").stdout == text
    rows = csv.DictReader(io.StringIO(in_process("report", *files, "--csv", "stdout").stdout))
    assert {(r["Machine"], r["Revision"]) for r in rows} == {("here", n * 7) for n in "123"}
    rows = json.loads(in_process("report", *files, "--benchmark_out", "stdout").stdout)
    assert {row["host_name"] for row in rows["benchmarks"]} == {"here"}


def test_the_page_marks_changes_and_compares_no_machines(files):
    pytest.importorskip("vl_convert")
    from tensorbench.report.page import render, sections
    from tensorbench.report.page.rows import Rows

    whole = merged(*map(tb.load, files))
    built = {one.anchor: one for one in sections.build(Rows(whole))}
    a, b, c = built["history"].charts[:3]
    assert [point.value for point in a.series[0].points] == pytest.approx([1000, 1001, 2002])
    assert [(mark.at, mark.caption) for mark in b.annotations] == [
        (1, "wrong"),
        (2, "3.00x slower"),
    ]
    assert [mark.caption for mark in c.annotations] == ["4.00x faster"]
    assert '"caption":"4.00x faster"' in render(whole)
    assert re.search(r"c/1\S* at 3333333: 4.00x faster", built["history"].finding)
    assert built["machines"].empty
    assert [len(chart.series[0].points) for chart in built["throughput"].charts] == [7]
