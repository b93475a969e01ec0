"""Runs that are cut in time or in space: --resume, --shard with merge, and --slurm."""

import json
import os
import signal
import subprocess
from collections import Counter

import pytest

import tensorbench as tb
from judged import PROBLEM, SAME, write
from records import record, results
from support import BRIEFLY, cases_in, in_process, tensorbench
from tensorbench.results.file import dumps
from tensorbench.runner import job_array, slurm

COUNTING = """
    import os, pathlib, psutil, time
    here = pathlib.Path(__file__).parent
    mine = tb.Backend("mine")

    @mine.implements("memcpy")
    def copy(problem, a, out):
        log, fuse = here / "log", here / "fuse"
        if fuse.exists() and log.exists() and len(log.read_text().split()) == int(fuse.read_text()):
            fuse.unlink()
            while (here / "r.json").read_text().count('"stopped"') < len(log.read_text().split()):
                time.sleep(0.05)
            psutil.Process().parent().kill()
            time.sleep(60)
        with log.open("a") as file:
            print(len(a), file=file)
        return lambda: np.copyto(out, a)

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]
"""
SELECTION = ["memcpy|shuffling", "-a", "N=10,20,30", "--backend", "numpy", *BRIEFLY]


@pytest.fixture
def counted(plugin, tmp_path):
    arguments = ["-p", plugin(COUNTING), "memcpy", "-a", "N=1,2,3", "--backend", "mine", *BRIEFLY]

    def run(*more):
        return tensorbench(*arguments, "--rounds", "2", "-o", tmp_path / "r.json", *more)

    return run


@pytest.mark.slow
def test_a_killed_run_resumes_and_measures_each_round_once(counted, tmp_path):
    (tmp_path / "fuse").write_text("4")
    assert counted("--resume").returncode == -signal.SIGKILL
    before = cases_in(tmp_path / "r.json")
    assert [case["rounds_done"] for case in before.values()] == [2, 1, 1]
    assert "interrupted after 1 of 2 rounds" in before["memcpy/2/mine/threads:1"]["warnings"]

    done = counted("--resume", "--csv", tmp_path / "r.csv")
    assert done.returncode == 0, done.stderr
    assert Counter((tmp_path / "log").read_text().split()) == {"1": 2, "2": 2, "3": 2}
    for name, case in cases_in(tmp_path / "r.json").items():
        assert (case["rounds_done"], case["rounds"][0]) == (2, before[name]["rounds"][0])
    assert "interrupted" not in done.stdout


@pytest.mark.slow
def test_resuming_refuses_what_does_not_belong_and_leaves_it_alone(counted, tmp_path):
    output = tmp_path / "r.json"
    counted()
    text = output.read_text()
    elsewhere = json.loads(text)
    elsewhere["tensorbench"]["machines"][0]["cpu"] = "Other"
    for stored, more, cause in [
        (text, ["--rounds", "3"], "--rounds 2 against 3"),
        (text, ["--min-time", "0.05"], "--min-time 0.05 by default against 0.05"),
        (text, ["--benchmark_filter=-/3/"], "it has the case memcpy/3/mine/threads:1"),
        (json.dumps(elsewhere), [], "processor Other against"),
        (text[:100], [], "truncated"),
    ]:
        output.write_text(stored)
        done = counted("--resume", *more)
        (line,) = done.stderr.splitlines()
        assert (done.returncode, output.read_text()) == (2, stored)
        assert "r.json" in line
        assert cause in line


@pytest.mark.slow
def test_merged_shards_hold_exactly_the_cases_of_an_unsharded_run(tmp_path):
    parts = [tmp_path / f"{number}.json" for number in (3, 1, 2)]
    for path in parts:
        assert tensorbench(*SELECTION, "--shard", f"{path.stem}/3", "-o", path).returncode == 0
    done = in_process("merge", *parts, "-o", tmp_path / "all.json")
    assert (done.returncode, done.stderr) == (0, "")
    whole = in_process(*SELECTION, "--list-cases").stdout.split()
    assert list(cases_in(tmp_path / "all.json")) == whole
    assert [len(cases_in(path)) for path in parts] == [2, 2, 2]
    assert "no shard 2/3" in in_process("merge", *parts[:2], "-o", tmp_path / "some.json").stderr


def test_an_empty_shard_is_no_failure(tmp_path):
    done = in_process(*SELECTION, "--shard", "9/9", "-o", tmp_path / "r.json")
    assert (done.returncode, cases_in(tmp_path / "r.json")) == (0, {})
    assert "shard 9/9 is empty" in done.stderr


class LocalCluster(job_array.Cluster):
    def _new_executor(self, folder, sbatch_options):
        executor = pytest.importorskip("submitit").LocalExecutor(folder)
        executor.update_parameters(stderr_to_stdout=True)
        return executor

    def _unfinished(self, jobs):
        return [job for job in jobs if not job.done()]


@pytest.mark.slow
def test_a_slurm_run_names_a_lost_shard_and_resumes_only_that(plugin, tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "Cluster", LocalCluster)
    broken = plugin("""
        import os, sys
        if "--shard=2/3" in sys.argv and os.environ["BROKEN"]:
            raise OSError("this node is broken")
    """)
    output = tmp_path / "all.json"
    arguments = [*SELECTION, "-p", broken, "--slurm", "3", "-o", output]

    monkeypatch.setenv("BROKEN", "yes")
    done = in_process(*arguments)
    assert done.returncode == 1
    (loss,) = [line for line in done.stderr.splitlines() if "lost" in line]
    assert "shard 2/3 was lost" in loss
    assert "this node is broken" in loss
    survivors = cases_in(output)
    assert len(survivors) == 4

    done = in_process(*arguments, "--resume", "--rounds", "2")
    assert done.returncode == 2
    assert "cannot resume" in done.stderr
    assert in_process(*arguments, "--benchmark_filter=typo").returncode == 1, "and so loses nothing"
    monkeypatch.setenv("BROKEN", "")
    done = in_process("--kill-after", "99", *arguments, "--resume")
    assert done.returncode == 0
    assert "6 cases: 6 ok." in done.stdout
    assert all(cases_in(output)[n]["rounds"] == case["rounds"] for n, case in survivors.items())


@pytest.mark.slow
def test_solutions_are_judged_on_slurm(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(slurm, "Cluster", LocalCluster)
    files = write(tmp_path, problem=PROBLEM, mine=SAME)
    options = {"threads": [1], "math": {"mine": "tf32"}, "output": tmp_path / "r.json"}
    results = tb.judge(*files, slurm=2, **options)
    assert [(case.checked, case.math) for case in results.cases] == [(True, None), (True, "tf32")]
    assert results.settings["command"] == "judge"


def test_a_slurm_run_does_not_resume_a_file_that_it_did_not_make(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "Cluster", LocalCluster)
    output = tmp_path / "r.json"
    output.write_text(text := dumps(results(record())))
    done = in_process(*SELECTION, "--slurm", "1", "-o", output, "--resume")
    assert done.returncode == 2
    assert "was not merged from" in done.stderr
    assert output.read_text() == text


def test_the_job_array_is_exclusive_and_takes_sbatchs_options(tmp_path, monkeypatch):
    for name, script in {
        "sbatch": f'cp "$1" {tmp_path}/script; echo Submitted batch job 7',
        "srun": "",
        "squeue": "echo 7_1",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    cluster = job_array.Cluster(tmp_path / "logs", {"partition": "gpu", "mem-per-cpu": "2G"})
    jobs = cluster.submit(subprocess.call, ["true", "true"])
    flags = (tmp_path / "script").read_text().split()
    assert {"--exclusive", "--array=0-1%2", "--partition=gpu", "--mem-per-cpu=2G"} <= {*flags}
    assert not [flag for flag in flags if flag.startswith(("--time", "--mem="))]
    assert cluster._unfinished(jobs) == jobs[1:]


def test_without_slurm_nothing_runs_here_instead(tmp_path):
    bare = {**os.environ, "PATH": ""}
    done = tensorbench(*SELECTION, "--slurm", "2", "-o", tmp_path / "r.json", env=bare)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert done.stderr == "tensorbench: --slurm needs Slurm's sbatch, srun and squeue on the PATH\n"
