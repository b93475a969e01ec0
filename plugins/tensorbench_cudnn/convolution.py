"""This module sets a convolution up with the algorithm that its case asks for."""

from collections.abc import Mapping
from functools import cache, lru_cache, partial
from math import inf
from typing import Any

import tensorbench as tb
from tensorbench_cuda import Array, current_stream, estimate_time, free_memory
from tensorbench_cudnn import autotune, gpu_facts, library
from tensorbench_cudnn.candidates import MIB, Candidates, arithmetic_of
from tensorbench_cudnn.denylist import Denylist, denylist_path


def as_layer(problem: tb.Problem) -> tb.ops.ConvolutionLayer:
    """Return the problem as a layer. Eigen's convolution has one image, channel and filter."""
    if isinstance(problem, tb.ops.ConvolutionLayer):
        return problem
    x, w = ((1, 1, *tensor.shape) for tensor in problem.inputs)
    return tb.ops.ConvolutionLayer(x, w, dtype=problem.dtype)


def set_up(problem: tb.Problem, first: Array, second: Array, out: Array) -> tb.Kernel:
    """Choose the algorithm, note it and its workspace in the row, and return its launch."""
    context = tb.context()
    for key, value in gpu_facts.as_notes(gpu_facts.platform()).items():
        context.note(key, value)
    context.fact("platform", gpu_facts.platform())
    candidates = candidates_for(problem, context.axes["math"], context.options)

    arrays = first, second, out
    if problem.name == "convolution":
        arrays = first[None, None], second[None, None], out[None, None]

    def bind(name: str) -> tb.Approximate:
        algorithm = candidates.algorithms[name]
        return tb.Approximate(algorithm.bind(*arrays), _methods(algorithm))

    def estimate(name: str, to_beat: float) -> float:
        return estimate_time(candidates.algorithms[name].bind(*arrays), to_beat)

    rejected: list[str] = []

    def trial(name: str) -> float:
        seconds = context.trial(bind(name))
        if seconds == inf:
            rejected.append(name)
            context.note("failed the check", ", ".join(rejected))
        return seconds

    if context.axes["algo"] != "auto":
        name = candidates.full_name(str(context.axes["algo"]))
    elif context.options["cudnn_use_autotune"]:
        name = autotune.fastest_correct(candidates, estimate, trial)
        context.note("chosen by", "autotuning")
    else:
        name = autotune.without_timing(candidates)
        context.note("chosen by", "heuristic")
    context.note("algorithm", f"{name} (heuristic)" if name == candidates.heuristic else name)
    context.fact("algorithm_name", name)
    context.fact("heuristic", name == candidates.heuristic)
    if reason := candidates.skip_reason(name):
        raise tb.Unsupported(reason)
    workspace = candidates.algorithms[name].workspace_bytes / MIB
    context.note("workspace", f"{workspace:.1f} MiB")
    context.fact("workspace_mib", workspace)
    return bind(name)


def _methods(algorithm: library.Algorithm) -> list[str]:
    """Return the approximate methods that an algorithm uses, which widen its error bound."""
    methods: list[str] = [] if algorithm.method == "direct" else [algorithm.method]
    if algorithm.accumulates_in_half:
        return [*methods, "half-accumulation"]
    return [*methods, "half-reduction"] if algorithm.reduces_in_low_precision else methods


def candidates_for(problem: tb.Problem, math: object, options: Mapping[str, Any]) -> Candidates:
    layer, platform = as_layer(problem), gpu_facts.platform()
    limit = options["device_memory_limit_mb"] * MIB
    if limit < 0:
        limit += free_memory()
    if (layer_limit := getattr(layer, "workspace_limit", None)) is not None:
        limit = min(limit, layer_limit)
    denied = partial(_denylist(denylist_path(options["denylist"])).denies, layer, platform)
    list_algorithms = partial(_layer_algorithms, problem)
    return Candidates(layer, arithmetic_of(layer, math), options, list_algorithms, denied, limit)


@lru_cache(maxsize=2)
def _layer_algorithms(
    problem: tb.Problem, arithmetic: library.Arithmetic
) -> library.LayerAlgorithms:
    """Return a layer's algorithms. They are cached, since `check` asks again for each of them."""
    return library.LayerAlgorithms(as_layer(problem), arithmetic, current_stream())


_denylist = cache(Denylist)
