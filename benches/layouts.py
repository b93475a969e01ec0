"""Transforms between NCHW and NHWC, of a batch of ResNet-50's activations. They run when named."""

import tensorbench as tb

SHAPES = ("32x3x224x224", "32x64x56x56", "32x256x56x56", "32x512x28x28", "32x2048x7x7")
DTYPES = ("float16", "bfloat16", "float32", "float64")


def transform(shape: str, to: str, dtype: str) -> tb.Problem:
    sizes = shape.split("x")
    if not all(size.isdecimal() for size in sizes):
        raise ValueError(f"a shape is NxCxHxW, such as 32x64x56x56, not {shape!r}")
    problem = tb.ops.LayoutTransform([int(size) for size in sizes], to, dtype)
    problem.defaults = {"timing": "kernel-duration", "devices": (0,)}
    return problem


transforms = tb.op_benchmark("layoutTransform", transform, default=False)
transforms.axis("shape", SHAPES).axis("to", ("nhwc", "nchw"))
transforms.axis("dtype", DTYPES, default="float16")
