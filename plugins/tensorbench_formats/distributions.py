"""The random inputs of a definition. In SOL-ExecBench, an input's name decides its values."""

import math
import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from tensorbench_formats.schema import Tensor

NORM_SPREAD = 0.25
"""A norm's weights lie this far around the format's ones and zeros, which a solution could ignore.

It is a judgement: far above any rounding, and small enough to keep the result's size.
"""


class Distribution(Enum):
    PLAIN = auto()
    WEIGHT = auto()
    NORM_WEIGHT = auto()
    NORM_BIAS = auto()
    CAUSAL_MASK = auto()
    BINARY_MASK = auto()
    COSINE = auto()
    SINE = auto()
    POSITIVE = auto()
    DECAY = auto()
    LOG_DECAY = auto()
    GATE = auto()
    SUMMED_DECAY = auto()
    SOFTMAX = auto()

    @property
    def may_be_scaled(self) -> bool:
        """Whether any sign and size is a fair input. A kernel may rely on the range of the rest."""
        return self.name in ("PLAIN", "WEIGHT", "NORM_WEIGHT", "NORM_BIAS")


def by_name(name: str, tensor: Tensor, shape: Sequence[int]) -> Distribution:
    """Return the distribution that SOL-ExecBench gives an input. The first rule to match holds."""
    if tensor.dtype not in ("float64", "float32", "float16", "bfloat16") or tensor.shape is None:
        return Distribution.PLAIN
    about = (tensor.description or "").lower()
    is_square = len(shape) > 1 and shape[-1] == shape[-2]

    def named(pattern: str) -> bool:
        return bool(re.fullmatch(pattern, name))

    def mentions(*words: str) -> bool:
        return all(word in about for word in words)

    is_causal = named("(attention|causal)_mask") or mentions("attention mask", "causal")
    is_binary = re.search(r"binary|\{0, 1\}|0 or 1|1\.0 for valid|0\.0 for masked", about)
    rules = {
        Distribution.NORM_WEIGHT: named(r".*norm\d*_weight"),
        Distribution.NORM_BIAS: named(r".*norm\d*_bias"),
        Distribution.CAUSAL_MASK: is_square and is_causal,
        Distribution.BINARY_MASK: named("(x|text|aspect_ratio|drop|attention)_mask")
        or (named(".*_mask") and is_binary),
        Distribution.COSINE: named("cos|cos_cached|rope_cos"),
        Distribution.SINE: named("sin|sin_cached|rope_sin"),
        Distribution.POSITIVE: named(r"(.*_)?(rstd|std|var|variance)\d*"),
        Distribution.DECAY: named("A"),
        Distribution.LOG_DECAY: named("A_log"),
        Distribution.GATE: named("g"),
        Distribution.SUMMED_DECAY: named("A_cumsum"),
        Distribution.SOFTMAX: named("(attn|attention|routing)_weights")
        or mentions("softmax", "output"),
        Distribution.WEIGHT: len(shape) > 1
        and named(r"(weight|.*_(weights?|projs?|weight_matrix))\d*"),
    }
    return next((found for found, holds in rules.items() if holds), Distribution.PLAIN)


def draw(distribution: Distribution, shape: Sequence[int], dtype_name: str) -> Any:
    """Return a tensor from PyTorch's generator, on its default device. The ranges are theirs."""
    import torch

    dtype = getattr(torch, dtype_name)
    if dtype == torch.bool or distribution is Distribution.BINARY_MASK:
        return torch.randint(0, 2, shape).to(dtype)
    if not dtype.is_floating_point:
        limit = 128 if dtype == torch.int8 else 1024
        return torch.randint(-limit, limit, shape, dtype=dtype)
    if distribution is Distribution.CAUSAL_MASK:
        return torch.full(shape, torch.finfo(dtype).min, dtype=dtype).triu(1)
    if dtype.itemsize == 1:
        return torch.randn(shape).clamp_(-2, 2).to(dtype)
    normal = torch.randn(shape, dtype=torch.promote_types(dtype, torch.float32))
    formulas = {
        Distribution.PLAIN: lambda: normal,
        Distribution.WEIGHT: lambda: normal.div_(math.sqrt(shape[-1])),
        Distribution.NORM_WEIGHT: lambda: 1 + NORM_SPREAD * normal,
        Distribution.NORM_BIAS: lambda: NORM_SPREAD * normal,
        Distribution.COSINE: lambda: normal.clamp_(-math.pi, math.pi).cos_(),
        Distribution.SINE: lambda: normal.clamp_(-math.pi, math.pi).sin_(),
        Distribution.POSITIVE: lambda: normal.abs_() + 0.1,
        Distribution.DECAY: lambda: normal.uniform_(-1, -0.001),
        Distribution.LOG_DECAY: lambda: normal.uniform_(-5, -1),
        Distribution.GATE: lambda: normal.uniform_(-5, 0),
        Distribution.SUMMED_DECAY: lambda: normal.uniform_(-0.1, 0).cumsum(-1),
        Distribution.SOFTMAX: lambda: normal.softmax(-1),
    }
    return formulas[distribution]().to(dtype)
