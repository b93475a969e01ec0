"""What one solution does to its process costs only that solution."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import tensorbench as tb
from judged import PROBLEM, SAME, judge, solution_that, write
from tensorbench.cli.main import main
from tensorbench.judging.child import BUILD_NICENESS

pytestmark = pytest.mark.slow

BUILDER = """
    import os
    # from torch.utils import cpp_extension
    built = os.path.join(os.environ["TORCH_EXTENSIONS_DIR"], "built")
    if not os.path.exists(built):
        open({log!r}, "a").write("built\\n")
        open(built, "w").close()
    class ModelNew(Model): pass
"""
BAD_BUILD = """
    # from torch.utils import cpp_extension
    raise RuntimeError("Error building extension 'k': nvcc ...\\n/a/k.cu(3): error: expected a ;")
"""
DAEMON = """
import os, subprocess
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
open({note!r}, "w").write(f"{{os.getpid()}} {{child.pid}} {{os.getppid()}} {{os.getcwd()}}")
"""
STALLS_ONCE = """
if not os.path.exists({mark!r}):
    open({mark!r}, "w").close()
    child.wait()
"""
SELDOM_SAVING = """
from tensorbench import __main__
from tensorbench.results import file

file.MAX_TIME_SAVING = 1e-9  # As with thousands of cases, each save but the first is put off.
__main__.start()
"""

MISHAPS = {
    "raises": (solution_that("1 / 0"), "run", "ZeroDivisionError"),
    "bad_syntax": ("def (", "load", "SyntaxError"),
    "exits": ("import sys; sys.exit(3)", "load", "SystemExit: 3"),
    "quits": ("import os; os._exit(0)", "crash", "exited with status 0"),
    "aborts": ("import os\n" + solution_that("os.abort()"), "crash", "died of signal 6"),
    "does_not_build": (BAD_BUILD, "build", "it does not build: k.cu(3): error: expected a ;"),
    "kills_its_server": ("import os; os.kill(os.getppid(), 9)", "crash", "server"),
}


def are_gone(ids):
    """Wait for processes to end. One that nobody has reaped yet has ended too."""
    for _ in range(600):
        alive = {
            one.pid for one in psutil.process_iter(["status"]) if one.info["status"] != "zombie"
        }
        if alive.isdisjoint(ids):
            return True
        time.sleep(0.1)
    return False


def test_a_mishap_costs_only_that_solution(tmp_path):
    solutions = {name: source for name, (source, _, _) in MISHAPS.items()}
    solutions["floods"] = f"for _ in range(100): print('x' * 10**6)\n{SAME}"
    solutions["switches"] = "torch.set_default_dtype(torch.half); torch.relu = torch.abs\n" + SAME
    solutions["litters"] = "open('litter', 'w').close(); nn.Linear = None"
    solutions["last"] = f"import os; assert 'litter' not in os.listdir()\n{SAME}"
    server_last = dict(sorted(solutions.items(), key=lambda one: one[0] == "kills_its_server"))
    rows = judge(tmp_path, server_last | {"after_all": SAME})
    for name, (_, failure, cause) in MISHAPS.items():
        assert (rows[name].status, rows[name].facts["failure"]) == ("failed", (failure,)), name
        assert cause in rows[name].reason
    assert [rows[name].checked for name in ("floods", "last", "after_all")] == [True] * 3


def test_a_hang_is_killed_with_all_that_it_started(tmp_path):
    note = tmp_path / "note"
    hangs = DAEMON.format(note=str(note)) + "while True: print('alive')"
    rows = judge(tmp_path, {"hangs": hangs, "next": SAME}, kill_after=3)
    assert rows["hangs"].reason == "killed after 3 s without progress while being loaded"
    assert rows["next"].checked
    process, daemon, _, folder = note.read_text().split()
    assert are_gone({int(process), int(daemon)})
    assert not Path(folder).exists()


WARNS = """
    import warnings

    class ModelNew(Model):
        def forward(self, x):
            with warnings.catch_warnings():
                warnings.warn("mind the gap")
            return super().forward(x)
"""


def test_a_warning_of_every_call_is_shown_once(tmp_path, capsys):
    assert main(["judge", *map(str, write(tmp_path, problem=PROBLEM, warns=WARNS))]) == 0
    assert capsys.readouterr().err.count("UserWarning: mind the gap") == 1


CROWDED = """
    import os, subprocess, sys

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for _ in range(3):
        subprocess.Popen([sys.executable, "-c", "while True: pass"])

    class ModelNew(Model):
        def forward(self, x):
            sum(range(10**6))
            return super().forward(x)
"""


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="Linux does not count it")
def test_a_time_that_other_work_has_stretched_says_so_and_shows_no_speed_up(tmp_path):
    results = tb.judge(*write(tmp_path, problem=PROBLEM, crowded=CROWDED), threads=[1])
    assert "other work kept it waiting for cores" in results["crowded"].remarks
    assert results.speedup("reference", over="crowded").verdict == "unsure"


def test_a_source_is_built_once(tmp_path):
    builder = BUILDER.format(log=str(tmp_path / "log"))
    for solutions in ({"one": builder, "copy": builder}, {"later": builder}):
        assert all(row.checked for row in judge(tmp_path, solutions).values())
    assert (tmp_path / "log").read_text() == "built\n"


BUILDS_LATE = """
    from torch.utils.cpp_extension import load_inline

    class ModelNew(Model):
        def {method}(self, argument):
            try:
                load_inline("late", "#error no good", no_implicit_headers=True)
            except (RuntimeError, ImportError) as error:
                open({log!r}, "a").write(str(error))
            return super().{method}(argument)
"""
COMPILER = '#!/bin/sh\ncase "$*" in *main.cpp*) nice >> {log};; esac\nexec c++ "$@"\n'


@pytest.mark.skipif(not (shutil.which("ninja") and shutil.which("c++")), reason="needs a compiler")
def test_a_late_build_is_made_ahead_and_only_then_even_if_it_fails(tmp_path, monkeypatch):
    compiler, priorities, errors = (tmp_path / name for name in ("c++", "priorities", "errors"))
    compiler.write_text(COMPILER.format(log=priorities))
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    late = {m: BUILDS_LATE.format(method=m, log=str(errors)) for m in ("__init__", "forward")}
    rows = judge(tmp_path, late)
    assert all(row.checked for row in rows.values())
    assert priorities.read_text().split() == [str(BUILD_NICENESS)] * 2
    assert errors.read_text().count("Error building extension") == 4


def test_later_calls_reuse_the_worker(tmp_path):
    servers = []
    for _ in range(2):
        judge(tmp_path, {"tells": DAEMON.format(note=str(tmp_path / "note")) + SAME})
        servers.append((tmp_path / "note").read_text().split()[2])
    assert servers[0] == servers[1]


def test_killing_the_run_loses_only_the_solution_in_flight_and_leaves_no_process(tmp_path):
    note, output = tmp_path / "note", tmp_path / "out.json"
    stalls = DAEMON.format(note=str(note)) + STALLS_ONCE.format(mark=str(tmp_path / "mark"))
    files = write(tmp_path, problem=PROBLEM, first=SAME, stalls=stalls + SAME, last=SAME)
    command = [
        sys.executable,
        "-c",
        SELDOM_SAVING,
        "judge",
        *files,
        "--threads=1",
        "-q",
        "-o",
        output,
    ]
    with subprocess.Popen(command) as run:
        while not (tmp_path / "mark").exists() and run.poll() is None:
            time.sleep(0.1)
        family = {one.pid for one in psutil.Process(run.pid).children(recursive=True)}
        assert '"inputs"' not in "".join(one.read_text() for one in tmp_path.glob("out.json*"))
        run.send_signal(signal.SIGKILL)
    assert are_gone(family)

    resumed = tb.judge(*files, threads=[1], output=output, resume=True)
    assert all(case.checked for case in resumed.cases)
    # Only the rows that were judged anew have their seeds, which the killed run still kept secret.
    assert ["seeds" in case.facts for case in resumed.cases] == [False, False, True, True]
    assert [one.name for one in tmp_path.glob("out.json*")] == ["out.json"]


SLOW_TO_START = """
    import itertools, time
    from pathlib import Path

    starting = Path({folder!r}, "starting")

    class Watching(tb.Task):
        name, modules = "watching", ()

        def prepare(self, setup):
            if not setup.seed:  # Only a solution's process is prepared without one.
                starting.touch()
                time.sleep(0.5)
                starting.unlink()

        def reference(self, setup):
            calls = itertools.count()

            def doubled(x):
                if next(calls) > 1 and starting.exists():
                    starting.with_name("disturbed").touch()
                return 2 * x

            return doubled

        def inputs(self, setup):
            return [np.random.default_rng(setup.seed).random(256, np.float32)]

        def is_close(self, xp, actual, expected, setup):
            return actual == expected

    class Same(tb.Solution):
        name, content = "same", ""

        def load(self, task, setup):
            return task.reference(setup)

    class Own(tb.Format):
        name = "own"

        def read(self, problems, solutions):
            return [(Watching(), [Same()])]

    @tb.hookimpl
    def tensorbench_formats():
        return [Own()]
"""


def test_nothing_is_timed_while_the_next_process_starts_its_device(tmp_path, plugin):
    rows = judge(tmp_path, {}, plugins=[plugin(SLOW_TO_START.format(folder=str(tmp_path)))])
    assert [row.checked for row in rows.values()] == [True, True]
    assert not (tmp_path / "disturbed").exists()
