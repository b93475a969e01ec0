"""The order of a run, `--budget`, `--dry-run`, and compiling ahead."""

import pytest

import tensorbench as tb
from support import in_process
from tensorbench.cpu.device import Cpu

SIZES = [2000, *range(1, 12)]
SELECTION = {"axes": {"N": SIZES}, "backend": ["numba", "numpy"], "threads": [1], "quiet": True}
ARGUMENTS = ["^memcpy/", "-a", "N=1,2,3", "--backend", "numpy", "--threads", "1"]


def run(**options):
    return tb.run("^memcpy/", **SELECTION, **options)


def rounds(results):
    return [len(case.rounds) for case in results.cases]


def warning(results):
    return "".join(text for text in results.machines[0]["warnings"] if "--budget" in text)


def test_cheap_cases_run_first_and_the_results_keep_their_order(workers):
    results = run(rounds=1)
    expected = [(n, backend) for n in sorted(SIZES) for backend in ("numba", "numpy")]
    assert [(job.case.point["N"], job.case.key.backend) for job in workers.jobs] == expected
    assert [case.axes["N"] for case in results.cases[::2]] == SIZES


def test_an_ample_budget_gives_up_nothing(workers):
    results = run(budget="1m")
    assert (set(rounds(results)), warning(results)) == ({3}, "")


def test_rounds_are_given_up_first(workers):
    results = run(budget=14)
    assert 12 < workers.now <= 14
    assert set(rounds(results)) == {1, 2}
    assert rounds(results)[::2] == rounds(results)[1::2], "rivals have as many"
    assert warning(results).endswith(f"14s, the run dropped {72 - sum(rounds(results))} rounds")
    assert warning(results) in str(results)
    assert not any(case.unfinished or case.warnings for case in results.cases)


def test_sample_time_is_given_up_next(workers):
    results = run(budget=7)
    assert workers.now <= 7
    assert min(rounds(results)) == 1
    short = [case.name for case in results.cases if case.rounds[0].stopped == "budget"]
    assert short == sorted(
        (job.case.key.name for job in workers.jobs if job.options["max_time"]), key=short.index
    )
    assert warning(results).endswith(f" and took fewer samples of {len(short)} cases")


def test_the_costliest_cases_are_given_up_last_and_resume(workers, tmp_path):
    results = run(budget=3, output=tmp_path / "r.json")
    assert workers.now <= 3
    pending = [case.axes["N"] for case in results.cases if case.status == "pending"]
    assert min(pending) >= max(case.axes["N"] for case in results.cases if case.rounds)
    assert f"left {len(pending)} of 24 cases" in warning(tb.load(tmp_path / "r.json"))
    resumed = run(resume=True, output=tmp_path / "r.json")
    assert (set(rounds(resumed)), warning(resumed), len(workers.jobs)) == ({3}, "", 72)


def test_a_case_that_overruns_the_budget_is_stopped_and_stays_pending(workers):
    workers.call = lambda job: 500 if job.case.point["N"] == 2000 else 1e-6
    results = run(budget=60)
    assert 60 <= workers.now < 60.5
    assert [case.status for case in results.cases] == ["pending"] * 2 + ["ok"] * 22
    assert not workers.alive


@pytest.mark.parametrize("compiles", [False, True])
def test_once_a_backend_compiles_the_rest_is_compiled_ahead_on_all_cores(workers, compiles):
    workers.compiles = lambda job: compiles and job.case.key.name.startswith("memcpy/2/numba")
    run()
    ahead = sorted((job.case.point["N"], job.case.key.backend) for job, _ in workers.set_ups)
    assert ahead == [(n, "numba") for n in sorted(SIZES)[2:] if compiles]
    assert {cpu for _, (cpu,) in workers.set_ups} == ({0, 1} if compiles else set())
    assert not workers.overlaps


def test_a_dry_run_counts_and_estimates_and_touches_nothing(workers, tmp_path):
    done = in_process(*ARGUMENTS, "--dry-run", "--min-time=6", "-o", "r.json", cwd=tmp_path)
    assert done.stdout == "3 cases: 3 to run.\nThat takes about 23 s.\n"
    results = run(dry_run=True, rounds=3, output=tmp_path / "r.json")
    assert {case.status for case in results.cases} == {"pending"}
    assert not workers.jobs
    assert not list(tmp_path.iterdir())
    run(rounds=3)
    assert results.settings["expected_seconds"] == pytest.approx(workers.now, rel=0.4)


def test_a_dry_run_says_what_a_budget_would_give_up(workers):
    last = in_process(*ARGUMENTS, "--dry-run", "--budget=1.5s").stdout.splitlines()[-1]
    assert last.endswith("--budget 1.5s, it would measure fewer rounds and take fewer samples.")


@pytest.mark.parametrize("text", ["0s", "-1", "soon", "s", "inf", "nan", "1e308h", "5ms", ""])
def test_a_bad_budget_is_refused(text):
    done = in_process(f"--budget={text}")
    assert done.returncode == 2
    assert "expected a time above 0, such as 90s" in done.stderr


def test_a_resumed_run_says_what_it_found(workers, tmp_path):
    arguments = [*ARGUMENTS, "--rounds", "2", "-o", "r.json", "--resume"]
    assert "resuming" not in in_process(*arguments, cwd=tmp_path).stderr
    assert "r.json, which already holds 6 rounds" in in_process(*arguments, cwd=tmp_path).stderr


def test_checks_take_no_budget():
    assert "no check is ever given up" in in_process("check", "--budget=9s").stderr


@pytest.mark.parametrize("from_round", [0, 2])
@pytest.mark.parametrize("needs_it", ["numba", "numpy"])
def test_rivals_are_timed_again_by_the_method_that_one_needs(
    workers, monkeypatch, needs_it, from_round
):
    def timing(job):
        own = job.case.key.name.startswith(f"memcpy/2/{needs_it}") and job.round_index >= from_round
        return "traced" if own or job.options["timing"] == "traced" else "wall"

    workers.timing = timing
    workers.call = lambda job: 2e-6 if timing(job) == "traced" else 1e-6
    monkeypatch.setattr(Cpu, "common_timing", lambda _, all_: min(all_ - {"wall"}, default=None))
    for case in run(rounds=3):
        method, ns = ("traced", 2000) if case.axes["N"] == 2 else ("wall", 1000)
        assert (case.timing, case.medians) == (method, pytest.approx([ns] * 3))
