"""This script times a Triton kernel against PyTorch, on a GPU.

    python examples/triton_kernel.py

It needs PyTorch, Triton and the extra cuda12 or cuda13. Neither function has to synchronize.
"""

import torch
import triton
import triton.language as tl

import tensorbench as tb


@triton.jit
def rms_norm_rows(x, weight, out, columns, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * columns
    column = tl.arange(0, BLOCK)
    inside = column < columns
    values = tl.load(x + start + column, mask=inside, other=0.0).to(tl.float32)
    weights = tl.load(weight + column, mask=inside, other=0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, axis=0) / columns + 1e-6)
    # The store rounds to the type of `out`.
    tl.store(out + start + column, values * scale * weights, mask=inside)


def in_pytorch(x, weight):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, eps=1e-6)


def in_triton(x, weight):
    rows, columns = x.shape
    out = torch.empty_like(x)
    rms_norm_rows[(rows,)](x, weight, out, columns, BLOCK=triton.next_power_of_2(columns))
    return out


def make_arguments(columns, dtype):
    x = torch.randn(4096, columns, dtype=dtype, device="cuda")
    return x, torch.randn(columns, dtype=dtype, device="cuda")


torch.manual_seed(0)
axes = {"columns": [768, 4096], "dtype": [torch.float32, torch.bfloat16]}
results = tb.sweep([in_pytorch, in_triton], make_arguments, axes, name="rms_norm")
print(results)
results.raise_for_status()
