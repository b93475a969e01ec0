"""This module generates convolution tests from a seed.

Within a family of tests, every pair of choices occurs together in some test. The seed picks only
the sizes.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any

from tensorbench_shapes.entries import Entry, with_unique_labels
from tensorbench_shapes.layer import DIRECTION_NAMES, Layer, Math, benchmark_name, describe

Choices = Mapping[str, Any]

CONFIGURATIONS: dict[str, tuple[str, str, str, Math]] = {
    # Each has a layout, a dtype, a compute type and a kind of math.
    "NCHW_FLOAT": ("nchw", "float32", "float32", "default"),
    "NCHW_DOUBLE": ("nchw", "float64", "float64", "default"),
    "NCHW_PSEUDO_HALF": ("nchw", "float16", "float32", "default"),
    "NCHW_TRUE_HALF": ("nchw", "float16", "float16", "default"),
    "NCHW_TENSOR_OP": ("nchw", "float16", "float32", "tensor_op"),
    "NHWC_FLOAT": ("nhwc", "float32", "float32", "default"),
    "NHWC_PSEUDO_HALF": ("nhwc", "float16", "float32", "default"),
    "NHWC_TRUE_HALF": ("nhwc", "float16", "float16", "default"),
    "NHWC_BFLOAT16": ("nhwc", "bfloat16", "float32", "tensor_op"),
}

COMMON: dict[str, Sequence[Any]] = {
    "configuration": [name for name in CONFIGURATIONS if name.startswith("NCHW")],
    "long_axis": ["batch", "channels", "filters", "first", "last"],
    "bucket": [(13, 64), (65, 512), (513, 2048)],
    "filter_size": [3, 5, 1, "any"],
    "padding": ["SAME", "VALID"],
    # Plain is listed twice, because the FFT and Winograd algorithms take nothing else.
    "steps": ["plain", "also plain", "stride", "dilation"],
    "flipped": [False, True],
    "blend": [(1, 0), (0.75, -0.5)],
    "multiple": [1, 8],
}
"""These are the choices of every family. One axis is as long as its bucket says and the others are
short, which keeps a test small.
"""

IN_ANY_DIRECTION = {**COMMON, "direction": list(DIRECTION_NAMES)}
FAMILIES: list[tuple[str, int, Mapping[str, Sequence[Any]]]] = [
    *(
        ("2d", 2, {**COMMON, "configuration": list(CONFIGURATIONS), "direction": [direction]})
        for direction in DIRECTION_NAMES
    ),
    ("1d", 1, IN_ANY_DIRECTION),
    ("3d", 3, IN_ANY_DIRECTION),
    ("grouped", 2, {**IN_ANY_DIRECTION, "grouping": ["groups", "depthwise"]}),
]
"""Each family has a name, a number of spatial axes, and the values of each choice."""

MAX_FILTER_SIZE = {1: 16, 2: 16, 3: 4}
"""This limits a filter's side, by the number of spatial axes, so that a 3D filter stays small."""

MAX_FLOPS = 2 * 10**9
"""A layer with more FLOPs is drawn again. The limit is a judgement: `check` computes each of its
220 tests' references in float64, and runs every algorithm on each.
"""

MAX_ELEMENTS = 2**21
"""A layer with a larger tensor is drawn again, for the same reason."""


def generated_tests(seed: int = 0) -> list[Entry]:
    """Return the tests of every family, with sizes that depend only on the seed."""
    rng, entries = random.Random(seed), []
    for family, rank, factors in FAMILIES:
        for choices in all_pairs(factors):
            layer = _small_layer(rng, rank, choices)
            label = f"{family}_{choices['configuration']}_{choices['padding']}_{describe(layer)}"
            entries.append(Entry(benchmark_name(layer.direction, label), layer))
    return with_unique_labels(entries)


def all_pairs(factors: Mapping[str, Sequence[Any]]) -> Iterator[Choices]:
    """Yield a few combinations that together hold every pair of values of any two factors.

    The search is greedy: each starts from a pair that is not yet covered.
    """
    values = [[(name, value) for value in factors[name]] for name in factors]
    uncovered = dict.fromkeys(pair for two in combinations(values, 2) for pair in product(*two))
    rng = random.Random(0)
    while uncovered:
        row = list(next(iter(uncovered)))
        for options in values:
            if not any(option in row for option in options):
                gains = {
                    option: sum(
                        (option, one) in uncovered or (one, option) in uncovered for one in row
                    )
                    for option in rng.sample(options, len(options))
                }
                row.append(max(gains, key=gains.__getitem__))
        for pair in product(row, row):
            uncovered.pop(pair, None)
        yield dict(row)


def _small_layer(rng: random.Random, rank: int, choices: Choices) -> Layer:
    """Draw layers with these choices until one is within the limits."""
    while True:
        layer = _layer(rng, rank, choices)
        largest = max(tensor.size for tensor in (layer.x, layer.w, layer.y))
        if layer.flops <= MAX_FLOPS and largest <= MAX_ELEMENTS:
            return layer


def _layer(rng: random.Random, rank: int, choices: Choices) -> Layer:
    def size(*names: str, multiple: int = 1) -> int:
        low, high = choices["bucket"] if choices["long_axis"] in names else (1, 12)
        return math.ceil(rng.randint(low, high) / multiple) * multiple

    def steps(kind: str) -> list[int]:
        drawn = [rng.randint(2, 3), *(rng.randint(1, 3) for _ in range(rank - 1))]
        return rng.sample(drawn, rank) if choices["steps"] == kind else [1] * rank

    any_size = [rng.randint(1, MAX_FILTER_SIZE[rank]) for _ in range(rank)]
    filter_size = any_size if choices["filter_size"] == "any" else [choices["filter_size"]] * rank
    dilation = steps("dilation")
    spans = [(n - 1) * step + 1 for n, step in zip(filter_size, dilation, strict=True)]
    padding = [span // 2 if choices["padding"] == "SAME" else 0 for span in spans]
    names = [("first", "last")] if rank == 1 else [("first",), *[()] * (rank - 2), ("last",)]
    image = [
        size(*name) + max(0, span - 2 * pad - 1)
        for name, span, pad in zip(names, spans, padding, strict=True)
    ]
    channels, filters = (
        size(name, multiple=choices["multiple"]) for name in ("channels", "filters")
    )
    groups = 1
    if choices.get("grouping") == "depthwise":
        groups = channels = max(2, channels, filters)
        filters = groups * rng.randint(1, 2)
    elif "grouping" in choices:
        groups = rng.randint(2, 5)
        channels, filters = (math.ceil(count / groups) * groups for count in (channels, filters))
    layout, dtype, compute_type, math_type = CONFIGURATIONS[choices["configuration"]]
    alpha, beta = choices["blend"]
    return Layer(
        (size("batch"), channels, *image),
        (filters, channels // groups, *filter_size),
        choices["direction"],
        dtype=dtype,
        layout=layout,
        padding=padding,
        stride=steps("stride"),
        dilation=dilation,
        groups=groups,
        flipped=choices["flipped"],
        alpha=alpha,
        beta=beta,
        compute_type=compute_type,
        math=math_type,
        algorithm="all",
    )
