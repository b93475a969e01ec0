"""Solutions in SOL-ExecBench's and FlashInfer-Bench's forms are judged, and exported."""

import json
import re
import shutil
from importlib.util import find_spec

import pytest

import tensorbench as tb
from defined import DEFINITION, MATRIX, sol_problem, solution, trace_set, workload
from tensorbench_formats import exports

pytestmark = pytest.mark.slow

RETURNS = "def run(x, w, shift):\n    return "
PASSES = """
    import torch
    def run(x, w, shift, y, z):
        torch.mul(x, w, out=y)
        torch.add(x, shift, out=z)
"""


def statuses(results):
    return {case.backend: case.status for case in results.cases}


def test_sol_execbench_solutions_may_return_or_fill_their_outputs(tmp_path):
    problem = sol_problem(tmp_path / "scaled")
    solution(problem, "as_tuple", RETURNS + "w * x, shift + x")
    solution(problem, "as_dict", RETURNS + "{'z': x + shift, 'y': x * w}")
    adds = "def run(x, w, shift, y, z):\n    y += x * w\n    z += x + shift"
    solution(problem, "adds_to_zeros", adds, passed=True)
    solution(problem, "no_weight", RETURNS + "x.clone(), x + shift")
    results = tb.judge(problem, problem, threads=[1])
    assert statuses(results) == {
        **dict.fromkeys(["reference", "as_tuple", "as_dict", "adds_to_zeros"], "ok"),
        "no_weight": "wrong",
    }
    case = results["as_dict"]
    assert (case.checked, case.benchmark, case.axes) == (True, "scaled", {"rows": 8})


def test_a_trace_set_is_judged_and_written_as_its_own_traces(tmp_path):
    root = trace_set(tmp_path / "set")
    two_files = {
        "main.py": "from .parts.scale import scale\n" + RETURNS + "scale(x, w), x + shift",
        "parts/scale.py": "def scale(x, w):\n    return x * w",
    }
    for name, sources, passed in [
        ("PASSED", PASSES, True),
        ("PASSED.2", two_files, False),
        ("INCORRECT_NUMERICAL", RETURNS + "x * w, x / 0", False),
        ("INCORRECT_SHAPE", RETURNS + "x * w, x[0]", False),
        ("RUNTIME_ERROR", RETURNS + "x * w", False),
        ("COMPILE_ERROR", "def run(:", False),
    ]:
        solution(root / "solutions", name, sources, passed, language="python")
    solution(root / "solutions", "skipped", "", language="fortran")
    results = tb.judge(
        root, root / "solutions", threads=[1], flashinfer_traces=tmp_path / "t.jsonl"
    )
    traces = list(map(json.loads, (tmp_path / "t.jsonl").read_text().splitlines()))
    assert len(traces) == 6
    assert re.match(exports.TRACES_SIGNATURE, (tmp_path / "t.jsonl").read_text())
    for trace in traces:
        found = trace["evaluation"]
        assert found["status"] == trace["solution"].removesuffix(".2"), found["log"]
        assert (trace["definition"], trace["workload"]) == ("scaled", workload())
        assert bool(found["performance"]) == (found["status"] == "PASSED")
        assert bool(found["correctness"]) == (found["status"] in ("PASSED", "INCORRECT_NUMERICAL"))
    by_name = {trace["solution"]: trace["evaluation"] for trace in traces}
    assert by_name["INCORRECT_NUMERICAL"]["correctness"]["max_absolute_error"] == "Infinity"
    assert by_name["PASSED"]["performance"]["latency_ms"] == results["PASSED"].ns_per_op / 1e6


def test_a_definition_may_make_its_own_inputs_and_return_a_number(tmp_path):
    reference = (
        "import torch\n"
        "def make(sizes, device):\n"
        "    return {'x': torch.rand(sizes['rows'], sizes['half'], device=device)}\n"
        "def run(x):\n"
        "    return x.sqrt(), x.max().item()"
    )
    half = MATRIX | {"shape": ["rows", "half"]}
    problem = sol_problem(
        tmp_path,
        workload(inputs={"x": {"type": "custom"}}),
        axes=DEFINITION["axes"] | {"half": {"type": "expr", "expression": "width // 2"}},
        inputs={"x": half},
        outputs={"y": half, "largest": {"shape": None, "dtype": "float32"}},
        reference=reference,
        custom_inputs_entrypoint="make",
    )
    mine = solution(tmp_path, "mine", "def run(x):\n    return x.abs().sqrt(), x.max()")
    case = tb.judge(problem, mine, threads=[1])["mine"]
    assert case.checked, case.remarks


def test_stored_inputs_are_read_and_missing_ones_are_a_skip(tmp_path):
    stored = pytest.importorskip("safetensors.torch")
    import torch

    def reading(rows, path):
        return workload(
            rows, inputs={"x": {"type": "safetensors", "path": path, "tensor_key": "k"}}
        )

    workloads = reading(8, "x.safetensors"), reading(4, "x.safetensors"), reading(2, "absent")
    root = trace_set(tmp_path, *workloads)
    stored.save_file({"k": torch.randn(8, 64)}, root / "x.safetensors")
    fits, too_large, absent = tb.judge(root, threads=[1]).cases
    assert fits.checked, fits.remarks
    assert "is float32[8, 64], but x must be float32[4, 64]" in too_large.reason
    assert (absent.status, "stored inputs are missing" in absent.reason) == ("skipped", True)


TVM = """
    #include <tvm/ffi/container/tensor.h>
    #include <tvm/ffi/function.h>
    using tvm::ffi::TensorView;
    static float *at(TensorView t) { return static_cast<float *>(t.data_ptr()); }
    void scaled(TensorView x, TensorView w, double shift, TensorView y, TensorView z) {
      for (int i = 0; i < x.numel(); i++) {
        at(y)[i] = at(x)[i] * at(w)[i % 64];
        at(z)[i] = at(x)[i] + float(shift);
      }
    }
    TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, scaled);
"""

# PyTorch's own headers take a minute to compile, so this does without them.
PYBIND = """
    #include <Python.h>
    static PyObject *run(PyObject *, PyObject *const *in, Py_ssize_t) {
      return Py_BuildValue("NN", PyNumber_Multiply(in[0], in[1]), PyNumber_Add(in[0], in[2]));
    }
    static PyMethodDef methods[] = {{"run", (PyCFunction)run, METH_FASTCALL}, {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "benchmark_kernel", 0, -1, methods};
    PyMODINIT_FUNC PyInit_benchmark_kernel() { return PyModule_Create(&module); }
"""


@pytest.mark.skipif(not (shutil.which("ninja") and shutil.which("c++")), reason="needs a compiler")
@pytest.mark.parametrize(
    ("binding", "source"), [("torch", PYBIND), (None, TVM)], ids=["torch", "tvm"]
)
def test_cpp_is_built_once_for_its_content(tmp_path, tmp_path_factory, binding, source):
    if not (binding or find_spec("tvm_ffi")):
        pytest.skip("needs apache-tvm-ffi")
    root, spec = trace_set(tmp_path), {"language": "cpp", "binding": binding, "passed": not binding}

    def libraries():
        cache = tmp_path_factory.getbasetemp() / "cache"
        return {file: file.stat().st_mtime_ns for file in cache.rglob("*.so")}

    earlier = libraries()
    mine = solution(tmp_path, "mine", {"main.cpp": source}, **spec)
    broken = solution(tmp_path, "broken", {"main.cpp": "int run() { return nothing; }"}, **spec)
    results = tb.judge(root, mine, broken, threads=[1])
    assert results["mine"].checked, results["mine"].remarks
    assert "it does not build: main.cpp:1" in results["broken"].reason
    built = libraries()
    assert len(built) == len(earlier) + 1
    renamed = solution(tmp_path, "renamed", {"main.cpp": source}, **spec)
    assert tb.judge(root, renamed, threads=[1])["renamed"].checked
    assert libraries() == built


TRITON = """
    import triton
    import triton.language as tl

    @triton.jit
    def kernel(x, w, shift, y, z):
        at = tl.program_id(0) * 64 + tl.arange(0, 64)
        tl.store(y + at, tl.load(x + at) * tl.load(w + tl.arange(0, 64)))
        tl.store(z + at, tl.load(x + at) + shift)

    def run(x, w, shift, y, z):
        kernel[(len(x),)](x, w, shift, y, z)
"""

CUDA = {
    "main.cpp": """
        #include <Python.h>
        void launch(float *x, float *w, float shift, float *y, float *z, int rows);
        static float *at(PyObject *tensor) {
          return (float *)PyLong_AsVoidPtr(PyObject_CallMethod(tensor, "data_ptr", 0));
        }
        static PyObject *run(PyObject *, PyObject *const *in, Py_ssize_t) {
          launch(at(in[0]), at(in[1]), PyFloat_AsDouble(in[2]), at(in[3]), at(in[4]),
                 PyObject_Length(in[0]));
          Py_RETURN_NONE;
        }
        static PyMethodDef methods[] = {{"run", (PyCFunction)run, METH_FASTCALL}, {}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "benchmark_kernel", 0, -1, methods};
        PyMODINIT_FUNC PyInit_benchmark_kernel() { return PyModule_Create(&module); }
    """,
    "kernel.cu": """
        __global__ void scaled(float *x, float *w, float shift, float *y, float *z) {
          int i = blockIdx.x * 64 + threadIdx.x;
          y[i] = x[i] * w[threadIdx.x];
          z[i] = x[i] + shift;
        }
        void launch(float *x, float *w, float shift, float *y, float *z, int rows) {
          scaled<<<rows, 64>>>(x, w, shift, y, z);
        }
    """,
}


@pytest.mark.gpu
def test_triton_and_cuda_solutions_fill_their_outputs_on_a_gpu(tmp_path):
    problem = sol_problem(tmp_path, workload(4096))
    solution(problem, "triton", TRITON, True, languages=["triton"])
    solution(problem, "cuda", CUDA, True, languages=["cuda_cpp"], compile_options={})
    for case in tb.judge(problem, problem, devices=[0]).cases:
        assert case.checked or "it needs" in case.remarks, (case.name, case.remarks)
