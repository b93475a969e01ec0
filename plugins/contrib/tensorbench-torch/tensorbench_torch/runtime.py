"""This module gives PyTorch the case's threads, stream and precision, in the worker."""

import os
import sys
from functools import cache
from typing import Any

import tensorbench as tb
from tensorbench_cuda import current_device


def prepare_cpu() -> None:
    context = tb.context()
    if context.threads > 1 and not _pin_openmp(context.threads):
        context.note("threads", "not pinned")
    import torch

    torch.set_num_threads(context.threads)
    context.note("PyTorch", torch.__version__)


def prepare_cuda() -> None:
    import torch

    context, device = tb.context(), current_device()
    torch.cuda.set_device(device)
    torch.cuda.set_stream(torch.cuda.ExternalStream(context.stream, device))
    torch.cuda.empty_cache()
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    matmul.allow_tf32 = cudnn.allow_tf32 = context.axes.get("math") == "tf32"
    # Otherwise cuBLAS may add the parts of a split sum in half precision.
    matmul.allow_fp16_reduced_precision_reduction = False
    matmul.allow_bf16_reduced_precision_reduction = False
    cudnn.benchmark = True
    context.note("PyTorch", torch.__version__)


def as_tensor(array: Any) -> Any:
    """Return a tensor that shares a NumPy or CuPy array's memory."""
    import torch

    # It travels as integers, because neither library can export all of bfloat16 and float8.
    bits = torch.from_dlpack(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


@cache
def _pin_openmp(threads: int) -> bool:
    """Ask OpenMP to pin its threads, and return whether it will.

    OpenMP reads its places once, as it loads. It then also pins threads that it restarts.
    """
    if sys.platform != "linux" or "torch" in sys.modules:
        return False
    cpus = sorted(os.sched_getaffinity(0))
    if threads > len(cpus):
        return False
    os.environ.update(OMP_PLACES=",".join(f"{{{cpu}}}" for cpu in cpus), OMP_PROC_BIND="close")
    return True
