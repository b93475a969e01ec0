"""Declares a transformer's operations, at a size N and at real models' shapes.

They run only when they are named.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import tensorbench as tb
from tensorbench import ops

FLOATS = ("float32", "float64", "float16", "bfloat16")
QUANTIZED = ("int8", "float8_e4m3fn")


class Model(NamedTuple):
    """The sizes of a transformer's layers."""

    hidden: int
    mlp: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int

    @property
    def is_decoder(self) -> bool:
        """Return whether it generates text, and so has a causal mask and a gated MLP."""
        return self.vocabulary > 0

    @property
    def words(self) -> int:
        """Return the size of the vocabulary, or skip the problem if the model has none."""
        if not self.vocabulary:
            raise tb.Unsupported("this model has no vocabulary")
        return self.vocabulary

    @property
    def weights(self) -> dict[str, tuple[int, int]]:
        """Return the (k, n) of each of its linear layers."""
        return {
            "qkv": (self.hidden, (self.heads + 2 * self.key_heads) * self.head_size),
            "out": (self.heads * self.head_size, self.hidden),
            "up": (self.hidden, 2 * self.mlp if self.is_decoder else self.mlp),
            "down": (self.mlp, self.hidden),
        }


def linear_layer(model: Model, tokens: int, dtype: str, layer: str) -> tb.Problem:
    if layer not in model.weights:
        raise ValueError(f"a layer is one of {', '.join(model.weights)}, not {layer!r}")
    k, n = model.weights[layer]
    return ops.Linear(tokens, k, n, dtype)


# fmt: off
MODELS = {
    #                     hidden    mlp  heads  key heads  size  vocabulary
    "llama3-8b":    Model(  4096, 14336,    32,         8,  128,     128256),
    "llama3.1-70b": Model(  8192, 28672,    64,         8,  128,     128256),
    "qwen2.5-7b":   Model(  3584, 18944,    28,         4,  128,     152064),
    "vit-b16":      Model(   768,  3072,    12,        12,   64,          0),
}
DECODERS = [name for name, model in MODELS.items() if model.is_decoder]
LAYERS = ("qkv", "out", "up", "down")

CONTEXT = 2048
"""A decoded token attends to this many keys, as after the longest prefill here."""

# Each row is a function of the size N, or of a model `m` and `t` tokens. `d` is the dtype.
SIZED: dict[str, Callable[..., tb.Problem]] = {
    "linear":             lambda n, d: ops.Linear(n, n, n, d),
    "batchedContraction": lambda n, d: ops.BatchedContraction(8, n, 64, n, d),
    "softmax":            lambda n, d: ops.Softmax((n, n), d),
    "layerNorm":          lambda n, d: ops.LayerNorm((n, n), d),
    "addRmsNorm":         lambda n, d: ops.AddRmsNorm((n, n), d),
    "swiglu":             lambda n, d: ops.SwiGlu((n, n), d),
    "attention":          lambda n, d: ops.Attention((1, 8, n, 64), (1, 2, n, 64), d, causal=True),
    "gather":             lambda n, d: ops.Gather((4 * n, n), n, d),
}
PREFILL: dict[str, Callable[..., tb.Problem]] = {
    "linear":             linear_layer,
    "batchedContraction": lambda m, t, d: ops.BatchedContraction(m.heads, t, m.head_size, t, d),
    "softmax":            lambda m, t, d: ops.Softmax((m.heads, t, t), d),
    "layerNorm":          lambda m, t, d: ops.LayerNorm((t, m.hidden), d),
    "addRmsNorm":         lambda m, t, d: ops.AddRmsNorm((t, m.hidden), d),
    "swiglu":             lambda m, t, d: ops.SwiGlu((t, m.mlp), d),
    "attention":          lambda m, t, d: ops.Attention(
                              (1, m.heads, t, m.head_size), (1, m.key_heads, t, m.head_size), d,
                              causal=m.is_decoder),
    "gather":             lambda m, t, d: ops.Gather((m.words, m.hidden), t, d),
}
# Here each token belongs to a sequence of its own, and the softmax is the one before sampling.
DECODE: dict[str, Callable[..., tb.Problem]] = PREFILL | {
    "batchedContraction": lambda m, t, d: ops.BatchedContraction(
                              (t, m.key_heads), m.heads // m.key_heads, m.head_size, CONTEXT, d),
    "softmax":            lambda m, t, d: ops.Softmax((t, m.words), d),
    "attention":          lambda m, t, d: ops.Attention(
                              (t, m.heads, 1, m.head_size),
                              (t, m.key_heads, CONTEXT, m.head_size), d),
}
# fmt: on


def declare(name: str, problem: Callable[..., tb.Problem]) -> tb.Benchmark:
    benchmark = tb.op_benchmark(name, problem, default=False)
    # Larger problems are meant for a GPU, and would make a run on the CPU slow.
    return benchmark.limit_on_cpu(flops=2 * 10**10, bytes=2**29)


def at_sizes(name: str, make: Callable[..., tb.Problem]) -> tb.Benchmark:
    return declare(name, lambda n, dtype: make(n, dtype)).arg(64).arg(256).arg(1024).arg(2048)


def at_models(
    name: str, make: Callable[..., tb.Problem], models: Iterable[str], counts: Iterable[int]
) -> tb.Benchmark:
    def problem(model: str, tokens: int, dtype: str, **others: str) -> tb.Problem:
        if model not in MODELS:
            raise ValueError(f"a model is one of {', '.join(MODELS)}, not {model!r}")
        return make(MODELS[model], tokens, dtype, **others)

    return declare(name, problem).axis("model", models).axis("tokens", counts)


for operation in SIZED:
    prefilled = DECODERS if operation == "gather" else MODELS
    sized = at_sizes(operation, SIZED[operation])
    decode = at_models(f"{operation}_decode", DECODE[operation], DECODERS, (1, 16))
    prefill = at_models(f"{operation}_prefill", PREFILL[operation], prefilled, (197, 2048))
    dtypes: tuple[str, ...] = FLOATS
    if operation == "linear":
        dtypes += QUANTIZED
        decode.axis("layer", LAYERS)
        prefill.axis("layer", LAYERS)
    for benchmark in (sized, decode, prefill):
        benchmark.axis("dtype", dtypes, default="float32")
