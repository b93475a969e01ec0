"""This script times both passes of a Triton norm against eager and compiled PyTorch, on a GPU.

    python examples/triton_backward.py

It needs PyTorch, Triton and the extra cuda12 or cuda13.
"""

import torch
import triton
import triton.language as tl
from torch import nn

import tensorbench as tb

ROWS_EACH = 32
"""Each program of the backward pass takes this many rows, and sums their share of a gradient."""


@triton.jit
def norm_forward(x, weight, out, scales, columns, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, BLOCK)
    inside = column < columns
    values = tl.load(x + row * columns + column, mask=inside, other=0.0).to(tl.float32)
    weights = tl.load(weight + column, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values) / columns + eps)
    tl.store(scales + row, scale)
    tl.store(out + row * columns + column, values * scale * weights, mask=inside)


@triton.jit
def norm_backward(
    x, weight, scales, d_out, d_x, shares, rows, columns, ROWS: tl.constexpr, BLOCK: tl.constexpr
):
    program = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, BLOCK)
    in_row = column < columns
    weights = tl.load(weight + column, mask=in_row, other=0.0).to(tl.float32)
    share = tl.zeros([BLOCK], tl.float32)
    for step in tl.range(ROWS, num_stages=3):
        row = program * ROWS + step
        at, inside = row * columns + column, in_row & (row < rows)
        scale = tl.load(scales + row, mask=row < rows, other=0.0)
        normed = tl.load(x + at, mask=inside, other=0.0).to(tl.float32) * scale
        incoming = tl.load(d_out + at, mask=inside, other=0.0).to(tl.float32)
        share += incoming * normed
        d_normed = incoming * weights
        # A step along the row itself changes nothing, since the scale undoes it.
        along = tl.sum(d_normed * normed) / columns
        tl.store(d_x + at, (d_normed - along * normed) * scale, mask=inside)
    tl.store(shares + program * columns + column, share, mask=in_row)


class Normalize(torch.autograd.Function):
    """Divides each row of a contiguous matrix by its root mean square, and applies a weight."""

    @staticmethod
    def forward(context, x, weight, eps):
        rows, columns = x.shape
        out, scales = torch.empty_like(x), x.new_empty(rows, dtype=torch.float32)
        block = triton.next_power_of_2(columns)
        norm_forward[(rows,)](x, weight, out, scales, columns, eps, block, num_warps=8)
        context.save_for_backward(x, weight, scales)
        return out

    @staticmethod
    def backward(context, d_out):
        x, weight, scales = context.saved_tensors
        rows, columns = x.shape
        programs, block = triton.cdiv(rows, ROWS_EACH), triton.next_power_of_2(columns)
        d_x, shares = torch.empty_like(x), scales.new_empty(programs, columns)
        tensors = x, weight, scales, d_out.contiguous(), d_x, shares
        norm_backward[(programs,)](*tensors, rows, columns, ROWS_EACH, block, num_warps=8)
        return d_x, shares.sum(0).to(weight.dtype), None


class TritonNorm(nn.RMSNorm):
    def forward(self, x):
        return Normalize.apply(x, self.weight, self.eps)


if __name__ == "__main__":
    torch.manual_seed(0)
    on_gpu = {"device": "cuda", "dtype": torch.bfloat16}
    eager, mine = nn.RMSNorm(4096, 1e-6, **on_gpu), TritonNorm(4096, 1e-6, **on_gpu)
    x = torch.randn(8192, 4096, requires_grad=True, **on_gpu)

    norms = {"eager": eager, "compiled": torch.compile(eager), "triton": mine}
    results = tb.timeit(norms, x, backward=True)
    print(results)
    results.raise_for_status()
    for name in norms:
        print(f"\n{name}\n{results.kernels(name)}")
