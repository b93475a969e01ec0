"""A plugin's own kind of device, simulated with NumPy."""

from importlib.util import find_spec

import pytest

from support import BRIEFLY, cases_in, in_process, tensorbench

TWO_DEVICES = """
    import os, pathlib, time
    from tensorbench.cpu.device import Cpu

    HERE = pathlib.Path(__file__).parent

    class Pair(Cpu):
        name = "pair"
        is_host = False
        poisoned = False

        def discover(self):
            return [{"name": "left"}, {"name": "right"}]

        def open(self, index):
            Pair.index = index

        def measure(self, workload):
            workload.sample_calls(lambda: 1e-3 * (1 + self.index))
            return tb.Timing("scripted", {"batch_ns": 123, "pid": os.getpid()})

        def release(self):
            assert not Pair.poisoned

    mine = tb.Backend("mine", device="pair")

    @mine.implements("memcpy")
    def copy(problem, a, out):
        Pair.poisoned = len(a) == 2
        if tb.context().options["parallel_devices"]:
            (HERE / f"at-{Pair.index}").touch()
            while not (HERE / f"at-{1 - Pair.index}").exists():
                time.sleep(0.01)
        return lambda: np.copyto(out, a)

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]

    @tb.hookimpl
    def tensorbench_devices():
        return [Pair()]
"""


@pytest.fixture
def run(plugin, tmp_path):
    def with_arguments(*arguments):
        common = ["-p", plugin(TWO_DEVICES), "--backend", "mine", "-o", tmp_path / "r.json"]
        return tensorbench(*common, *BRIEFLY, *arguments), cases_in(tmp_path / "r.json")

    return with_arguments


@pytest.mark.parametrize("how", [[], ["--parallel-devices"]])
def test_every_device_is_measured(run, how):
    done, cases = run("-a", "N=1", *how)
    assert {name: case["ns_per_op"] for name, case in cases.items()} == pytest.approx(
        {"memcpy/1/mine/device:0": 1e6, "memcpy/1/mine/device:1": 2e6}
    )
    assert all((c["timing"], c["batch_ns"]) == ("scripted", 123) for c in cases.values())
    assert "pair device:1: right" in done.stdout
    assert "| batch ns |" in done.stdout


def test_a_device_that_cannot_be_released_gets_a_fresh_worker(run):
    _, cases = run("-a", "N=1,2,3", "-d", "1")
    first, poisoner, after = (case["pid"] for case in cases.values())
    assert first == poisoner != after


@pytest.mark.skipif(find_spec("cupy") is not None, reason="CuPy is installed")
def test_without_cupy_the_listing_says_how_to_get_it():
    assert "it needs cupy; to install: make bench-gpu" in in_process("--list").stdout
