"""However the parent ends, what was measured stays and no process does."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from support import BRIEFLY, COMMAND, cases_in

pytestmark = pytest.mark.slow

STUCK = """
    import pathlib, re, subprocess
    mine = tb.Backend("mine")

    @mine.implements("memcpy")
    def copy(problem, a, out):
        if len(a) == 80:
            subprocess.Popen(["sleep", "1000"])
            pathlib.Path(__file__).with_name("stuck").touch()
            re.match("(a+)+b", "a" * 100)  # never ends, and never lets go of the interpreter
        return lambda: np.copyto(out, a)

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]
"""


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run(plugin, tmp_path, number):
    output, first = tmp_path / "r.json", "memcpy/10/mine/threads:1"
    outputs = ["-o", output, "--csv", tmp_path / "r.csv"]
    parent = subprocess.Popen(
        [*COMMAND, "-p", plugin(STUCK), "memcpy", "--backend", "mine", *BRIEFLY, *outputs],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background jobs ignore Ctrl-C, and pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        eventually((tmp_path / "stuck").exists)
        eventually(lambda: cases_in(output)[first]["status"] == "ok")
        family = psutil.Process(parent.pid).children(recursive=True)
        os.killpg(parent.pid, number)
        stdout, stderr = parent.communicate(timeout=60)
    finally:
        parent.kill()

    assert len(family) == 3, "the worker, its child and its reaper"
    eventually(lambda: not any(map(alive, family)))
    assert [case["status"] for case in cases_in(output).values()] == ["ok", *["pending"] * 3]
    assert "Traceback" not in stderr
    if number != signal.SIGKILL:
        assert parent.returncode == 130
        assert "4 cases: 1 ok, 3 pending." in stdout
        assert (tmp_path / "r.csv").read_text().count(",pending,") == 3
