"""This module knows the names that frameworks and libraries give to element types."""

import re
import unicodedata
from functools import lru_cache

FLOATS = ("float16", "bfloat16", "float32", "float64")
"""Every product and every layer can run in these types."""

QUANTIZED = {"int8": "int32", "float8_e4m3fn": "bfloat16"}
"""These are the other types that `linear` takes, each with the type of its result."""

SPELLINGS = {
    "float16": "fp16 f16 half 16f",
    "bfloat16": "bf16 bfp16 bfloat 16bf",
    "float32": "fp32 f32 float single 32f",
    "float64": "fp64 f64 double 64f",
    "tf32": "tfloat32 xf32",
    "float8_e4m3fn": "float8 fp8 f8 e4m3 fp8_e4m3 f8e4m3fn 8f_e4m3",
    "float8_e5m2": "bf8 e5m2 fp8_e5m2 f8e5m2 8f_e5m2",
    "float8_e4m3fnuz": "f8_fnuz",
    "float8_e5m2fnuz": "bf8_fnuz",
    "int4": "i4 s4",
    "int8": "i8 s8 8i",
    "uint8": "u8 8u",
    "int32": "i32 s32 32i",
}
DTYPES = {word: name for name, words in SPELLINGS.items() for word in (name, *words.split())}
DTYPES["signed char"] = "int8"

LIBRARY_PREFIX = r"(?:\w+(?:\.|::))+|(?:cuda|hip)_r_|(?:cudnn_)?data_|(?:cu|hip)blas_compute_|c_"
DECORATED = re.compile(f"(?:{LIBRARY_PREFIX})?(.*?)(?:_[rt])?", re.DOTALL)


@lru_cache
def parse_dtype(word: str) -> str | None:
    """Return NumPy's name for a type such as `half`, `torch.float16` or `CUDA_R_16F`, or None."""
    bare = DECORATED.fullmatch(unicodedata.normalize("NFKC", word).lower().rstrip("."))
    return DTYPES.get(bare[1]) if bare else None
