"""Scaled dot-product attention."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.api import Array, ArrayModule, Pass, Problem, Tensor, Uniform, traits
from tensorbench.api.dtypes import accumulator_roundoff
from tensorbench.api.pieces import bits_of
from tensorbench.api.problem import FLOAT64, REFILLED, SAFETY, WORKING_COPIES
from tensorbench.ops.distributions import Signs, largest_for
from tensorbench.ops.rows import OVERFLOWING, floats_only, narrow_roundoff, positive_sum_roundoffs
from tensorbench.ops.sum_bounds import TF32, TF32_ROUNDOFF

SCORE_DEVIATION = 8 / 3
"""The scores are drawn with this standard deviation.

A few keys then get most of a query's weight. Flat weights would give only the mean of `v`, which a
wrong kernel could match.
"""

SCORES_AT_ONCE = 2**22
"""The reference holds this many scores at a time, which is 32 MiB in float64."""

HOST_QUERIES_AT_ONCE = 128
"""On the host it takes this many queries at most, so that their scores stay in the cache, and few
of those that a causal mask hides are computed."""


class Attention(Problem):
    """Computes `softmax(scale * q @ k.T) @ v`, as PyTorch's `scaled_dot_product_attention` does.

    `q` is [batch, heads, queries, size], and `k` and `v` are [batch, key_heads, keys, size]. `v`
    has the shape of `k`, unless its last axis is given as `value_size`. Head `h` uses the key head
    `h // (heads // key_heads)`. If `causal`, query `i` sees the keys up to `i`. `scale` defaults to
    `size ** -0.5`.
    """

    name = "attention"
    approximations = (TF32,)

    def __init__(
        self,
        q: Sequence[int],
        k: Sequence[int] | None = None,
        dtype: DTypeLike = "float32",
        *,
        causal: bool = False,
        scale: float | None = None,
        value_size: int | None = None,
    ) -> None:
        floats_only(self.name, dtype)
        queries, keys = (Tensor(_four_axes(shape), dtype) for shape in (q, k or q))
        self.batch, self.heads, self.queries, self.size = queries.shape
        batch, self.key_heads, self.keys, size = keys.shape
        if (batch, size) != (self.batch, self.size) or self.heads % self.key_heads:
            raise ValueError(
                f"q is {queries.shape} and k is {keys.shape}: they need the same batch and size, "
                "and the heads of q must be a multiple of those of k"
            )
        self.causal = bool(causal)
        self.scale = self.size**-0.5 if scale is None else float(scale)
        if not 0 < self.scale < math.inf:
            raise ValueError(f"the scale must be above 0, not {scale}")
        self.value_size = self.size if value_size is None else value_size

        reach = 3 * SCORE_DEVIATION / (self.scale * math.sqrt(self.size))
        reach = min(reach, largest_for(queries.dtype))
        values = Tensor((*keys.shape[:3], self.value_size), dtype)
        self.inputs = [replace(queries, distribution=Uniform(-reach, reach)), keys, values]
        self.output = Tensor((*queries.shape[:3], self.value_size), dtype)

        seen = min(self.keys, self.queries) if causal else self.keys
        pairs = self.queries * seen - (seen * (seen - 1) // 2 if causal else 0)
        self.flops = 2 * self.batch * self.heads * pairs * (self.size + self.value_size)
        read = (keys.nbytes + values.nbytes) // self.keys * seen
        self.bytes = queries.nbytes + read + self.output.nbytes

    def reference(self, xp: ArrayModule, q: Array, k: Array, v: Array) -> Array:
        out = xp.empty((*q.shape[:3], self.value_size))
        for rows, head, _, weights in self._blocks(xp, q, k):
            out[rows] = weights @ v[head]
        return out

    def inputs_of_rows(self, rows: slice, *inputs: Array) -> list[Array]:
        return [array[rows] for array in inputs]

    def error_bound(self, xp: ArrayModule, reference: Array, *inputs: Array) -> Array:
        return self._bound(narrow_roundoff(self.dtype), xp, reference, *inputs)

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        # Tensor cores may cut a float32 to TF32, which errs twice as far as rounding.
        rounding = max(narrow_roundoff(self.dtype), 2 * TF32_ROUNDOFF * (TF32 in methods))
        aimed = Pass("with each query aimed at one key", Signs(1), self._aim_queries)
        low = Pass("with every score far below 0", prepare=self._lower_scores)
        bound = partial(self._bound, rounding)
        return [replace(one, bound=bound) for one in (Pass(), REFILLED, aimed, low)]

    def checking_bytes(self) -> int:
        scores = min(self.queries * self.keys, max(SCORES_AT_ONCE, self.keys))
        squared_keys = self.inputs[1].size // self.batch
        return super().checking_bytes() + FLOAT64 * (WORKING_COPIES * scores + squared_keys)

    def _blocks(
        self, xp: ArrayModule, q: Array, k: Array
    ) -> Iterator[tuple[Any, Any, Array, Array]]:
        """Yield blocks of rows of `q`, with the keys they see, their top scores and weights."""
        step, group = max(1, SCORES_AT_ONCE // self.keys), self.heads // self.key_heads
        step = min(step, HOST_QUERIES_AT_ONCE) if xp is np else step
        heads_at_once = max(1, step // self.queries)
        for sequence, key_head in np.ndindex(k.shape[:2]):
            end = (key_head + 1) * group
            for head in range(end - group, end, heads_at_once):
                for first in range(0, self.queries, step):
                    last = min(first + step, self.queries)
                    seen = min(last, self.keys) if self.causal else self.keys
                    rows = np.s_[sequence, head : min(head + heads_at_once, end), first:last]
                    keys = np.s_[sequence, key_head, :seen]
                    scores = self.scale * q[rows] @ k[keys].T
                    if self.causal and first < seen:
                        hidden = xp.arange(first, seen) > xp.arange(first, last)[:, None]
                        scores[..., first:] += xp.where(hidden, -np.inf, 0.0)
                    scores -= (top := scores.max(axis=-1, keepdims=True))
                    weights = xp.exp(scores, out=scores)
                    weights /= weights.sum(axis=-1, keepdims=True)
                    yield rows, keys, top, weights

    def _bound(
        self, rounding: float, xp: ArrayModule, reference: Array, q: Array, k: Array, v: Array
    ) -> Array:
        """Return the error bound. `rounding` is that of storing a scaled query, score or weight."""
        unit = accumulator_roundoff(self.dtype)
        of_score = unit * (SAFETY + 2 * math.sqrt(self.size)) + rounding
        of_sum = unit * (SAFETY + positive_sum_roundoffs(self.keys)) + 2 * rounding
        typical_score = self.scale * xp.sqrt((q * q).sum(axis=-1, keepdims=True) * (k * k).mean())
        bound = xp.empty_like(reference)
        for rows, keys, top, weights in self._blocks(xp, q, k):
            mean_square = weights @ (v[keys] * v[keys])
            # An error in the scores moves weight between keys, so it counts as far as they differ.
            deviation = xp.sqrt(abs(mean_square - reference[rows] ** 2))
            score_error = of_score * (abs(top) + 2 * typical_score[rows])
            bound[rows] = score_error * deviation + of_sum * xp.sqrt(mean_square)
        return bound + self.keys * traits(self.dtype).underflow

    def _aim_queries(
        self, xp: ArrayModule, rng: np.random.Generator, q: Array, k: Array, v: Array
    ) -> None:
        """Give each query one score so high that its exponential overflows.

        That score is with the last key that the query sees, the first, or a random one, in turn.
        """
        seen = np.minimum(np.arange(self.queries) + 1, self.keys) if self.causal else self.keys
        last = np.broadcast_to(seen - 1, q.shape[:3])
        sequence, head, query = np.indices(q.shape[:3])
        turn = (sequence + head + self.queries - 1 - query) % 3
        targets = np.choose(turn, [last, np.zeros_like(last), rng.integers(last + 1)])
        sequences = xp.arange(self.batch)[:, None, None]
        key_heads = xp.arange(self.heads)[:, None] // (self.heads // self.key_heads)
        aimed = bits_of(k)[sequences, key_heads, xp.asarray(targets)].view(k.dtype)
        q[...] = aimed.astype(np.float32) * self._overflowing_query()

    def _lower_scores(
        self, xp: ArrayModule, rng: np.random.Generator, q: Array, k: Array, v: Array
    ) -> None:
        """Make all scores so low that a running maximum that starts at 0 leaves no weight."""
        k[...] = xp.ones(self.size, np.float32)
        q[...] = xp.ones(self.size, np.float32) * -self._overflowing_query()

    def _overflowing_query(self) -> float:
        """Return the size of elements at which a query overflows with a key of the same signs."""
        return min(OVERFLOWING / (self.scale * self.size), largest_for(self.dtype))


def _four_axes(shape: Sequence[int]) -> tuple[int, ...]:
    """Return a shape with four axes. Further leading ones join the batch; missing ones are 1."""
    if len(shape) < 2:
        raise ValueError(f"attention needs a length and a size, not the shape {tuple(shape)}")
    *batch, heads, length, size = (1, *shape) if len(shape) == 2 else shape
    return math.prod(batch), heads, length, size
