import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(
    not (find_spec("tensorbench_jax") and find_spec("jax")),
    reason="tensorbench-jax or JAX is not installed",
)

BACKENDS = ["jax", pytest.param("jax-cuda", marks=pytest.mark.gpu)]
MODELS = "^(linear|batchedContraction|softmax|layerNorm|addRmsNorm|swiglu|attention|gather)/64/"


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_every_operation_is_right(run_suite, backend):
    assert run_suite(backend, "float32", [67], threads="2") == {}


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_transformers_operations_in_a_type_that_dlpack_lacks(run, backend):
    cases = run(backend, MODELS, "-a", "dtype=bfloat16", threads="1")
    assert [case["status"] for case in cases.values()] == ["ok"] * 8


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' names in /proc")
def test_the_cpu_has_the_rows_threads_and_reuses_its_result(run, plugin):
    looks = plugin("""
        from pathlib import Path
        import tensorbench_jax
        from tensorbench_jax.runtime import prepare_cpu

        class Copy(tb.ops.Memcpy):
            name = "watched"

        tb.op_benchmark("watched", Copy).arg(100)

        @tensorbench_jax.cpu.implements("watched", threaded=True)
        def watched(problem, a, out):
            prepare_cpu()
            from tensorbench_jax.compiler import Compiler

            kernel = Compiler([a], [out])(lambda a: a.copy())
            addresses = {kernel.run()[0].unsafe_buffer_pointer() for _ in range(3)}
            names = [file.read_text() for file in Path("/proc/self/task").glob("*/comm")]
            tb.context().note("addresses", len(addresses))
            tb.context().note("pool", sum("XLAEigen" in name for name in names))
            return kernel
    """)
    notes = [case["notes"] for case in run("jax", "-p", looks, "watched", threads="1,3").values()]
    assert [(one["pool"], one["addresses"]) for one in notes] == [("1", "1"), ("3", "1")]


@pytest.mark.gpu
def test_the_gpu_is_timed_behind_the_gate(run):
    (case,) = run("jax-cuda", "coeffWiseOp/5000/.*device:0").values()
    assert case["timing"] == "events"


def test_importing_the_plugin_does_not_load_jax():
    code = "import sys, tensorbench_jax as t; t.cuda.unavailable({}); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
