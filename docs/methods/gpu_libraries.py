"""This script compares our times for PyTorch, Triton, JAX and CuPy kernels with a CUPTI trace.

Each kernel is checked and timed by `tb.timeit`, and by the command with this file as a plugin.
It needs those libraries and cupti-python. Times are medians, in microseconds.
"""

import statistics
from contextlib import ExitStack
from functools import cache, partial
from importlib import import_module
from typing import NamedTuple

import tensorbench as tb
from tensorbench_arrays import JaxArrays, TorchArrays

SIZE = 8192
SAMPLES = 30


def softmax(xp, x):
    powers = xp.exp(x - xp.amax(x, -1)[..., None])
    return powers / powers.sum(-1)[..., None]


def rms_norm(xp, x):
    return x / xp.sqrt((x * x).mean(-1)[..., None] + 1e-5)


def layer_norm(xp, x):
    return rms_norm(xp, x - x.mean(-1)[..., None])


def attention(xp, q, k, v):
    return softmax(xp, q @ k.swapaxes(-1, -2) / q.shape[-1] ** 0.5) @ v


def forked_and_never_joined():
    import cupy

    side = cupy.cuda.Stream(non_blocking=True)

    def call(x):
        out = cupy.empty_like(x)
        side.wait_event(cupy.cuda.get_current_stream().record())
        cupy.negative(x[0], out=out[0])
        with side:
            cupy.negative(x[1:], out=out[1:])
        return out

    return call


def pytorch(name, *more, **keywords):
    import torch

    return lambda x: getattr(torch.nn.functional, name)(x, *more, **keywords)


def pytorch_attention(backend):
    from torch.nn import attention, functional

    def call(q, k, v):
        with attention.sdpa_kernel(getattr(attention.SDPBackend, backend)):
            return functional.scaled_dot_product_attention(q, k, v)

    return call


def compiled():
    import torch

    return torch.compile(partial(rms_norm, torch))


def triton_softmax():
    return import_module("triton_softmax").softmax


def jax_softmax():
    import jax

    return jax.jit(jax.nn.softmax)


class Kernel(NamedTuple):
    make: object
    library: str
    reference: object
    dtype: str = "bfloat16"
    shapes: tuple = ((SIZE, SIZE),)


HEADS = ((2, 16, 2048, 128),) * 3
KERNELS = {
    "forked": Kernel(forked_and_never_joined, "cupy", lambda xp, x: -x, "float32"),
    "flash": Kernel(
        partial(pytorch_attention, "FLASH_ATTENTION"), "torch", attention, shapes=HEADS
    ),
    "efficient": Kernel(
        partial(pytorch_attention, "EFFICIENT_ATTENTION"), "torch", attention, shapes=HEADS
    ),
    "cudnn_attention": Kernel(
        partial(pytorch_attention, "CUDNN_ATTENTION"), "torch", attention, "float16", HEADS
    ),
    "layer_norm": Kernel(partial(pytorch, "layer_norm", [SIZE]), "torch", layer_norm),
    "rms_norm": Kernel(
        partial(pytorch, "rms_norm", [SIZE], eps=1e-5), "torch", rms_norm, "float16"
    ),
    "compiled": Kernel(compiled, "torch", rms_norm),
    "triton": Kernel(triton_softmax, "torch", softmax, "float32"),
    "jax": Kernel(jax_softmax, "jax", softmax, "float32"),
}


@cache
def function_of(name):
    return KERNELS[name].make()


def converted(library, arrays):
    """Return CuPy's arrays as arrays of that library."""
    if library == "cupy":
        return arrays
    like = type("Like", (), {"requires_grad": False})
    return [(JaxArrays if library == "jax" else TorchArrays)().wrap(a, like) for a in arrays]


class Problem(tb.Problem):
    name = "library_kernel"

    def __init__(self, kernel):
        self.kernel = kernel
        _, self.library, self.formula, dtype, shapes = KERNELS[kernel]
        self.inputs = [tb.Tensor(shape, dtype, tb.Uniform(-2, 2)) for shape in shapes]
        self.output = tb.Tensor(shapes[0], dtype)

    def reference(self, xp, *inputs):
        return self.formula(xp, *inputs)


tb.op_benchmark("library_kernel", Problem).axis("kernel", list(KERNELS))
theirs = tb.Backend("theirs", device="cuda")


@theirs.implements("library_kernel")
def implementation(problem, *operands):
    *inputs, _ = operands
    if problem.library == "jax":  # On the same memory, so that it follows the checker's values.
        shared = list(map(import_module("jax.numpy").from_dlpack, inputs))
    else:
        shared = converted(problem.library, inputs)
    return tb.Returning(partial(function_of(problem.kernel), *shared))


def traced(call):
    """Return how long anything runs on the GPU in a cold call, without using our timing code."""
    import cupy
    from cupti import cupti

    records, times = [], []
    l2_sized = cupy.empty(cupy.cuda.Device().attributes["L2CacheSize"], "uint8")

    def after(work):
        records.clear()
        work()
        cupy.cuda.runtime.deviceSynchronize()
        cupti.activity_flush_all(1)
        return sorted(records)

    cupti.activity_register_callbacks(
        lambda: (2**16, 0), lambda new: records.extend((one.start, one.end) for one in new)
    )
    with ExitStack() as stack:
        for kind in ("CONCURRENT_KERNEL", "MEMSET", "MEMCPY"):
            cupti.activity_enable(cupti.ActivityKind[kind])
            stack.callback(cupti.activity_disable, cupti.ActivityKind[kind])
        for _ in range(SAMPLES):
            after(partial(l2_sized.data.memset_async, 0, l2_sized.nbytes))
            busy = reached = 0
            for start, end in after(call):
                busy, reached = busy + max(0, end - max(start, reached)), max(reached, end)
            times.append(busy / 1e3)
    return statistics.median(times)


def main():
    import cupy

    command = tb.run("library_kernel", plugins=[__file__], quick=True, no_batch=True)
    print("| Kernel | Trace | Command | Ratio | `timeit` | Ratio |")
    for (name, kernel), by_command in zip(KERNELS.items(), command, strict=True):
        drawn = [cupy.random.uniform(-2, 2, shape) for shape in kernel.shapes]
        arrays = [array.astype(tb.Tensor((1,), kernel.dtype).dtype) for array in drawn]
        arguments = converted(kernel.library, arrays)
        xp = import_module(kernel.library)
        reference = partial(kernel.reference, xp.numpy if kernel.library == "jax" else xp)
        (by_timeit,) = tb.timeit(function_of(name), *arguments, reference=reference)
        trace = traced(partial(waited_for, function_of(name), arguments))
        cells = [
            f"{case.ns_per_op / 1e3:.1f} | {case.ns_per_op / 1e3 / trace:.3f}"
            if case.ns_per_op
            else f"{case.status} |"
            for case in (by_command, by_timeit)
        ]
        print(
            f"| {name} | {trace:.1f} | {' | '.join(cells)} |", by_command.remarks, by_timeit.remarks
        )


def waited_for(function, arguments):
    result = function(*arguments)
    if hasattr(result, "block_until_ready"):
        result.block_until_ready()


if __name__ == "__main__":
    main()
