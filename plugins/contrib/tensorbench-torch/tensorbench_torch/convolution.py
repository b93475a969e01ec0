"""This module convolves one image with one filter.

PyTorch's convolutions are made for many channels, so several forms are tried.
"""

from functools import partial
from itertools import product

import torch
from torch import Tensor

import tensorbench as tb
from tensorbench_torch.arithmetic import rounded_once
from tensorbench_torch.choice import Run, fastest
from tensorbench_torch.layer import cudnn_forward

BAND_BYTES = 2**19
"""A band of the output has this many bytes for each thread. It is a judgement: the band and its
input should stay in a core's L2 cache from one weight of the filter to the next.
"""


def convolution(problem: tb.Problem, a: Tensor, w: Tensor, out: Tensor) -> tb.Kernel:
    image, weight, result = a[None, None], w[None, None], out[None, None]
    if not out.is_cuda:
        return fastest(
            {
                "conv2d, then a copy into out": lambda: result.copy_(torch.conv2d(image, weight)),
                "addcmul_ for each tap": _shift_and_add(problem, a, w, out),
            }
        )
    geometry = {"padding": (0, 0), "stride": (1, 1), "dilation": (1, 1)}
    depthwise = torch.ops.aten._conv_depthwise2d.out
    return fastest(
        {
            "_conv_depthwise2d": partial(
                depthwise, image, weight, list(w.shape), None, **geometry, out=result
            ),
            "cudnn_convolution": cudnn_forward(image, weight, result, groups=1, **geometry),
        }
    )


@rounded_once
def _shift_and_add(problem: tb.Problem, a: Tensor, w: Tensor, out: Tensor) -> Run:
    rows = max(1, BAND_BYTES * tb.context().threads // out[0].nbytes)
    taps = [(y, x, w[y, x]) for y, x in product(*map(range, w.shape))]
    bands = []
    for top in range(0, len(out), rows):
        band = out[top : top + rows]
        height, width = band.shape
        terms = [(a[top + y : top + y + height, x : x + width], tap) for y, x, tap in taps]
        bands.append((band, terms[0], terms[1:]))

    def run() -> None:
        for band, first, others in bands:
            torch.mul(*first, out=band)
            for shifted, tap in others:
                band.addcmul_(shifted, tap)

    return run
