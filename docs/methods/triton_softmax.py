"""This module has a softmax in Triton, for rows whose length is a power of two."""

import torch
import triton
import triton.language as tl


@triton.jit
def kernel(x, out, columns: tl.constexpr):
    row = tl.program_id(0) * columns + tl.arange(0, columns)
    values = tl.load(x + row)
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(out + row, powers / tl.sum(powers, 0))


def softmax(x):
    out = torch.empty_like(x)
    kernel[(len(x),)](x, out, x.shape[1], num_warps=8)
    return out
