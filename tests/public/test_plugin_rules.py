"""Who competes with whom, what a row admits to, and how plugins see one another."""

import json
import sys
from pathlib import Path

import pytest

import tensorbench as tb
from support import in_process

BRIEFLY = {"quick": True, "max_time": 0.01}

SIMULATED = f"""
    import sys
    sys.path.append({str(Path(__file__).parent)!r})
    from whole_plugin import Abacus

    class Simulated(Abacus):
        def __init__(self, name):
            self.name = name

        def measure(self, workload):
            workload.sample_calls(lambda: Simulated.seconds)
            return tb.Timing("scripted")

    def backend(name, kind, seconds):
        made = tb.Backend(name, device=kind)

        @made.implements("memcpy")
        def copy(problem, a, out):
            Simulated.seconds = seconds
            return lambda: np.copyto(out, a)

        return made

    @tb.hookimpl
    def tensorbench_devices():
        return [Simulated("sim-cuda"), Simulated("sim-rocm")]

    @tb.hookimpl
    def tensorbench_backends():
        return [
            backend("green", "sim-cuda", 1e-3),
            backend("red", "sim-rocm", 2e-3),
            backend("pink", "sim-rocm", 6e-3),
        ]
"""


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def last_cells(results):
    """Of each row of the table, by its case's name."""
    rows = [line.strip("|").split("|") for line in str(results).splitlines() if line[:2] == "| "]
    return {row[0].strip(): row[-1].strip() for row in rows[1:]}


def test_two_kinds_of_device_with_one_number_are_never_rivals(plugin):
    backends = ["green", "red", "pink"]
    results = tb.run("^memcpy/10/", plugins=[plugin(SIMULATED)], backend=backends, **BRIEFLY)
    assert [(case.device_kind, case.device) for case in results.cases] == [
        ("sim-cuda", 0),
        ("sim-rocm", 0),
        ("sim-rocm", 0),
    ]
    assert list(last_cells(results).values()) == ["", "best", "3.00x"]
    (summary,) = [line for line in str(results).splitlines() if line.startswith("At ")]
    assert summary.startswith("At sim-rocm:0, red is 3.00x as fast as pink")


def test_a_device_reads_the_flag_that_its_plugin_took(plugin):
    source = SIMULATED.replace("Simulated.seconds)", 'workload.options["rounds"])')
    option = """
    @tb.hookimpl
    def tensorbench_options():
        return [tb.Option("--rounds", "the seconds of a call", float)]
    """
    path = plugin(source + option)
    (case,) = tb.run("^memcpy/10/", plugins=[path], backend="green", rounds=0.002, **BRIEFLY).cases
    assert (case.ns_per_op, len(case.rounds)) == (pytest.approx(2e6), 1)


def test_a_row_says_which_bound_its_method_got(plugin):
    path = plugin("""
        tb.op_benchmark("declared_copy", tb.ops.Memcpy).arg(4)
        tb.op_benchmark("declared_sum", tb.ops.Reduction).arg(4)
        mine = tb.Backend("mine")
        mine.axis("how", ["plain", "fft"], operations=["memcpy"], methods=["fft"])

        @mine.implements("memcpy")
        def copy(problem, a, out):
            return lambda: np.copyto(out, a)

        @mine.implements("reduction")
        def add(problem, a, out):
            return tb.Approximate(lambda: a.sum(axis=1, out=out), ["fft"])

        @tb.hookimpl
        def tensorbench_backends():
            return [mine]
    """)
    results = tb.run("^declared_", plugins=[path], backend=["mine"], **BRIEFLY)
    usual = "held to the usual bound: memcpy has no other for fft"
    assert [[text for text in case.warnings if "bound" in text] for case in results.cases] == [
        [],
        [usual],
        ["held to the wider bound of fft"],
    ]
    assert usual in str(results)
    assert "vs best" not in str(results), "an approximate row competed with a plain one"


WRAPPER = """
    @tb.hookimpl(wrapper=True)
    def tensorbench_backends():
        offers = yield
        return [[one for one in offer if one.name not in ("numba", "hidden")] for offer in offers]
"""
TWO_BACKENDS = """
    shown, hidden = tb.Backend("shown"), tb.Backend("hidden")
    shown.implements("memcpy")(print)
    hidden.implements("memcpy")(print)

    @tb.hookimpl
    def tensorbench_backends():
        return [shown, hidden]
"""


@pytest.mark.parametrize("order", [1, -1], ids=["loaded first", "loaded last"])
def test_a_wrapper_sees_the_offers_of_all_plugins(plugin, order):
    first, second = [plugin(WRAPPER, "wrapper.py"), plugin(TWO_BACKENDS)][::order]
    done = in_process("-p", first, "-p", second, "^memcpy/10/.*threads:1$", "--list-cases")
    assert done.stdout.split() == ["memcpy/10/numpy/threads:1", "memcpy/10/shown/threads:1"]


def test_an_unknown_key_of_defaults_gets_one_warning(plugin):
    path = plugin("""
        class Copy(tb.ops.Memcpy):
            defaults = {"min_samples": 3, "math": "tf32", "min_sample": 3}

        tb.op_benchmark("defaulted", Copy).arg(2).arg(3)
    """)
    done = in_process("-p", path, "^defaulted", "--backend", "numpy", "--list-cases")
    assert (done.returncode, len(done.stdout.split())) == (0, 2)
    assert done.stderr.splitlines() == [
        "warning: memcpy has a default for 'min_sample', which is no option or axis"
    ]


def test_an_options_example_reaches_the_help(plugin):
    path = plugin("""
        @tb.hookimpl
        def tensorbench_options():
            example = "tensorbench --tile 16"
            return [tb.Option("--tile", "tile size", tb.parsers.count, example=example)]
    """)
    assert "\n  tensorbench --tile 16\n" in in_process("-p", path, "--help").stdout
    refused = in_process("-p", path, "--tile", "0")
    assert (refused.returncode, "at least 1" in refused.stderr) == (2, True)


def test_list_json_has_the_parts_of_each_name():
    (case,) = json.loads(in_process("memcpy/10/numpy", "--list-json").stdout)
    assert (case["benchmark"], case["point"], case["backend"], case["place"]) == (
        "memcpy",
        [["N", "10"]],
        "numpy",
        ["cpu", 1, None],
    )
