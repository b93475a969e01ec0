"""What goes wrong around a run costs neither its rounds, nor its exports, nor an earlier run's."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from end_to_end.test_interruption import alive, eventually
from end_to_end.test_long_runs import LocalCluster
from records import record, results
from support import BRIEFLY, COMMAND, cases_in, in_process, tensorbench
from tensorbench.report.export import csv
from tensorbench.results.file import dumps
from tensorbench.runner import slurm

pytestmark = pytest.mark.slow

SCRIPTED = """
    import os, pathlib, time
    here = pathlib.Path(__file__).parent
    mine = tb.Backend("mine")

    def wait():
        (here / "waiting").touch()
        while not (here / "go").exists():
            time.sleep(0.02)

    @mine.implements("memcpy")
    def copy(problem, a, out):
        with (here / "log").open("a") as log:
            log.write(str(len(a)))
            step = here / f"step{log.tell()}"
        exec(step.read_text() if step.exists() else "")
        return lambda: np.copyto(out, a)

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]
"""
SELECTION = ["-p", "mine.py", "memcpy", "-a", "N=1,2", "--backend", "mine", *BRIEFLY]
RUN = [*SELECTION, "-o", "r.json", "--csv", "r.csv"]


@pytest.fixture(autouse=True)
def at_set_up(plugin, tmp_path, monkeypatch):
    """Have the plugin do something at its n-th set-up, among those of all workers."""
    monkeypatch.chdir(tmp_path)
    plugin(SCRIPTED)
    return lambda number, code: (tmp_path / f"step{number}").write_text(code)


def states():
    return [(case["status"], case["rounds_done"]) for case in cases_in("r.json").values()]


@contextmanager
def waiting(folder, *arguments, **keywords):
    """Start the command, and yield it once its plugin has called `wait`."""
    with subprocess.Popen([*COMMAND, *arguments], start_new_session=True, **keywords) as parent:
        try:
            eventually((folder / "waiting").exists)
            yield parent
        finally:
            parent.kill()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("def half(", "cannot load the plugin 'mine.py': SyntaxError"),
        pytest.param("", "no longer offer the backend mine", marks=pytest.mark.slow),
        pytest.param("import os; os._exit(3)", "exited with status 3", marks=pytest.mark.slow),
    ],
)
def test_a_worker_that_cannot_start_stops_the_run(at_set_up, plugin, edit, cause):
    at_set_up(2, f"(here / 'mine.py').write_text({edit!r})")
    done = in_process(*RUN, "--rounds", "2")
    line = done.stderr.splitlines()[-1]
    assert line.startswith("tensorbench: a worker could not start: ")
    assert cause in line
    assert (done.returncode, states()) == (2, [("ok", 1)] * 2)

    plugin(SCRIPTED)
    assert in_process(*RUN, "--rounds", "2", "--resume").returncode == 0
    assert states() == [("ok", 2)] * 2


@pytest.mark.parametrize("where", [[], pytest.param(["--slurm", "1"], marks=pytest.mark.slow)])
def test_a_kernel_out_of_memory_fails_and_can_be_retried(at_set_up, tmp_path, monkeypatch, where):
    monkeypatch.setattr(slurm, "Cluster", LocalCluster)
    at_set_up(2, "raise MemoryError('a leak')")
    done = in_process(*RUN, *where)
    assert (done.returncode, states()) == (1, [("ok", 1), ("failed", 0)])
    assert "MemoryError: a leak" in done.stdout
    assert in_process(*RUN, *where, "--resume").returncode == 1
    assert in_process(*RUN, *where, "--retry-failed").returncode == 0
    assert (states(), (tmp_path / "log").read_text()) == ([("ok", 1)] * 2, "122")


def test_tensors_that_cannot_be_allocated_are_skipped(plugin):
    full = plugin(
        """
        from tensorbench.cpu.device import Cpu
        import sys

        def allocate(self, nbytes):
            raise MemoryError

        if sys.argv[0].endswith("worker.py"):
            Cpu.allocate = allocate
    """,
        name="full.py",
    )
    assert (in_process(*RUN, "-p", full).returncode, states()) == (0, [("skipped", 0)] * 2)


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_old_files_stay_until_something_is_timed(at_set_up, tmp_path, number):
    old = [tmp_path / "r.json", tmp_path / "r.csv"]
    texts = [dumps(results(record())), csv.render(results(record()))]
    for path, text in zip(old, texts, strict=True):
        path.write_text(text)
    at_set_up(1, "raise tb.Unsupported('no news')")
    at_set_up(2, "wait()")
    with waiting(tmp_path, *RUN) as parent:
        assert "another run is writing it" in in_process(*RUN).stderr
        parent.send_signal(number)
        parent.wait(60)
    assert [path.read_bytes().decode() for path in old] == texts
    assert (in_process(*RUN).returncode, states()) == (0, [("ok", 1)] * 2)
    assert not list(tmp_path.glob(".tensorbench*"))


def test_old_files_outlast_a_slurm_run_that_timed_nothing(at_set_up, tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "Cluster", LocalCluster)
    assert in_process(*RUN, "--slurm", "1").returncode == 0
    files = [tmp_path / name for name in ("r.json", "r.csv", "r.json.shards/1-of-1.json")]
    before = [path.read_text() for path in files]
    at_set_up(3, "os.kill(os.getppid(), 9); wait()")
    assert in_process(*RUN, "--slurm", "1").returncode == 1
    assert [path.read_text() for path in files] == before


def test_a_suspended_case_does_not_fail_and_is_measured_again(at_set_up, tmp_path):
    at_set_up(2, "wait()")
    with waiting(tmp_path, *RUN) as parent:
        family = [psutil.Process(parent.pid), *psutil.Process(parent.pid).children(recursive=True)]
        for process in family:
            process.suspend()
        eventually(lambda: all(one.status() == psutil.STATUS_STOPPED for one in family))
        for process in family:
            process.resume()
        (tmp_path / "go").touch()
        assert parent.wait(60) == 0
    assert (states(), (tmp_path / "log").read_text()) == ([("ok", 1)] * 2, "122")


def test_a_run_goes_on_when_its_reader_has_had_enough(at_set_up, tmp_path):
    at_set_up(1, "wait(); print('something to pass on')")
    both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with waiting(tmp_path, *RUN, "--rounds", "2", **both) as parent:
        parent.stdout.close()
        (tmp_path / "go").touch()
        assert parent.wait(60) == 1
    assert states() == [("ok", 2)] * 2
    assert (tmp_path / "r.csv").read_text().count(",ok,") == 2


def test_a_run_needs_no_standard_error():
    done = tensorbench(*RUN, preexec_fn=lambda: os.close(2))
    assert (done.returncode, states()) == (0, [("ok", 1)] * 2)


@pytest.mark.parametrize(("hangs_up", "timed"), [(True, 1), (False, 2)])
def test_closing_the_terminal_leaves_the_exports(at_set_up, tmp_path, hangs_up, timed):
    def attach():
        signal.signal(signal.SIGHUP, signal.SIG_DFL if hangs_up else signal.SIG_IGN)
        os.login_tty(terminal)

    at_set_up(2, "wait()")
    window, terminal = pty.openpty()
    with waiting(tmp_path, *RUN, preexec_fn=attach, env={**os.environ, "TERM": "xterm"}) as parent:
        os.close(window)
        os.close(terminal)
        if not hangs_up:
            (tmp_path / "go").touch()
        parent.wait(60)
    assert states().count(("ok", 1)) == (tmp_path / "r.csv").read_text().count(",ok,") == timed


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_killing_a_comparison_leaves_no_process(at_set_up, tmp_path, number):
    at_set_up(1, "wait()")
    with waiting(tmp_path, "compare", "--run", *[sys.executable] * 2, *SELECTION) as parent:
        family = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(number)
    assert len(family) == 4, "a run and a worker, each with its reaper"
    eventually(lambda: not any(map(alive, family)))
