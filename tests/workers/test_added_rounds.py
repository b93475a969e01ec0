"""A default run adds rounds to the cases whose rounds disagree."""

import json
from dataclasses import replace

import pytest

from records import record
from support import cases_in, in_process, options
from tensorbench.workers.added_rounds import extended

RUN = ["^memcpy/", "-a", "N=1,2,3", "--backend", "numpy", "--threads", "1", "-o", "r.json"]
NS = {1: [100] * 9, 2: [100, 180, 101, 102, 190, 103, 1, 1, 1], 3: [100 * 2**k for k in range(9)]}


@pytest.fixture
def run(workers, tmp_path):
    """Runs on workers that answer with the times above, and is interrupted after `jobs`."""
    workers.call = lambda job: NS[job.case.point["N"]][job.round_index] * 1e-9

    def run(*more, jobs=100):
        workers.interrupt_after = len(workers.jobs) + jobs
        done = in_process(*RUN, *more, cwd=tmp_path)
        cases = cases_in(tmp_path / "r.json").values()
        return done, [(case["rounds_done"], case["rounds_planned"]) for case in cases]

    return run


def test_rounds_are_added_until_four_agree_or_there_are_nine(run, tmp_path):
    done, rounds = run()
    assert rounds == [(3, 3), (6, 6), (9, 9)]
    assert "round 3 of 3\nround 4, for noisy cases\n" in done.stderr
    assert "interrupted" not in done.stdout
    for_pyperf = json.loads((tmp_path / "r.json").read_text())["benchmarks"]
    assert [len(benchmark["runs"]) for benchmark in for_pyperf] == [3, 3, 3]


def test_added_rounds_resume(run):
    assert run(jobs=12)[1] == [(3, 3), (5, 6), (4, 5)]
    assert run("--resume", jobs=6)[1] == [(3, 3), (6, 6), (9, 9)]
    assert run("--resume", jobs=0)[0].returncode == 0


def disturbed(ns=100):
    return replace(record("x", "b", [ns], [2 * ns], [ns]), rounds_planned=3)


@pytest.mark.parametrize(
    "given",
    ["--rounds=3", "--quick", "--max-time=1", "--timeout=1", "--stopping-criterion=sample-count"],
)
def test_no_round_is_added_to_what_the_user_fixed(given):
    assert extended(disturbed(), options(given), 0.3) == disturbed()


def test_only_cheap_rounds_are_added():
    def planned(made, seconds):
        return extended(made, options(), seconds).rounds_planned

    assert planned(disturbed(), 8) == 4
    assert planned(disturbed(), 20) == 3
    assert planned(replace(disturbed(), rounds_added=1), 8) == 3
    assert planned(disturbed(ns=1e9), 2) == 3


def test_an_added_round_samples_briefly(run, workers):
    run()
    noisy = [job.options for job in workers.jobs if job.case.point["N"] == 2]
    assert [one["max_time"] for one in noisy] == [None] * 3 + [pytest.approx(0.05)] * 3
