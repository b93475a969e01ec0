import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from support import in_process, tensorbench

pytestmark = pytest.mark.skipif(
    not (find_spec("tensorbench_torch") and find_spec("torch")),
    reason="tensorbench-torch or PyTorch is not installed",
)

BACKENDS = ["torch", pytest.param("torch-cuda", marks=pytest.mark.gpu)]
DTYPES = ["float32", "float64", "float16", "bfloat16"]

LAYERS = """
    Layer = tb.ops.ConvolutionLayer
    SHAPES = {
        "plain": dict(x=(2, 8, 9, 11), w=(16, 8, 3, 3), padding=1),
        "large": dict(x=(8, 32, 40, 40), w=(8, 32, 1, 1)),
        "strided": dict(x=(2, 3, 13, 12), w=(4, 3, 3, 2), stride=(2, 3), dilation=(2, 1)),
        "depthwise": dict(x=(2, 8, 7, 7), w=(8, 1, 3, 3), groups=8),
        "line": dict(x=(2, 3, 17), w=(5, 3, 4)),
        "volume": dict(x=(1, 2, 5, 6, 7), w=(3, 2, 2, 3, 2)),
        "flipped": dict(x=(2, 3, 8, 8), w=(4, 3, 3, 2), flipped=True),
        "scaled": dict(x=(2, 3, 8, 8), w=(4, 3, 3, 2), alpha=2),
        "blended": dict(x=(2, 3, 8, 8), w=(4, 3, 3, 2), alpha=2, beta=0.5),
    }

    def layer(shape, direction, layout):
        return Layer(**SHAPES[shape], direction=direction, layout=layout)

    def transform(to):
        return tb.ops.LayoutTransform((2, 3, 5, 7), to)

    LAYOUTS = ["nchw", "nhwc"]
    layers = tb.op_benchmark("trial_layer", layer).axis("shape", list(SHAPES))
    layers.axis("direction", Layer.DIRECTIONS).axis("layout", LAYOUTS)
    tb.op_benchmark("trial_transform", transform).axis("to", LAYOUTS)
"""


@pytest.mark.slow
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("backend", BACKENDS)
def test_every_operation_is_right(run_suite, backend, dtype):
    assert run_suite(backend, dtype, [1, 5, 211]) == {}


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_transformers_operations_at_awkward_sizes(backend):
    operations = "^(linear|batchedContraction|softmax|layerNorm|addRmsNorm|swiglu|attention|gather)"
    types = "_(float32|bfloat16|int8|float8_e4m3fn)/"
    done = tensorbench("check", f"{operations}.*{types}", "--backend", backend, "--threads", "1")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "of 188 problems" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_layers_in_every_direction_and_layout(run, plugin, backend):
    cases = run(backend, "-p", plugin(LAYERS), "^trial_.*(threads:1|device:0)")
    assert [case["status"] for case in cases.values()] == ["ok"] * (9 * 3 * 2 + 2)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_transposed_operands(run, plugin, backend):
    products = plugin("""
        def product(n):
            return tb.ops.TransposedContraction(n, 7, 5, a_t=True, b_t=True)

        tb.op_benchmark("trial_product", product).arg(9)
    """)
    cases = run(backend, "-p", products, "^trial_.*(threads:1|device:0)")
    assert [case["status"] for case in cases.values()] == ["ok"]


@pytest.mark.gpu
def test_a_packed_layer_needs_no_copy_on_the_gpu(run, plugin):
    cases = run("torch-cuda", "-p", plugin(LAYERS), "^trial_layer/shape:(plain|large)")
    forms = {case["notes"]["form"] for case in cases.values()}
    assert forms == {"cudnn_convolution", "convolution, allocated in out"}


@pytest.mark.gpu
def test_tf32_is_used_only_when_the_name_says_so(run):
    cases = run("torch-cuda", "contraction_NxNxN/640/.*device:0", "-a", "math=[strict,tf32]")
    error = {"tf32" in name: case["error"] for name, case in cases.items()}
    assert error[True] > 10 * error[False]


@pytest.mark.slow
def test_another_plugin_adds_an_operation(run, readme_example):
    plugin = readme_example("tensorbench-torch", "python", "mine.py")
    cases = run("mine,torch", "-p", plugin, "logSoftmax/64")
    ran = {name.removeprefix("logSoftmax/64/") for name, c in cases.items() if c["status"] == "ok"}
    assert ran == {"mine/threads:1", "torch/threads:1", "torch/threads:2"}


@pytest.mark.slow
@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs to pin to"
)
def test_threads_get_a_cpu_each(run, plugin):
    looks = plugin("""
        import os
        import tensorbench_torch

        class Copy(tb.ops.Memcpy):
            name = "watched"

        tb.op_benchmark("watched", Copy).arg(1000)

        @tensorbench_torch.implements("watched")
        def watched(problem, a, out):
            out.copy_(a)
            masks = (os.sched_getaffinity(int(t)) for t in os.listdir("/proc/self/task"))
            tb.context().note("pinned", len({min(mask) for mask in masks if len(mask) == 1}))
            return lambda: out.copy_(a)
    """)
    (case,) = run("torch", "-p", looks, "watched.*threads:2").values()
    assert case["notes"]["pinned"] == "2"


def test_it_runs_only_when_named():
    listed = in_process("memcpy", "--list-cases").stdout
    assert "/numpy/" in listed
    assert "/torch" not in listed


def test_importing_the_plugin_does_not_load_pytorch():
    code = (
        "import sys, tensorbench_torch as t; t.cuda.unavailable({}); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
