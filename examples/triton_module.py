"""This script times a PyTorch module against a copy that uses a Triton kernel, on a GPU.

    python examples/triton_module.py

It needs PyTorch, Triton and the extra cuda12 or cuda13.
"""

import torch
import triton
import triton.language as tl
from torch import nn

import tensorbench as tb

BLOCK = 2048


class FeedForward(nn.Module):
    """A transformer's feed-forward block, with a gated activation."""

    def __init__(self, width, hidden):
        super().__init__()
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x):
        x = self.norm(x)
        return self.down(self.activate(self.gate(x), self.up(x)))

    def activate(self, gate, up):
        return nn.functional.silu(gate) * up


@triton.jit
def gate_in_place(gate, up, size, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    gates = tl.load(gate + at, mask=inside).to(tl.float32)
    ups = tl.load(up + at, mask=inside).to(tl.float32)
    tl.store(up + at, gates * tl.sigmoid(gates) * ups, mask=inside)


class FusedFeedForward(FeedForward):
    """The same block for inference. Its activation is one kernel, which allocates nothing."""

    def activate(self, gate, up):
        gate_in_place[(triton.cdiv(up.numel(), BLOCK),)](gate, up, up.numel(), BLOCK=BLOCK)
        return up


def on_gpu(kind):
    return kind(width=1024, hidden=4096).to("cuda", torch.bfloat16)


if __name__ == "__main__":
    torch.manual_seed(0)
    eager, fused = on_gpu(FeedForward), on_gpu(FusedFeedForward)
    fused.load_state_dict(eager.state_dict())
    x = torch.randn(8192, 1024, device="cuda", dtype=torch.bfloat16)

    with torch.no_grad():
        results = tb.timeit({"eager": eager, "fused": fused}, x)
    print(results)
    results.raise_for_status()
