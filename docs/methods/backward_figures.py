"""Holds `backward_ns` against PyTorch's profiler, and `peak_bytes` against PyTorch's own count.

    python docs/methods/backward_figures.py

It needs a GPU that nothing else uses, PyTorch and Triton.
"""

import gc
import statistics
import sys
from pathlib import Path

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile

import tensorbench as tb

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from triton_backward import TritonNorm
from triton_module import FeedForward

PROFILES = 5
"""The profiler's time is the median of this many passes."""


def attention(x):
    heads = x.view(4, -1, 32, 128).transpose(1, 2)
    return nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)


def by_pytorch(function, x):
    """Return the nanoseconds of the backward pass's kernels, and the peak of both passes."""
    inputs = [x, *getattr(function, "parameters", list)()]
    cotangent, times = torch.randn_like(function(x)), []
    for _ in range(PROFILES):
        out = function(x)
        torch.cuda.synchronize()
        with profile(activities=[ProfilerActivity.CUDA]) as profiled:
            torch.autograd.grad(out, inputs, cotangent)
            torch.cuda.synchronize()
        times.append(1e3 * sum(event.self_device_time_total for event in profiled.key_averages()))
    del out
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = function(x)
    torch.autograd.grad(out, inputs, cotangent)
    return statistics.median(times), torch.cuda.max_memory_allocated() - before


torch.manual_seed(0)
rows = torch.randn(65536, 4096, device="cuda", dtype=torch.bfloat16)
cases = {
    "RMSNorm": (nn.RMSNorm(4096, 1e-6).to(rows), rows.detach().requires_grad_()),
    "Triton norm": (TritonNorm(4096, 1e-6).to(rows), rows.detach().requires_grad_()),
    "feed-forward": (FeedForward(4096, 4096).to(rows), rows[:8192].requires_grad_()),
    "attention": (attention, rows[:8192].requires_grad_()),
}
print("| Case | `backward_ns`, µs | Profiler, µs | `peak_bytes`, MiB | PyTorch, MiB |")
print("|---|---:|---:|---:|---:|")
for name, (function, x) in cases.items():
    figures = tb.timeit({name: function}, x, backward=True)[name].figures
    ns, peak = by_pytorch(function, x)
    times = f"{figures['backward_ns'] / 1e3:.0f} | {ns / 1e3:.0f}"
    peaks = f"{figures['peak_bytes'] / 2**20:.1f} | {peak / 2**20:.1f}"
    print(f"| {name} | {times} | {peaks} |", flush=True)
