"""Convolution layers as one matrix product for each few images, and the layout transform."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tensorbench as tb
from tensorbench_numpy.array_code import Array, Run
from tensorbench_numpy.blas_threads import use_blas_threads

COLUMN_BYTES = 2**22
"""Images are taken together up to this size, so that small ones still make a large product."""

MAX_COLUMN_BYTES = 2**31
"""A layer is skipped if unfolding one image takes more than this, which could exhaust memory."""


def layout_transform(problem: tb.Problem, a: Array, out: Array) -> Run:
    return partial(np.copyto, out, a)


def convolution_layer(layer: tb.ops.ConvolutionLayer, a: Array, b: Array, out: Array) -> Run:
    use_blas_threads(tb.context().threads)
    return partial(getattr(Lowered(layer), layer.direction), a, b, out)


class Lowered:
    """Computes a layer's three directions as matrix products, in scratch arrays of its own.

    Those are indexed by group, channel, [tap,] image and place, so each group is one matrix.
    """

    def __init__(self, layer: tb.ops.ConvolutionLayer) -> None:
        self._layer = layer
        (batch, channels, *image), (filters, depth, *taps) = layer.x.shape, layer.w.shape
        places, groups = layer.y.shape[2:], layer.groups
        dtype = np.dtype(np.float64 if layer.dtype == np.float64 else np.float32)
        per_image = channels * math.prod([*taps, *places]) * dtype.itemsize
        if per_image > MAX_COLUMN_BYTES:
            raise tb.Unsupported(f"unfolding one image would take {per_image / 2**30:.1f} GiB")
        images = min(batch, max(1, COLUMN_BYTES // per_image))
        self._batches = [slice(n, min(n + images, batch)) for n in range(0, batch, images)]

        padded = [size + 2 * pad for size, pad in zip(image, layer.padding, strict=True)]
        self._padded = np.zeros((channels, images, *padded), dtype)
        inside = [slice(pad, pad + size) for size, pad in zip(image, layer.padding, strict=True)]
        self._x = self._padded[:, :, *inside].swapaxes(0, 1)
        self._windows = self._windows_of(self._padded)
        self._columns = np.empty(self._windows.shape, dtype)
        self._w = np.empty(layer.w.shape, dtype)
        self._y = np.empty((filters, images, *places), dtype)

        self._column_matrix = self._columns.reshape(groups, depth * math.prod(taps), -1)
        self._w_matrix = self._w.reshape(groups, filters // groups, -1)
        self._y_matrix = self._y.reshape(groups, filters // groups, -1)
        self._w_term = np.empty_like(self._w_matrix)

    def forward(self, x: Array, w: Array, y: Array) -> None:
        np.copyto(self._w, w)
        for batch, images, width in self._each_batch():
            self._unfold(x[batch])
            np.matmul(self._w_matrix, self._column_matrix[width], out=self._y_matrix[width])
            self._store(self._y.swapaxes(0, 1)[images], y[batch])

    def backward_data(self, w: Array, dy: Array, dx: Array) -> None:
        np.copyto(self._w, w)
        for batch, images, width in self._each_batch():
            np.copyto(self._y.swapaxes(0, 1)[images], dy[batch])
            np.matmul(self._w_matrix.mT, self._y_matrix[width], out=self._column_matrix[width])
            self._padded.fill(0)
            for tap in np.ndindex(w.shape[2:]):
                self._windows[:, *tap, images] += self._columns[:, *tap, images]
            self._store(self._x[images], dx[batch])

    def backward_filter(self, x: Array, dy: Array, dw: Array) -> None:
        self._w.fill(0)
        for batch, images, width in self._each_batch():
            self._unfold(x[batch])
            np.copyto(self._y.swapaxes(0, 1)[images], dy[batch])
            np.matmul(self._y_matrix[width], self._column_matrix[width].mT, out=self._w_term)
            self._w_matrix += self._w_term
        self._store(self._w, dw)

    def _each_batch(self) -> Iterator[tuple[slice, slice, Array]]:
        """Yield each batch's images in the operands and in the scratch, and its matrix columns."""
        places = math.prod(self._y.shape[2:])
        for batch in self._batches:
            count = batch.stop - batch.start
            yield batch, slice(count), np.s_[..., : count * places]

    def _windows_of(self, padded: Array) -> Array:
        """Return a view, by channel, tap, image and place, of the input that each product reads."""
        layer, rank = self._layer, padded.ndim - 2
        spatial = tuple(range(2, 2 + rank))
        spans = [(n - 1) * d + 1 for n, d in zip(layer.w.shape[2:], layer.dilation, strict=True)]
        windows = sliding_window_view(padded, spans, spatial, writeable=True)
        order = -1 if layer.flipped else 1
        steps = [*layer.stride, *(order * step for step in layer.dilation)]
        windows = windows[:, :, *(slice(None, None, step) for step in steps)]
        return windows.transpose(0, *(axis + rank for axis in spatial), 1, *spatial)

    def _unfold(self, x: Array) -> None:
        np.copyto(self._x[: len(x)], x)
        np.copyto(self._columns, self._windows)

    def _store(self, result: Array, out: Array) -> None:
        if self._layer.alpha != 1:
            result *= self._layer.alpha
        if self._layer.beta:
            result += np.multiply(out, self._layer.beta, dtype=result.dtype)
        np.copyto(out, result)
