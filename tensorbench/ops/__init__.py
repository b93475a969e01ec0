"""The built-in operations, as `Problem` classes."""

from tensorbench.ops.attention import Attention
from tensorbench.ops.contraction import Contraction, TransposedContraction
from tensorbench.ops.convolution import Convolution
from tensorbench.ops.elementwise import AlgebraicFunc, CoeffWiseOp, MultiplyAdd, TranscendentalFunc
from tensorbench.ops.gather import Gather
from tensorbench.ops.layer import ConvolutionLayer
from tensorbench.ops.movement import (
    Broadcasting,
    ColChip,
    LayoutTransform,
    Memcpy,
    Padding,
    RowChip,
    Shuffling,
    Slicing,
    Striding,
    TypeCasting,
)
from tensorbench.ops.products import BatchedContraction, Linear
from tensorbench.ops.random import Random
from tensorbench.ops.reduction import ColReduction, FullReduction, Reduction
from tensorbench.ops.rows import AddRmsNorm, LayerNorm, Softmax, SwiGlu

__all__ = [
    "AddRmsNorm",
    "AlgebraicFunc",
    "Attention",
    "BatchedContraction",
    "Broadcasting",
    "CoeffWiseOp",
    "ColChip",
    "ColReduction",
    "Contraction",
    "Convolution",
    "ConvolutionLayer",
    "FullReduction",
    "Gather",
    "LayerNorm",
    "LayoutTransform",
    "Linear",
    "Memcpy",
    "MultiplyAdd",
    "Padding",
    "Random",
    "Reduction",
    "RowChip",
    "Shuffling",
    "Slicing",
    "Softmax",
    "Striding",
    "SwiGlu",
    "TranscendentalFunc",
    "TransposedContraction",
    "TypeCasting",
]
