"""A worker runs any picklable job, and the parent learns what was running if that fails."""

from contextlib import ExitStack
from functools import partial
from itertools import accumulate, count
from types import SimpleNamespace

import pytest

from tensorbench.workers.messages import JobFailed, Progress
from tensorbench.workers.process import TICK, Watchdog, WorkerProcess
from workers import jobs

NEVER = 600
"""No worker is silent for this many seconds."""


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started():
            process = WorkerProcess([])
            stack.callback(process.kill)
            return process

        yield started


def solutions(folder, **bodies):
    for name, body in bodies.items():
        (folder / f"{name}.py").write_text(f"import os, signal\ndef solve():\n    {body}\n")
    return [folder / f"{name}.py" for name in bodies]


def test_a_users_files_are_run_again_without_each_one_that_fails(start, tmp_path):
    paths = solutions(
        tmp_path,
        first="return 1",
        raises="raise KeyError('tile')",
        crashes="os.kill(os.getpid(), signal.SIGKILL)",
        last="return 2",
    )
    process, failures = start(), {}
    for _ in range(2):
        with pytest.raises(JobFailed) as failure:
            process.run(partial(jobs.run_files, paths), NEVER)
        culprit = failure.value.progress.running
        failures[culprit] = str(failure.value)
        paths.remove(tmp_path / f"{culprit}.py")
    assert start().run(partial(jobs.run_files, paths), NEVER) == {"first": 1, "last": 2}
    assert failures["raises"] == "KeyError: 'tile' while being called"
    assert failures["crashes"].startswith("the worker died of signal 9")


def test_a_job_that_hangs_is_named(start, tmp_path, monkeypatch):
    process, hanging = start(), Progress("being called", "hangs")
    paths = solutions(tmp_path, first="return 1", hangs="signal.pause()")
    clock = accumulate(float(process.progress == hanging) for _ in count())
    monkeypatch.setattr("tensorbench.workers.process.monotonic", partial(next, clock))
    with pytest.raises(JobFailed, match="without progress while being called") as failure:
        process.run(partial(jobs.run_files, paths), kill_after=0.1)
    assert failure.value.progress == hanging


def test_only_silence_counts_against_a_job_and_no_suspension_does(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr("tensorbench.workers.process.monotonic", lambda: clock.now)
    watchdog = Watchdog(limit=2.5 * TICK)

    def has_expired_after(seconds):
        clock.now += seconds
        return watchdog.has_expired()

    assert [has_expired_after(seconds) for seconds in (TICK, 3600)] == [False, False]
    watchdog.reset()
    assert [has_expired_after(TICK) for _ in range(3)] == [False, False, True]


def test_a_worker_keeps_state_and_outlives_an_answer_that_cannot_be_sent(start):
    process = start()
    assert process.run(jobs.return_nothing, NEVER) is None
    assert process.run(jobs.count_visits, NEVER) == 1
    with pytest.raises(JobFailed, match="cannot pickle"):
        process.run(jobs.return_a_lock, NEVER)
    assert process.run(jobs.count_visits, NEVER) == 2
