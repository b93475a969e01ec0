"""The CUDA kernels compile as the backend configures them. This needs NVRTC, but no GPU or CuPy."""

import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tensorbench as tb
from support import EIGEN_OPERATIONS, awkward
from tensorbench.api.backend import implementation_of, operations_of
from tensorbench_cupy.tuned import attention, backend, products, program, split
from tensorbench_cupy.tuned.operands import Product

SLOW_DTYPES = ("float64", "float16", "bfloat16")
DTYPES = ["float32", *(pytest.param(dtype, marks=pytest.mark.slow) for dtype in SLOW_DTYPES)]
SIMPLE = [op for op in EIGEN_OPERATIONS if op not in (tb.ops.Contraction, tb.ops.Convolution)]
OLDEST_ARCHITECTURE, OLDEST_THAT_SPLITS = 70, 80
HOPPER_FILES = ("split_packed.cu", "split_short.cu", "outlet.cuh")
FLOAT16_ATTENTION = ("attention_tensor_cores.cu", "strips.cuh")
SM_86 = {"MultiProcessorCount": 84, "MaxSharedMemoryPerBlockOptin": 99 * 1024}


@pytest.fixture(scope="module")
def nvrtc():
    bindings = pytest.importorskip("cuda.bindings.nvrtc", reason="cuda-bindings is not installed")
    try:
        bindings.nvrtcVersion()
    except RuntimeError:
        pytest.skip("the NVRTC library is not installed")
    return bindings


class CompileOnlyCuPy:
    """As much of CuPy as a set-up uses. Its modules are compiled, and never loaded."""

    zeros = staticmethod(np.zeros)
    cuda = SimpleNamespace(Device=lambda: SimpleNamespace(attributes=SM_86))

    def __init__(self, nvrtc):
        self.cubins = {}
        _, supported = nvrtc.nvrtcGetSupportedArchs()
        self.architecture = min(sm for sm in supported if sm >= OLDEST_ARCHITECTURE)
        self._nvrtc = nvrtc

    def RawModule(self, code, options):
        if code not in self.cubins:
            self.cubins[code] = self._compile(code, options)

        def get_function(name):
            assert f".text.{name}\0".encode() in self.cubins[code], f"there is no kernel {name}"
            return SimpleNamespace(kernel=lambda *launch: pytest.fail("a set-up launched a kernel"))

        return SimpleNamespace(get_function=get_function)

    def _compile(self, code, options):
        nvrtc = self._nvrtc
        flags = [flag.encode() for flag in (*options, f"-arch=sm_{self.architecture}")]
        _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
        cubin = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
        self.ptx = bytes(nvrtc.nvrtcGetPTXSize(program)[1])
        nvrtc.nvrtcGetPTX(program, self.ptx)
        nvrtc.nvrtcDestroyProgram(program)
        return cubin


@pytest.fixture
def cupy(nvrtc, monkeypatch):
    stand_in = CompileOnlyCuPy(nvrtc)
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setattr(program, "free_memory", lambda: 2**34)
    return stand_in


def set_up(problem):
    arrays = [
        np.empty(tensor.shape, tensor.dtype) for tensor in (*problem.inputs, *problem.outputs)
    ]
    return implementation_of(backend, problem).set_up(problem, *arrays)


def pretend_capability(monkeypatch, capability):
    for module in (attention, products, split):
        monkeypatch.setattr(module, "compute_capability", lambda: capability)


def set_up_products(dtype, *sizes):
    for m, k, n in sizes:
        product = Product.of(*(np.empty(shape, dtype) for shape in ((m, n), (m, k), (k, n))))
        for _, own in products.own_kernels(product, may_split=True):
            own(product)


def set_up_attention(problem, math):
    arrays = [np.empty(tensor.shape, tensor.dtype) for tensor in (problem.output, *problem.inputs)]
    for _, own in attention.kernels(problem, math):
        own(problem, *arrays)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_file_compiles(cupy, dtype, monkeypatch):
    for n in (67, 1024):  # Rows that are not aligned, and rows that are.
        for operation in SIMPLE:
            set_up(operation(n, dtype))
        set_up(tb.ops.Convolution(n, 7, 4, dtype))
        set_up(tb.ops.MultiplyAdd(n, tb.traits(dtype).accumulator))
    for shape in ((5, 67), (3, 70_000)):  # A row for each warp, and one of several chunks.
        set_up(tb.ops.Softmax(shape, dtype))
        set_up(tb.ops.LayerNorm(shape, dtype))
    set_up(tb.ops.Gather((9, 64), 5, dtype))
    set_up_products(dtype, (67, 1024, 1), (8, 67, 1024), (67, 3, 1024))
    attending = tb.ops.Attention((1, 2, 67, 10), dtype=dtype, causal=True)
    pretend_capability(monkeypatch, (7, 5))
    set_up_attention(attending, "strict")

    cupy.architecture = OLDEST_THAT_SPLITS
    pretend_capability(monkeypatch, (8, 6))
    set_up_products("float32", (131, 1024, 259))
    set_up_attention(attending, "split" if dtype == "float32" else "strict")

    kernels = files("tensorbench_cupy.tuned") / "kernels"
    for file in kernels.iterdir():
        if file.name in HOPPER_FILES or (dtype == "float64" and file.name in FLOAT16_ATTENTION):
            continue
        opening_comment = file.read_text().partition("\n")[0]
        assert any(opening_comment in code for code in cupy.cubins), f"{file.name} is never used"


@pytest.mark.parametrize(
    ("sizes", "kernel"),
    [
        ((2001, 1031, 64), "split_streaming"),
        ((2001, 1031, 2003), "split_packed"),
        ((2001, 64, 2003), "split_short"),
    ],
)
def test_the_split_products_compile_for_hopper(cupy, monkeypatch, sizes, kernel):
    cupy.architecture = "90a"
    pretend_capability(monkeypatch, program.HOPPER)
    monkeypatch.setattr(split, "shared_bytes", lambda: 227 * 1024)
    monkeypatch.delattr(program.HopperProgram, "_module")
    set_up_products("float32", sizes)
    (cubin,) = cupy.cubins.values()
    assert f".text.{kernel}".encode() in cubin
    assert b"wgmma.mma_async" in cupy.ptx


def test_a_program_for_hopper_is_compiled_once_for_each_source_and_compiler(monkeypatch, tmp_path):
    compiled = []

    def load(version, **constants):
        cuda = SimpleNamespace(nvrtc=SimpleNamespace(getVersion=lambda: version))
        fake = SimpleNamespace(cuda=cuda, RawModule=lambda path: Path(path).read_bytes())
        monkeypatch.setitem(sys.modules, "cupy", fake)
        return program.HopperProgram("split_short.cu", np.dtype("float32"), **constants)._module()

    def compile_for_hopper(source):
        compiled.append(source)
        return b"cubin %d" % len(compiled)

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "new"))
    monkeypatch.setattr(program, "_compile_for_hopper", compile_for_hopper)
    loaded = [load((13, 0), M=1), load((13, 0), M=2), load((13, 1), M=1), load((13, 0), M=1)]
    assert loaded == [b"cubin 1", b"cubin 2", b"cubin 3", b"cubin 1"]


def test_attention_compiles_for_hopper(cupy, monkeypatch):
    cupy.architecture = "90a"
    pretend_capability(monkeypatch, program.HOPPER)
    monkeypatch.delattr(program.HopperProgram, "_module")
    set_up_attention(tb.ops.Attention((1, 12, 1801, 16)), "split")
    assert b"wgmma.mma_async" in cupy.ptx


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kx", "ky", "dtype"), [(900, 1, "float64"), (1, 900, "float32"), (202, 201, "float16")]
)
def test_a_filter_of_any_size_fits_in_shared_memory(cupy, kx, ky, dtype):
    set_up(tb.ops.Convolution(2000, kx, ky, dtype))  # The compiler enforces the limit.
    assert len(cupy.cubins) == 1


def test_the_timing_kernels_compile(cupy):
    module = cupy.RawModule((files("tensorbench_cuda.timing") / "signals.cu").read_text(), ())
    assert callable(module.get_function("gate").kernel)
    assert callable(module.get_function("tensorbench_stamp").kernel)


def test_headers_are_part_of_the_source_that_cupy_caches_by(cupy):
    set_up(tb.ops.Memcpy(10))
    (code,) = cupy.cubins
    assert "#include" not in code


def test_another_dtype_is_unsupported():
    with pytest.raises(tb.Unsupported, match="not int32"):
        set_up(tb.ops.Memcpy(10, "int32"))


def test_every_operation_is_implemented():
    assert set(operations_of(backend)) >= {operation.name for operation in EIGEN_OPERATIONS}


def test_importing_the_backend_does_not_import_cupy():
    script = "import sys, tensorbench_cupy.tuned; assert 'cupy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("math", "dtype", "reason"),
    [
        ("split", "float32", "math=split needs sm_80, and this GPU is sm_75"),
        ("split", "float16", "math=split is a way to multiply float32, not float16"),
        ("splits", "float32", "math is one of strict, tf32, split, not splits"),
        ("tf32", "float64", "math=tf32 is a way to multiply float32, not float64"),
    ],
)
@pytest.mark.parametrize("operation", ["contraction", "attention"])
def test_math_that_cannot_run_says_why(monkeypatch, operation, math, dtype, reason):
    problem = awkward(operation, dtype)[0]
    monkeypatch.setattr(tb, "context", lambda: SimpleNamespace(axes={"math": math}))
    monkeypatch.setattr(products, "compute_capability", lambda: (7, 5))
    with pytest.raises(tb.Unsupported, match=reason):
        set_up(problem)
