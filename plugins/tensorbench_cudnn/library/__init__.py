"""This package puts cuDNN behind a small interface. Importing it loads neither cuDNN nor CuPy."""

from tensorbench_cudnn.library.algorithm import Algorithm, Arithmetic
from tensorbench_cudnn.library.classic import CLASSIC_NAMES
from tensorbench_cudnn.library.layer_algorithms import LayerAlgorithms
from tensorbench_cudnn.library.loading import CudnnError, cudnn_path, cudnn_version
from tensorbench_cudnn.library.transform import transform

__all__ = [
    "CLASSIC_NAMES",
    "Algorithm",
    "Arithmetic",
    "CudnnError",
    "LayerAlgorithms",
    "cudnn_path",
    "cudnn_version",
    "transform",
]
