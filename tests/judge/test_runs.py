"""A judged run is an ordinary one: its flags, its file, and its cost for many solutions."""

import sys
from dataclasses import replace

import pytest

import tensorbench as tb
from judged import PROBLEM, SAME, problem_that, solution_that, write
from tensorbench.cli.main import main
from tensorbench.judging import plan
from tensorbench.judging.options import for_judging
from tensorbench.judging.scheduler import Scheduler
from tensorbench.plan.request import make_request
from tensorbench.results.key import Place
from tensorbench.results.outcomes import Measured, Round
from tensorbench.runner.plugins import load_catalog
from tensorbench.workers.deadline import Deadline

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "judge needs a problem"),
        (["absent.py"], "there is no file or folder 'absent.py'"),
        (["notes.txt"], "notes.txt holds no problem in any of the formats"),
        (["problem.py", "--rounds=2"], "judge takes no --rounds"),
        (["problem.py", "--dtype=int8"], "expected one of fp32"),
        (["problem.py", "--math=int8"], "expected one of tf32"),
        (["problem.py", "--math=other=tf32"], "--math names 'other'"),
        (["problem.py", "--threads=1,2"], "one number for --threads"),
        (["problem.py", "--devices=63"], "device '63'"),
        (["problem.py", "same.py", "-o", "same.py"], "would replace"),
    ],
)
def test_bad_usage_gets_one_line(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, problem=PROBLEM, same=SAME)
    (tmp_path / "notes.txt").touch()
    assert main(["judge", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_names_that_clash_are_numbered(tmp_path, capsys):
    files = write(tmp_path, problem=PROBLEM, reference=SAME, same=SAME)
    assert main(["judge", *map(str, files), str(files[-1]), "--compiled", "--list-cases"]) == 0
    backends = [line.split("/")[1] for line in capsys.readouterr().out.splitlines()]
    assert backends == ["reference", "compiled", "reference#2", "same", "same#2"]


def test_shards_merge_and_the_file_is_reported_and_compared(tmp_path):
    (folder := tmp_path / "problems").mkdir()
    write(folder, doubled=problem_that("2 * x"), halved=problem_that("x / 2"))
    parts = [str(tmp_path / f"{number}.json") for number in (1, 2)]
    for number, part in enumerate(parts, start=1):
        assert len(tb.judge(folder, threads=[1], shard=f"{number}/2", output=part).cases) == 1
    whole = str(tmp_path / "whole.json")
    assert main(["merge", *parts, "-o", whole]) == 0
    assert [case.benchmark for case in tb.load(whole).cases] == ["doubled", "halved"]
    assert (main(["report", whole]), main(["compare", whole, whole])) == (0, 0)


def test_each_device_takes_whole_problems_and_all_work_at_once(tmp_path):
    write(tmp_path, **{name: problem_that("2 * x") for name in "abc"})
    catalog = for_judging(load_catalog())
    options = make_request("judge", [], [], [], catalog).options
    setups = {Place(threads=count): tb.Setup("cpu", {}, options) for count in (1, 2)}
    rows = plan.make(plan.read([str(tmp_path)], catalog.formats.values()), options, setups).rows
    planned = [row.new_record() for row in rows]
    scheduler = Scheduler(rows, planned, setups, options, 2, Deadline(None))
    news = [(job.case.key.name, bool(record)) for job, record, _ in scheduler.run() if job]
    assert news[:2] == [("a/reference/threads:1", False), ("b/reference/threads:2", False)]
    assert [(one.threads, one.checked) for one in scheduler.records] == [
        (n, True) for n in (1, 2, 1)
    ]


def test_a_resumed_run_judges_only_the_edited_solution_again(tmp_path):
    files = write(tmp_path, problem=PROBLEM, kept=SAME, edited=solution_that("x"))
    options = {"threads": [1], "output": tmp_path / "out.json", "resume": True}
    before = tb.judge(*files, **options).cases
    write(tmp_path, edited=SAME)
    after = tb.judge(*files, **options).cases
    assert [case.status for case in (before[2], after[2])] == ["wrong", "ok"]
    assert [case.ns_per_op for case in before[:2]] == [case.ns_per_op for case in after[:2]]


def test_a_reference_that_crashes_is_run_once_and_can_be_retried(tmp_path):
    log = tmp_path / "log"
    crashes = f"""
import os
if not os.path.exists({str(log)!r}):
    open({str(log)!r}, "w").close()
    os._exit(1)
"""
    files = write(tmp_path, problem=crashes + PROBLEM, one=SAME, other=SAME)
    options = {"threads": [1], "output": tmp_path / "out.json", "retry_failed": True}
    before, after = ([case.status for case in tb.judge(*files, **options).cases] for _ in range(2))
    assert (before, after) == (["failed", "skipped", "skipped"], ["ok"] * 3)


def test_dtype_is_the_precision_of_inputs_and_weights(tmp_path):
    checks = solution_that("super().forward(x) if x.dtype == torch.bfloat16 else None")
    results = tb.judge(*write(tmp_path, problem=PROBLEM, checks=checks), threads=[1], dtype="bf16")
    assert [case.checked for case in results.cases] == [True, True]


def with_time(case, seconds):
    for turn in range(5):
        taken = Round.from_samples([seconds * (1 + turn / 100)], 1, "max-time", {})
        case = case.after(Measured(taken, "wall"))
    return case


@pytest.mark.parametrize(("seconds", "verdict"), [(0.95, "unsure"), (0.8, "faster")])
def test_a_lead_that_drift_explains_is_not_shown_on_the_cpu(tmp_path, seconds, verdict):
    planned = tb.judge(*write(tmp_path, problem=PROBLEM, mine=SAME), budget=1e-9)
    cases = [replace(one, key=replace(one.key, place=Place(threads=1))) for one in planned.cases]
    results = replace(planned, cases=list(map(with_time, cases, [1, seconds])))
    assert results.speedup("mine", over="reference").verdict == verdict


def lines_to_resume_and_report(folder, count):
    """Count the lines that run to plan, resume and print so many finished rows."""
    folder.mkdir()
    files = write(folder, problem=PROBLEM, **{f"sample_{at}": SAME for at in range(count)})
    output = folder / "out.json"
    planned = tb.judge(*files, output=output, budget=1e-9)
    times = (1 + at / count for at in range(count + 1))
    replace(planned, cases=list(map(with_time, planned.cases, times))).save(output)
    lines = 0

    def note(*event):
        nonlocal lines
        lines += 1
        return note

    sys.settrace(note)  # It sees each line, and so each turn of a loop.
    try:
        assert main(["judge", *map(str, files), "-o", str(output), "--resume"]) == 0
    finally:
        sys.settrace(None)
    return lines


def test_many_solutions_are_planned_resumed_and_reported_in_linear_time(tmp_path):
    counts = (10, 20, 120, 220)  # The first run loads what the others need.
    _, few, more, most = (lines_to_resume_and_report(tmp_path / str(n), n) for n in counts)
    assert most - more < 1.01 * (more - few)
