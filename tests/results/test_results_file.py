import json
import statistics
from pathlib import Path

import pyperf
import pytest

from records import record, results
from tensorbench.api import UsageError
from tensorbench.results import file
from tensorbench.results.outcomes import Unmeasured

ROUNDS = ([100, 110, 400], [200], [130, 150])


def test_figures_of_a_record():
    made = record("memcpy/640", "numba", *ROUNDS, flops=280)
    samples = [ns for one in ROUNDS for ns in one]
    assert made.ns_per_op == pytest.approx(140)
    assert made.iterations == 24
    assert made.mib_per_second == pytest.approx(1e9 / 140)
    assert made.gflops_per_second == pytest.approx(2)
    assert made.noise == pytest.approx(statistics.stdev(samples) / statistics.mean(samples))


def test_a_wrong_round_voids_the_earlier_ones():
    made = record("memcpy/640", "numba", *ROUNDS).after(Unmeasured("wrong", "why"))
    document = json.loads(file.dumps(results(made)))
    (case,) = document["tensorbench"]["cases"]
    assert (case["status"], case["reason"], case["ns_per_op"]) == ("wrong", "why", None)
    assert document["benchmarks"] == case["rounds"] == []


def test_the_file_is_a_pyperf_suite_with_one_value_a_round():
    text = file.dumps(results(record("memcpy/640", "numba", *ROUNDS), record("memcpy/80")))
    (benchmark,) = pyperf.BenchmarkSuite.loads(text)
    assert benchmark.get_name() == "memcpy/640/numba/threads:1"
    assert benchmark.get_values() == pytest.approx([110e-9, 200e-9, 140e-9])
    ours = json.loads(text)["tensorbench"]
    assert ours["format"] == 1
    assert [(c["status"], c["rounds_done"]) for c in ours["cases"]] == [("ok", 3), ("pending", 0)]


def test_every_field_of_format_1_is_still_written():
    released = Path(__file__).with_name("format-1.json")
    assert pyperf.BenchmarkSuite.load(str(released)).get_benchmark_names()
    then = json.loads(released.read_text())["tensorbench"]["cases"][0]
    written = file.dumps(results(record("memcpy/640", "numba", *ROUNDS)))
    (now,) = json.loads(written)["tensorbench"]["cases"]
    assert now.keys() >= then.keys()
    assert now["rounds"][0].keys() >= then["rounds"][0].keys()


def test_saving_takes_two_percent_of_the_time(tmp_path):
    times = iter([0, 1, 45, 50])
    autosave = file.Autosave(tmp_path / "r.json", results, lambda: next(times))
    autosave.save()
    assert (autosave.due, autosave.due) == (False, True)


def test_writing_makes_folders_follows_links_and_leaves_no_draft(tmp_path):
    target, link = tmp_path / "new" / "r.json", tmp_path / "link"
    link.symlink_to(target)
    file.write_atomically(link, "text")
    assert link.is_symlink()
    assert [path.read_text() for path in target.parent.iterdir()] == ["text"]


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(UsageError, match="not a regular file"):
        file.write_atomically(tmp_path, "text")
