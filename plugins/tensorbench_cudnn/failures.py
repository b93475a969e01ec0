"""This module helps `check` with a wrong convolution: it prints a config and writes a ban."""

import shlex
from collections.abc import Mapping
from typing import Any

import tensorbench as tb
from tensorbench_cudnn.candidates import IN_HALF, arithmetic_of, ban_of
from tensorbench_cudnn.convolution import as_layer
from tensorbench_cudnn.denylist import Platform, add_bans
from tensorbench_shapes.configs import config_text


def explain(
    problem: tb.Problem, facts: Mapping[str, Any], options: Mapping[str, Any], on_cudnn: bool
) -> str | None:
    """Return how to reproduce a wrong convolution, and add its algorithm to the denylist if asked.

    `on_cudnn` says whether the case ran on this plugin's backend.
    """
    if not (
        isinstance(problem, tb.ops.ConvolutionLayer) or (on_cudnn and problem.name == "convolution")
    ):
        return None
    layer = as_layer(problem)
    algorithm = facts.get("algorithm_name") if on_cudnn else None
    command = "tensorbench check --proto_path FILE --gtest_filter '*reproduction*'"
    command += f" --backend {facts['backend']}"
    command += "".join(f" -p {shlex.quote(plugin)}" for plugin in options["plugin"])
    if algorithm and algorithm.endswith(IN_HALF):
        command += " --fp16-conv-mode fast"
    if algorithm:
        command += f" -a 'algo={algorithm}' -a math={facts['math']}"
    lines = [
        f"To reproduce, save this as FILE and run: {command}",
        config_text(layer, "reproduction"),
    ]
    if algorithm and options["write_denylist"]:
        lines.append(_ban(options["write_denylist"], layer, algorithm, facts))
    return "\n".join(line.rstrip() for line in lines)


def _ban(path: str, layer: tb.ops.ConvolutionLayer, name: str, facts: Mapping[str, Any]) -> str:
    """Add the algorithm to the denylist, and return a sentence that says what happened."""
    ban = ban_of(name, layer.direction, arithmetic_of(layer, facts["math"]))
    if ban is None:
        return f"Not added to {path}: a denylist has no name for {name}"
    try:
        capability, cudnn, blas = facts["platform"]
        add_bans(path, layer, Platform(tuple(capability), tuple(cudnn), blas), [ban])
    except (tb.Unsupported, ValueError) as reason:
        return f"Not added to {path}: {reason}"
    if ban.classic:
        return f"Added to {path}.classic, which tensorbench reads and XLA does not"
    return f"Added to {path}, which jaxlib 0.6 to 0.8.0 obeys, and 0.8.2 or later may ignore"
