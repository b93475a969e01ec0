"""The `numpy` backend: every operation as a good NumPy user would write it."""

from functools import partial

import numpy as np

import tensorbench as tb
from tensorbench_numpy import array_code, layers, products

backend = tb.Backend("numpy")

for name, set_up in array_code.OPERATIONS.items():
    backend.implements(name)(partial(set_up, np))
backend.implements("contraction", threaded=True)(products.contraction)
backend.implements("transposedContraction", threaded=True)(products.contraction)
backend.implements("convolution")(products.convolution)
backend.implements("convolutionLayer", threaded=True)(layers.convolution_layer)
backend.implements("layoutTransform")(layers.layout_transform)


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [backend]
