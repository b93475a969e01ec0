"""This module calls cuBLAS directly, because CuPy's wrappers refuse to run in a graph capture."""

import ctypes
import weakref
from contextlib import suppress
from ctypes import byref, c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

import numpy as np

import tensorbench as tb
from tensorbench_cuda.runtime import Array, Launch

CUBLAS_WORKSPACE_BYTES = 32 * 2**20
"""This is the workspace of `cublas_gemm`, which is what cuBLAS recommends for Hopper."""

# From cublas_api.h and library_types.h.
_OP_N, _OP_T = 0, 1
_GEMM_DEFAULT = -1
_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_DATA_TYPES |= {"int8": 3, "int32": 10, "float8_e4m3fn": 28, "float8_e5m2": 29}
_COMPUTE_32I = 72
_NOT_SUPPORTED = 15

# From cublasLt.h.
_DESC_TRANSA = 3
_PREF_MAX_WORKSPACE_BYTES, _PREF_REDUCTION_SCHEME_MASK = 1, 3
_REDUCTION_IN_COMPUTE_TYPE = 2
_HEURISTIC_RESULT_WORDS = 12
"""A heuristic's result takes this many 64-bit words, and starts with the algorithm."""


def cublas_gemm(
    out: Array, a: Array, b: Array, *, stream: int, tf32: bool, alpha: float = 1, beta: float = 0
) -> Launch:
    """Return a launch of `out = alpha * b @ a + beta * out`. To column-major cuBLAS, that is a
    times b.

    `out` is in C order; `a` and `b` may also be transposes of such arrays. With three axes, each is
    a batch of such matrices. `stream` is a `cudaStream_t`, and `tf32` lets float32 operands be
    rounded to TF32.
    """
    (k, m), n = a.shape[-2:], b.shape[-2]
    batch = [c_int64(len(out))] if out.ndim == 3 else []
    is_double = out.dtype == np.float64
    scalar = c_double if is_double else c_float
    strict = _COMPUTE_64F if is_double else _COMPUTE_32F
    arguments = (
        _handle(out.device.id, stream).pointer,
        *(_OP_N if _is_row_major(matrix) else _OP_T for matrix in (a, b)),
        *(c_int64(m), c_int64(n), c_int64(k)),
        byref(scalar(alpha)),
        *_matrix(a),
        *_matrix(b),
        byref(scalar(beta)),
        *_matrix(out),
        *batch,
        _COMPUTE_32F_FAST_TF32 if tf32 else strict,
        _GEMM_DEFAULT,
    )
    function = "cublasGemmStridedBatchedEx_64" if batch else "cublasGemmEx_64"
    return lambda: _call(function, *arguments)


def cublas_quantized_linear(out: Array, x: Array, w: Array, *, stream: int) -> Launch:
    """Return a launch of `out = x @ w.T` in int8 or float8, or raise Unsupported.

    All are in C order, and both sizes of `w` are multiples of 16. It runs on cuBLASLt without fast
    accumulation, so float8 sums are moved to float32 now and then.
    """
    handle, is_integer = _handle(out.device.id, stream), x.dtype == np.int8
    scalar = c_int if is_integer else c_float
    types = (_COMPUTE_32I, "int32") if is_integer else (_COMPUTE_32F, "float32")
    product = _Descriptor("MatmulDesc", types[0], _DATA_TYPES[types[1]])
    product.set(_DESC_TRANSA, c_int(_OP_T))
    w_layout, x_layout, out_layout = map(_layout, (w, x, out))

    preference = _Descriptor("MatmulPreference")
    preference.set(_PREF_MAX_WORKSPACE_BYTES, c_size_t(CUBLAS_WORKSPACE_BYTES))
    preference.set(_PREF_REDUCTION_SCHEME_MASK, c_int(_REDUCTION_IN_COMPUTE_TYPE))
    best, found = (c_int64 * _HEURISTIC_RESULT_WORDS)(), c_int()
    descriptors = handle.pointer, product, w_layout, x_layout, out_layout, out_layout, preference
    with suppress(_NotSupported):
        _call("cublasLtMatmulAlgoGetHeuristic", *descriptors, 1, best, byref(found))
    if not found.value:
        raise tb.Unsupported(f"cuBLASLt has no product of {x.dtype} on this GPU")

    arguments = (
        *(handle.pointer, product, byref(scalar(1))),
        *(c_void_p(w.data.ptr), w_layout, c_void_p(x.data.ptr), x_layout, byref(scalar(0))),
        *(c_void_p(out.data.ptr), out_layout) * 2,
        *(best, *handle.workspace, c_void_p(stream)),
    )
    return lambda: _call("cublasLtMatmul", *arguments)


def cublas_version() -> str:
    """Return cuBLAS's version as XLA's denylist spells it: "130002" for 13.0.2."""
    number = c_int()
    _call("cublasGetVersion_v2", None, byref(number))
    return str(number.value)


def _is_row_major(array: Array) -> bool:
    return bool((array[0] if array.ndim == 3 else array).flags.c_contiguous)


def _matrix(array: Array) -> list[Any]:
    """Return an operand's address, type and leading dimension, and a batch's stride."""
    rows, columns = array.shape[-2:]
    leading = c_int64(columns if _is_row_major(array) else rows)
    step = [c_int64(rows * columns)] if array.ndim == 3 else []
    return [c_void_p(array.data.ptr), _DATA_TYPES[array.dtype.name], leading, *step]


class _Descriptor:
    """A descriptor owns one of cuBLASLt's objects. ctypes passes it as its address."""

    def __init__(self, kind: str, *arguments: Any) -> None:
        self._prefix, self._as_parameter_ = f"cublasLt{kind}", c_void_p()
        _call(f"{self._prefix}Create", byref(self._as_parameter_), *arguments)
        weakref.finalize(self, _call, f"{self._prefix}Destroy", self._as_parameter_)

    def set(self, attribute: int, value: Any) -> None:
        size = c_size_t(ctypes.sizeof(value))
        _call(f"{self._prefix}SetAttribute", self, attribute, byref(value), size)


def _layout(matrix: Array) -> _Descriptor:
    """Describe a matrix in C order, which cuBLASLt sees transposed."""
    rows, columns = map(c_int64, matrix.shape)
    return _Descriptor("MatrixLayout", _DATA_TYPES[matrix.dtype.name], columns, rows, columns)


class _Handle:
    """This handle has its own workspace, so that no product allocates. cuBLASLt takes it too."""

    def __init__(self, stream: int) -> None:
        import cupy

        self.pointer = c_void_p()
        self._memory = cupy.cuda.Memory(CUBLAS_WORKSPACE_BYTES)
        self.workspace = c_void_p(self._memory.ptr), c_size_t(CUBLAS_WORKSPACE_BYTES)
        _call("cublasCreate_v2", byref(self.pointer))
        _call("cublasSetMathMode", self.pointer, _MATH_DISALLOW_REDUCED_PRECISION_REDUCTION)
        # In this order, because setting the stream resets the workspace.
        _call("cublasSetStream_v2", self.pointer, c_void_p(stream))
        _call("cublasSetWorkspace_v2", self.pointer, *self.workspace)


@cache
def _handle(device: int, stream: int) -> _Handle:
    """Create a handle. It is never destroyed, since that would wait for the GPU."""
    return _Handle(stream)


@cache
def _library(name: str) -> ctypes.CDLL:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)


class _NotSupported(RuntimeError):
    pass


def _call(function: str, *arguments: Any) -> None:
    library = _library("cublasLt" if function.startswith("cublasLt") else "cublas")
    if status := getattr(library, function)(*arguments):
        describe = _library("cublas").cublasGetStatusString
        describe.restype = c_char_p
        kind = _NotSupported if status == _NOT_SUPPORTED else RuntimeError
        raise kind(f"{function} failed: {describe(status).decode()}")
