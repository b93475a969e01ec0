"""A run of KernelBench is judged by its files' names, scored, and written as its own results."""

import json
import re
from dataclasses import replace

import pytest

import tensorbench as tb
from judged import PROBLEM, SAME, problem_that, solution_that, write
from tensorbench_formats import exports


@pytest.mark.slow
def test_a_run_is_scored_and_exported(tmp_path):
    (level := tmp_path / "KernelBench/level1").mkdir(parents=True)
    (run := tmp_path / "run").mkdir()
    write(level, **{"1_Norm": PROBLEM, "2_Zero": problem_that("x * 0"), "3_Unsolved": PROBLEM})
    samples = {
        (1, 0): "\ufeff" + SAME,
        (1, 1): solution_that("x"),
        (1, 2): "```python",
        (1, 3): "import triton\n" + SAME,
        (2, 0): SAME,
    }
    write(run, **{f"level_1_problem_{p}_sample_{s}_kernel": t for (p, s), t in samples.items()})
    files = {name: tmp_path / name for name in ("kernelbench_json", "kernelbench_baseline")}
    results = tb.judge(level.parent, run, threads=[1], **files)
    assert [(case.benchmark, case.backend, case.status) for case in results.cases] == [
        ("1_Norm", "reference", "ok"),
        ("1_Norm", "sample_0", "ok"),
        ("1_Norm", "sample_1", "wrong"),
        ("1_Norm", "sample_2", "failed"),
        ("1_Norm", "sample_3", "skipped"),
        ("2_Zero", "reference", "ok"),
        ("2_Zero", "sample_0", "ok"),
    ]
    assert "The score leaves out 1 solution of problems that are no test" in repr(results)

    signatures = exports.RESULTS_SIGNATURE, exports.BASELINE_SIGNATURE
    assert all(map(re.match, signatures, (file.read_text() for file in files.values())))
    exported, baseline = (json.loads(file.read_text()) for file in files.values())
    assert list(exported) == ["1"]
    assert [(e["sample_id"], e["compiled"], e["correctness"]) for e in exported["1"]] == [
        (0, True, True),
        (1, True, False),
        (2, False, False),
    ]
    assert [one["runtime"] for one in exported["1"]] == [results.cases[1].ns_per_op / 1e6, -1, -1]
    assert "SyntaxError" in exported["1"][2]["metadata"]["compilation_error"]
    assert baseline["level1"]["1_Norm.py"]["mean"] == results.cases[0].ns_per_op / 1e6
    unnumbered = [replace(one, facts={**one.facts, "sample_id": [None]}) for one in results.cases]
    skip_first = [results.cases[0], unnumbered[4], unnumbered[1]]
    (entry,) = json.loads(exports.eval_results(replace(results, cases=skip_first)))["1"]
    assert entry["sample_id"] == 1
