"""This script ranks GPU rivals that are hard to time alike, by `tb.timeit` and by the command.

It also holds the sum of `Results.kernels` against PyTorch's profiler. It needs PyTorch and Triton.
"""

import sys
import time
from functools import cache, partial

import tensorbench as tb

WIDTH = 2048


def negations(x, count, reads=False):
    if reads:
        x[0, 0].item()
    for _ in range(count):
        x = x.neg()
    return x


def layer(x, up, down):
    """Return a residual block of about 40 launches, most of which a compiler can fuse."""
    for _ in range(4):
        wide = x.float()
        x = (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(x.dtype).tanh()
    hidden = x @ up
    return x + (hidden * hidden.sigmoid()) @ down


@cache
def weights():
    import torch

    return [torch.randn(WIDTH, WIDTH, device="cuda").bfloat16() / WIDTH for _ in range(2)]


@cache
def compiled_layer():
    import torch

    return torch.compile(layer)


def layers(x, count, compiled=False):
    one = compiled_layer() if compiled else layer
    for _ in range(count):
        x = one(x, *weights())
    return x


def slow_to_launch(x):
    started = time.perf_counter()
    while time.perf_counter() - started < 100e-6:
        pass
    return negations(x, 2)


CONTESTS = {
    "item": {
        "plain": partial(negations, count=200),
        "reads": partial(negations, count=100, reads=True),
    },
    "queue": {"short": partial(negations, count=900), "long": partial(negations, count=1200)},
    "launch": {"four": partial(negations, count=4), "slow": slow_to_launch},
    **{
        f"layers{count}": {
            "eager": partial(layers, count=count),
            "compiled": partial(layers, count=count, compiled=True),
        }
        for count in (8, 32)
    },
}


def backend_of(name):
    """Return a backend that does the call of this name beside the copy that is checked."""
    backend = tb.Backend(name, device="cuda")

    @backend.implements("memcpy")
    def set_up(problem, a, out):
        import torch

        call = partial(CONTESTS[tb.context().axes["contest"]][name], argument())
        source, target = torch.from_dlpack(a), torch.from_dlpack(out)
        return lambda: (call(), target.copy_(source))

    return backend


def argument():
    import torch

    return torch.randn(1024, WIDTH, device="cuda").bfloat16()


def copy_for(contest):
    return tb.ops.Memcpy(10)


tb.op_benchmark("rivals", copy_for).axis("contest", list(CONTESTS))


@tb.hookimpl
def tensorbench_backends():
    return list(map(backend_of, {name for rivals in CONTESTS.values() for name in rivals}))


def by_profiler(call):
    """Return the microseconds of a call's kernels and copies, as PyTorch's profiler has them."""
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(5):
            call()
            torch.cuda.synchronize()
    return sum(event.device_time for event in profile.events()) / 5


def by_timeit():
    import torch

    for contest, functions in CONTESTS.items():
        print(contest, tb.timeit(functions, argument(), check=False), sep="\n", flush=True)
    x = torch.randn(8192, 8192, device="cuda").bfloat16()
    heads = x.view(4, 32, 4096, 128)
    for name, function, given in [
        ("product", lambda x: x @ x, x),
        ("softmax in float32", lambda x: x.float().softmax(-1).to(x.dtype), x),
        ("attention", lambda q: torch.nn.functional.scaled_dot_product_attention(q, q, q), heads),
        ("layer", partial(layers, count=1), x.view(-1, WIDTH)),
    ]:
        kernels = tb.timeit({name: function}, given).kernels(name)
        ours, theirs = sum(one.ns for one in kernels) / 1e3, by_profiler(partial(function, given))
        print(f"{name}: kernels {ours:.0f} µs, profiler {theirs:.0f} µs", flush=True)
    print(kernels)


def by_command(contest):
    options = {"axes": {"contest": [contest]}, "backend": list(CONTESTS[contest]), "quick": True}
    print(tb.run("^rivals", plugins=[__file__], kernels=True, quiet=True, **options), flush=True)


if __name__ == "__main__":
    by_command(sys.argv[1]) if sys.argv[1:] else by_timeit()
