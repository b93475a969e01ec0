"""Kernels of other libraries, in the form in which a device times them."""

from functools import partial
from types import SimpleNamespace

SAMPLES = 50
OPTIONS = {
    "timing": "events",
    "kernels": False,
    "no_flush": False,
    "no_batch": False,
    "cold_warmup_runs": 1,
    "cold_max_warmup_walltime": -1,
    "batch_target_time": 0.02,
    "throttle_threshold": 75,
    "throttle_recovery_delay": 0.05,
}


class Workload:
    """As much of `tb.Workload` as the device needs. It checks nothing."""

    problem = SimpleNamespace(reads_output=False)
    brief = False

    def __init__(self, call, waits=False, restore=None):
        self.call, self.waits, self.restore = call, waits, restore
        self.options, self.notes = dict(OPTIONS), []
        self.warn = self.notes.append
        call()  # Compiles it, as the core's first check does.

    def run(self, iterations):
        self.call()

    def sample_calls(self, seconds):
        return [kept for _ in range(SAMPLES) if (kept := seconds()) is not None]

    def check(self, call):
        call()

    def progress(self, stage):
        pass


def pytorch_softmax(n):
    import torch

    return Workload(partial(torch.softmax, torch.randn(n, n, device="cuda"), -1))


def pytorch_in_place(n):
    import torch

    original = torch.randn(n, n, device="cuda")
    a = original.clone()
    return Workload(a.exp_, restore=partial(a.copy_, original))


def triton_softmax(n):
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def softmax(a, out, columns: tl.constexpr):
        row = tl.program_id(0) * columns + tl.arange(0, columns)
        values = tl.load(a + row)
        powers = tl.exp(values - tl.max(values, 0))
        tl.store(out + row, powers / tl.sum(powers, 0))

    a, out = torch.randn(2, n, n, device="cuda")
    return Workload(partial(softmax[(n,)], a, out, n, num_warps=8))


def jax_softmax(n):
    import jax

    softmax, a = jax.jit(jax.nn.softmax), jax.random.normal(jax.random.key(0), (n, n))
    return Workload(lambda: softmax(a).block_until_ready(), waits=True)
