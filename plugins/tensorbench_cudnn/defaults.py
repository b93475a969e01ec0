"""This module says how a layer from a file or from `--conv` runs, unless the user chooses."""

from tensorbench_cudnn.library import CLASSIC_NAMES
from tensorbench_shapes import Layer


def defaults_for(layer: Layer, checking: bool) -> dict[str, object]:
    """Return defaults for the axes and options. They hold for every backend, so rivals agree."""
    if isinstance(layer.algorithm, int):
        algo = CLASSIC_NAMES[layer.direction][layer.algorithm]
    elif layer.algorithm == "all" or (layer.algorithm is None and checking):
        algo = "all"
    else:
        algo = "auto"
    # cuDNN's default math lets float32 be rounded to TF32, and the case's name must say so.
    math = "tf32" if layer.math and layer.x.dtype == "float32" else "strict"
    # nvidia_libs_test times kernel durations on the first GPU.
    return {"algo": algo, "math": math, "timing": "kernel-duration", "devices": (0,)}
