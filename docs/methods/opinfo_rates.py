"""Counts how often `tb.timeit` refuses a right result, and passes one that is 3% too large.

The operations and their arguments are the samples with which PyTorch tests itself. Each operation
is the baseline. Its twin computes in float64 and rounds once, and must pass. The twin's result
times 1.03 must be caught, wherever that changes the result. This needs `pip install expecttest`.

    python docs/methods/opinfo_rates.py [--every N] [--samples N] [--dtypes NAME...] [--verbose]
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

import tensorbench as tb

TOO_LARGE = 1.03

UNDEFINED = ("empty", "resize", "as_strided", "view_as", "svd", "eig", "pca", "ldl_factor")
"""These return unset memory, read beyond their view, or have several right answers."""

RANDOM = ("rand", "dropout", "bernoulli", "multinomial", "rrelu", "fractional", "lowrank")
DISTRIBUTIONS = {"normal", "log_normal", "uniform", "cauchy", "exponential", "geometric"}
"""These set their own seed, and a twin would draw other numbers in float64."""


def twin(
    factor: float, operation: Callable[..., Any], types: list[Any], *args: Any, **kw: Any
) -> Any:
    """Compute in float64, scale the floats, and round them to the types that the baseline gives."""

    def widened(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.double() if tensor.is_floating_point() else tensor

    def stored(tensor: torch.Tensor) -> torch.Tensor:
        is_float = tensor.is_floating_point() or tensor.is_complex()
        return (tensor * factor if is_float else tensor).to(next(each_type))

    each_type = iter(types)
    args, kw = tree_map_only(torch.Tensor, widened, (args, kw))
    return tree_map_only(torch.Tensor, stored, operation(*args, **kw))


def tensors_in(result: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)]


def verdicts(operation: Callable[..., Any], sample: Any) -> Iterator[tuple[str, bool, str]]:
    """Yield what was tried on a sample, whether its verdict is right, and the row's words."""
    args, kwargs = (sample.input, *sample.args), sample.kwargs
    try:
        own, again = (tensors_in(operation(*args, **kwargs)) for _ in range(2))
        torch.testing.assert_close(own, again, rtol=0, atol=0, equal_nan=True)
        types = [tensor.dtype for tensor in own]
        exact, large = (partial(twin, factor, operation, types) for factor in (1, TOO_LARGE))
        pairs = zip(*(tensors_in(one(*args, **kwargs)) for one in (exact, large)), strict=True)
        differs = any(((a != b) & a.isfinite()).any() for a, b in pairs)
        if not any(tensor.numel() for tensor in own):
            return
        functions = {"baseline": operation, "twin": exact, "too large": large}
        results = tb.timeit(functions, *args, kwargs=kwargs, budget=1e-9)
    except Exception:  # It is random, takes no float64, or has arguments that are refused.
        return
    if results["baseline"].status != "ok":
        return
    yield "twins", results["twin"].status == "ok", results["twin"].remarks
    if differs:
        yield "too large", results["too large"].status == "wrong", results["too large"].remarks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, help="take every Nth operation")
    parser.add_argument("--samples", type=int, default=2, help="samples of each operation")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16"])
    parser.add_argument("--verbose", action="store_true", help="print each wrong verdict")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print("| Type | Twins refused | Results 3% too large caught |\n|---|---:|---:|")
    for dtype in (getattr(torch, name) for name in options.dtypes):
        tried, right = Counter[str](), Counter[str]()
        for info in op_db[:: options.every]:
            is_left_out = any(word in info.name for word in (*UNDEFINED, *RANDOM))
            if is_left_out or info.name in DISTRIBUTIONS or not info.supports_dtype(dtype, "cpu"):
                continue
            torch.manual_seed(0)
            for sample in islice(info.sample_inputs("cpu", dtype), options.samples):
                for kind, is_right, words in verdicts(info.op, sample):
                    tried[kind] += 1
                    right[kind] += is_right
                    if options.verbose and not is_right:
                        shape = list(getattr(sample.input, "shape", []))
                        print(f"{dtype} {info.full_name} {shape}, {kind}: {words}", flush=True)
        refused, caught = tried["twins"] - right["twins"], right["too large"]
        print(
            f"| {dtype} | {refused} of {tried['twins']} ({refused / tried['twins']:.2%}) "
            f"| {caught} of {tried['too large']} ({caught / tried['too large']:.1%}) |",
            flush=True,
        )


if __name__ == "__main__":
    main()
