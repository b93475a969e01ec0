"""This module finds the platform of the current GPU. It loads cuDNN, so only a worker uses it."""

from functools import cache

from tensorbench_cuda import compute_capability, cublas_version
from tensorbench_cudnn import library
from tensorbench_cudnn.denylist import Platform


@cache
def platform() -> Platform:
    return Platform(compute_capability(), library.cudnn_version(), cublas_version())


def as_notes(where: Platform) -> dict[str, str]:
    return {
        "compute capability": ".".join(map(str, where.compute_capability)),
        "cuDNN": ".".join(map(str, where.cudnn_version)),
        "cuBLAS": where.blas_version,
    }
