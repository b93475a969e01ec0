import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import pyperf
import pytest

from records import MACHINE, record, results
from tensorbench.report.export import csv as csv_export
from tensorbench.report.export import frame
from tensorbench.report.export import google as google_json
from tensorbench.report.export import nvbench as nvbench_json
from tensorbench.report.table import cases as table
from tensorbench.results import file, machines, merging


def on(host, *records, cpu="CPU", **settings):
    made = results(*records)
    machine = {**MACHINE, "hostname": host, "cpu": cpu, "pyperf": {"hostname": host}}
    return replace(made, machines=[machine], settings={**made.settings, **settings})


def merge(*parts):
    return merging.merge([(Path(f"{index}.json"), part) for index, part in enumerate(parts)])


def rows(merged):
    labels = machines.labels(merged.machines)
    return [
        (r.problem, labels[r.machine], r.ns_per_op and round(r.ns_per_op)) for r in merged.cases
    ]


def test_each_row_keeps_its_machine_and_its_own_time():
    a = on("a", record("x", "b", [100]), record("y", "b", [1]))
    merged = merge(a, on("b", record("x", "b", [300])))
    assert rows(merged) == [("x", "a", 100), ("x", "b", 300), ("y", "a", 1)]


def test_one_machines_shards_share_its_entry():
    merged = merge(on("a", record("x", "b", [1])), on("a", record("y", "b", [2])))
    assert rows(merged) == [("x", "a", 1), ("y", "a", 2)]


def test_two_runs_on_one_machine_are_told_apart_by_their_files():
    merged = merge(on("a", record("x", "b", [1])), on("a", record("x", "b", [2])))
    assert rows(merged) == [("x", "a (0.json)", 1), ("x", "a (1.json)", 2)]


@pytest.mark.parametrize("order", [1, -1])
def test_a_copy_or_an_earlier_state_of_a_run_adds_nothing(order):
    whole = on("a", record("x", "b", [1], [3]), record("y", "b", [5]))
    partial = on("a", record("x", "b", [1]), record("y", "b"))
    assert rows(merge(*[whole, whole, partial][::order])) == [("x", "a", 2), ("y", "a", 5)]


def test_a_row_keeps_the_options_that_it_ran_with():
    merged = merge(on("a", record("x", "b", [1])), on("a", record("y", "b", [1]), timeout=3))
    assert [{**merged.settings, **r.settings}["timeout"] for r in merged.cases] == [15, 3]


def test_missing_shards_are_named_until_they_are_merged():
    def shard(number, plan="p"):
        return on("a", record(f"x{number}", "b", [1]), shard=f"{number}/4", plan=plan)

    half = merge(shard(1), shard(3))
    assert half.settings["incomplete"] == ["incomplete: no shard 2/4, 4/4"]
    assert "no shard 2/4, 4/4" in table.render(half)
    assert merge(half, shard(2), shard(4)).settings["incomplete"] == []
    (warning,) = merge(half, shard(2, "q"), shard(4, "q")).settings["incomplete"]
    assert "different selections" in warning


def test_unlike_machines_are_never_averaged_together():
    def contest(problem, slower):
        return record(problem, "fast", [100]), record(problem, "slow", [slower])

    a, b = on("a", *contest("x", 400)), on("b", *contest("y", 1600))
    assert "At threads:1, fast is 8.00x" in table.render(merge(a, b))
    text = table.render(merge(a, on("b", *contest("x", 800), cpu="Other")))
    assert "At threads:1 on a, fast is 4.00x" in text
    assert "At threads:1 on b, fast is 8.00x" in text
    assert [line.split("|")[-2].strip() for line in text.splitlines()[2:6]] == [
        "best",
        "4.00x",
        "best",
        "8.00x",
    ]


def test_every_format_tells_the_machines_apart():
    merged = merge(on("a", record("x", "b", [100])), on("b", record("x", "b", [300])))
    names = ["x/b/threads:1 @a", "x/b/threads:1 @b"]
    assert pyperf.BenchmarkSuite.loads(file.dumps(merged)).get_benchmark_names() == names
    assert [row["name"] for row in json.loads(google_json.render(merged))["benchmarks"]] == names
    assert [r["Machine"] for r in csv.DictReader(io.StringIO(csv_export.render(merged)))] == [*"ab"]
    (benchmark,) = json.loads(nvbench_json.render(merged))["benchmarks"]
    assert [state["axis_values"][-1]["value"] for state in benchmark["states"]] == ["a", "b"]


def test_another_machines_file_leaves_rivals_side_by_side():
    rivals = on("a", record("x", "b", [1]), record("x", "c", [2]))
    assert merging.is_one_run(merge(rivals, on("other", record("y", "b", [1]))))
    assert not merging.is_one_run(merge(rivals, on("a", record("x", "d", [1]))))


def test_rows_that_share_a_machine_keep_their_own_revisions():
    def labelled(label):
        made = results(record(label, "numpy", [1]))
        return replace(made, machines=[{**MACHINE, "revision": {"label": label}}])

    merged = merge(*map(labelled, "abc"))
    assert len(merged.machines) == 1
    assert frame.columns(merged)["label"] == ["a", "b", "c"]
