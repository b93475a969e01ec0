"""In the command, a worker leaves nothing behind for its rival, and has no advantage over it."""

from types import SimpleNamespace

import pytest

from support import BRIEFLY, Clock, cases_in, tensorbench
from tensorbench.host import resources
from tensorbench.workers import worker

TWINS = '''
    import fcntl, hashlib, pathlib, threading

    HERE = pathlib.Path(__file__).parent
    twins = [tb.Backend(name, default=False) for name in ("left", "right")]

    def spin(lock):
        with lock:
            hashlib.pbkdf2_hmac("sha256", b"", b"", 1_500_000)

    def copy(problem, a, out):
        with (HERE / "operands").open("a") as log:
            print(a.ctypes.data % 4096, out.ctypes.data % 4096, a.sum(), file=log)
        pool = [threading.Thread()]

        def run():
            """Leave a thread spinning, and raise if the rival's still is."""
            if not pool[0].is_alive():
                lock = (HERE / "cores").open("w")
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                pool[0] = threading.Thread(target=spin, args=[lock])
                pool[0].start()
            np.copyto(out, a)

        return run

    for twin in twins:
        twin.implements("memcpy")(copy)

    @tb.hookimpl
    def tensorbench_backends():
        return twins
'''


@pytest.mark.slow
@pytest.mark.skipif(not resources.CAN_PIN, reason="only Linux shows which threads run")
def test_a_kernel_and_its_twin_get_like_operands_and_no_spinning_rival(plugin, tmp_path):
    selection = ["-p", plugin(TWINS), "memcpy", "-a", "N=8", "--backend", "left,right"]
    tensorbench(*selection, "--threads", 1, *BRIEFLY, "-o", tmp_path / "r.json")
    assert [case["status"] for case in cases_in(tmp_path / "r.json").values()] == ["ok", "ok"]
    left, right = (tmp_path / "operands").read_text().splitlines()
    assert left == right


@pytest.mark.parametrize(("spin", "stops"), [(0.1, True), (1e9, False)])
def test_a_spinning_thread_that_gets_no_core_is_still_waited_for(monkeypatch, spin, stops):
    clock = Clock()
    clock.spinning[1] = spin
    starved = SimpleNamespace(monotonic=clock.read, sleep=clock.spend, process_time=lambda: 0.0)
    monkeypatch.setattr(worker, "time", starved)
    monkeypatch.setattr(worker.Device, "host_clock", clock.host_clock)
    monkeypatch.setattr(worker.psutil.Process, "num_threads", lambda self: 2)
    assert worker.wait_until_idle() == stops
    assert 0.1 <= clock.now < 1
