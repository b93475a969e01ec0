"""Lists every operation at sizes that trip kernels up: tiny, prime, or just off a tile's edge."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

from tensorbench import ops
from tensorbench.api import Problem, Unsupported
from tensorbench.ops.movement import LAYOUTS

DTYPES = ("float32", "float64", "float16")
SIZES = (1, 2, 5, 17, 63, 129, 521)

SQUARE = (
    *(ops.Memcpy, ops.TypeCasting, ops.Random, ops.Slicing, ops.RowChip, ops.ColChip),
    *(ops.Shuffling, ops.Padding, ops.Striding, ops.Broadcasting),
    *(ops.CoeffWiseOp, ops.AlgebraicFunc, ops.TranscendentalFunc),
    *(ops.Reduction, ops.ColReduction, ops.FullReduction),
)
CONTRACTIONS = (
    *((1, 1, 1), (1, 257, 1), (1, 67, 131), (131, 67, 1), (67, 1, 131)),
    *((3, 5, 7), (33, 65, 17), (129, 521, 127), (5, 4099, 3)),
)
CONVOLUTIONS = (
    *((1, 1, 1), (7, 7, 7), (17, 7, 1), (17, 1, 7)),
    *((67, 4, 7), (131, 64, 7), (131, 7, 64)),
)
TRANSFORMS = ((1, 1, 1, 1), (2, 3, 5, 7), (3, 33, 17, 1), (1, 65, 9, 31), (2, 5, 3, 7, 4))
LAYERS: dict[str, dict[str, Any]] = {
    "single": {"x": (1, 1, 1, 1), "w": (1, 1, 1, 1)},
    "pointwise": {"x": (3, 17, 5, 7), "w": (33, 17, 1, 1)},
    "padded": {"x": (2, 3, 13, 17), "w": (5, 3, 3, 3), "padding": 1},
    "strided": {"x": (3, 5, 18, 11), "w": (7, 5, 2, 3), "stride": (3, 2), "padding": (0, 2)},
    "dilated": {"x": (2, 3, 13, 9), "w": (2, 3, 3, 2), "dilation": (2, 3), "flipped": True},
    "grouped": {"x": (2, 6, 9, 7), "w": (15, 2, 3, 3), "groups": 3},
    "depthwise": {"x": (2, 7, 9, 11), "w": (7, 1, 3, 3), "groups": 7, "padding": 1},
    "blended": {"x": (2, 3, 7, 9), "w": (5, 3, 3, 3), "alpha": 0.7, "beta": -0.4},
    "1d": {"x": (3, 5, 67), "w": (7, 5, 4), "stride": 2, "padding": 3},
    "3d": {"x": (2, 3, 5, 7, 6), "w": (5, 3, 2, 3, 3), "padding": (0, 1, 1)},
}

ROWS = ((1, 1), (1, 2), (3, 5), (2, 3, 17), (67, 63), (5, 129), (131, 520), (3, 4099), (2, 70001))
BATCHED = ((1, 1, 1, 1), (3, 1, 67, 131), (2, 131, 67, 1), (7, 3, 5, 7), (3, 65, 129, 33))
ATTENTIONS: dict[str, dict[str, Any]] = {
    "single": {"q": (1, 1, 1, 1)},
    "odd": {"q": (2, 3, 17, 5)},
    "long": {"q": (1, 2, 263, 64)},
    "grouped": {"q": (2, 6, 67, 40), "k": (2, 2, 67, 40)},
    "decoding": {"q": (3, 7, 1, 128), "k": (3, 1, 1031, 128)},
    "fewer_queries": {"q": (1, 4, 33, 16), "k": (1, 2, 131, 16)},
    "fewer_keys": {"q": (1, 2, 131, 17), "k": (1, 2, 33, 17)},
    "scaled": {"q": (2, 2, 19, 24), "scale": 0.7, "value_size": 9},
}
GATHERS = ((1, 1, 1), (2, 5, 7), (131, 17, 1), (17, 520, 67), (70001, 3, 129), (5, 4099, 3))


def awkward_problems(asked: str = "") -> dict[str, Problem]:
    """Return the problems by name. A name starts with the operation's and ends with the dtype.

    Eigen's operations come in bfloat16 only if that word is in `asked`, because a backend that was
    written for their three usual types need not refuse a fourth.
    """
    problems = {}
    eigen = product(_eigen_problems(), (*DTYPES, "bfloat16") if "bfloat16" in asked else DTYPES)
    models = product(_model_problems(), (*DTYPES, "bfloat16", "int8", "float8_e4m3fn"))
    for (sizes, make), dtype in (*eigen, *models):
        with suppress(Unsupported):  # Padding has a least size, and only linear takes 8 bits.
            problem = make(dtype=dtype)
            problems[f"{problem.name}_{sizes}_{dtype}"] = problem
    return problems


def _eigen_problems() -> Iterator[tuple[str, Callable[..., Problem]]]:
    for square, n in product(SQUARE, SIZES):
        yield str(n), partial(square, n)
    for rows in SIZES[:4]:
        yield str(rows), partial(ops.MultiplyAdd, rows)
    for sizes in CONTRACTIONS:
        yield _joined(sizes), partial(ops.Contraction, *sizes)
    for (m, k, n), stored in product(CONTRACTIONS[-3:], ("TN", "NT", "TT")):
        a_t, b_t = (letter == "T" for letter in stored)
        yield f"{m}x{k}x{n}_{stored}", partial(ops.TransposedContraction, m, k, n, a_t, b_t)
    for sizes in CONVOLUTIONS:
        yield _joined(sizes), partial(ops.Convolution, *sizes)
    for shape, layout in product(TRANSFORMS, LAYOUTS):
        yield f"{_joined(shape)}_to_{layout}", partial(ops.LayoutTransform, shape, layout)
    for kind, direction, layout in product(LAYERS, ops.ConvolutionLayer.DIRECTIONS, LAYOUTS):
        layer = partial(ops.ConvolutionLayer, direction=direction, layout=layout, **LAYERS[kind])
        yield f"{kind}_{direction}_{layout}", layer


def _model_problems() -> Iterator[tuple[str, Callable[..., Problem]]]:
    for sizes in (*CONTRACTIONS, (48, 272, 80)):
        yield _joined(sizes), partial(ops.Linear, *sizes)
    for batch in BATCHED:
        yield _joined(batch), partial(ops.BatchedContraction, *batch)
    for stored in ("TN", "NT", "TT"):
        first, second = (letter == "T" for letter in stored)
        yield f"33x65x17_{stored}", partial(ops.Linear, 33, 65, 17, x_t=first, w_t=second)
        batched = partial(ops.BatchedContraction, 3, 33, 65, 17, a_t=first, b_t=second)
        yield f"3x33x65x17_{stored}", batched
    for rows, shape in product((ops.Softmax, ops.LayerNorm, ops.AddRmsNorm, ops.SwiGlu), ROWS):
        yield _joined(shape), partial(rows, shape)
    for norm in (ops.LayerNorm, ops.AddRmsNorm):
        yield "5x129_eps", partial(norm, (5, 129), eps=0.01)
    for kind, causal in product(ATTENTIONS, (False, True)):
        attention = partial(ops.Attention, causal=causal, **ATTENTIONS[kind])
        yield f"{kind}_causal" if causal else kind, attention
    for length, width, count in GATHERS:
        yield _joined((length, width, count)), partial(ops.Gather, (length, width), count)


def _joined(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes))
