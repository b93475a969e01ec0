"""Eigen's tensor benchmark suite: 117 problems."""

from collections.abc import Callable
from functools import partial

import tensorbench as tb
from tensorbench import ops

DTYPES = ("float32", "float64", "float16", "bfloat16")
MATRICES = (10, 5000)
"""These are the smallest and largest N of Eigen's own benchmarks."""

IMAGES = (128, 5000)
"""Eigen's convolutions start at a larger N, which leaves room for their filters."""

Factory = Callable[..., tb.Problem]


def declare(name: str, problem: Factory, sizes: tuple[int, int] = MATRICES) -> None:
    tb.op_benchmark(name, problem).range(*sizes).axis("dtype", DTYPES, default="float32")


# fmt: off
declare("memcpy",              ops.Memcpy)
declare("typeCasting",         ops.TypeCasting)
declare("random",              ops.Random)
declare("slicing",             ops.Slicing)
declare("rowChip",             ops.RowChip)
declare("colChip",             ops.ColChip)
declare("shuffling",           ops.Shuffling)
declare("padding",             ops.Padding)
declare("striding",            ops.Striding)
declare("broadcasting",        ops.Broadcasting)
declare("coeffWiseOp",         ops.CoeffWiseOp)
declare("algebraicFunc",       ops.AlgebraicFunc)
declare("transcendentalFunc",  ops.TranscendentalFunc)
declare("reduction",           ops.Reduction)
declare("colReduction",        ops.ColReduction)
declare("fullReduction",       ops.FullReduction)

#                                                                 m   k   n
declare("contraction_NxNxN",   lambda n, dtype: ops.Contraction(  n,  n,  n, dtype))
declare("contraction_64xNxN",  lambda n, dtype: ops.Contraction( 64,  n,  n, dtype))
declare("contraction_Nx64xN",  lambda n, dtype: ops.Contraction(  n, 64,  n, dtype))
declare("contraction_NxNx64",  lambda n, dtype: ops.Contraction(  n,  n, 64, dtype))
declare("contraction_1xNxN",   lambda n, dtype: ops.Contraction(  1,  n,  n, dtype))
declare("contraction_NxNx1",   lambda n, dtype: ops.Contraction(  n,  n,  1, dtype))

declare("convolution_7x1",     partial(ops.Convolution, kx= 7, ky= 1), IMAGES)
declare("convolution_1x7",     partial(ops.Convolution, kx= 1, ky= 7), IMAGES)
declare("convolution_7x4",     partial(ops.Convolution, kx= 7, ky= 4), IMAGES)
declare("convolution_4x7",     partial(ops.Convolution, kx= 4, ky= 7), IMAGES)
declare("convolution_7x64",    partial(ops.Convolution, kx= 7, ky=64), IMAGES)
declare("convolution_64x7",    partial(ops.Convolution, kx=64, ky= 7), IMAGES)

SHAPES = (
    "1x2000x500", "2000x1x500", "250x3x512", "1500x3x512", "512x800x4", "512x80x800",
    "512x80x13522", "1x80x13522", "3200x512x4", "3200x512x80", "3200x80x512",
)
# fmt: on


def contraction_of(shape: str, dtype: str) -> tb.Problem:
    sizes = shape.split("x")
    if len(sizes) != 3 or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"a shape is MxKxN, such as 512x80x800, not {shape!r}")
    m, k, n = map(int, sizes)
    return ops.Contraction(m, k, n, dtype)


shapes = tb.op_benchmark("contraction_shapes", contraction_of)
shapes.axis("shape", SHAPES).axis("dtype", DTYPES, default="float32")
