"""The algorithms that could run one layer, and which of them are allowed to."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import tensorbench as tb
from tensorbench_cudnn.denylist import Ban
from tensorbench_cudnn.library import CLASSIC_NAMES, Algorithm, Arithmetic, LayerAlgorithms
from tensorbench_shapes import Layer

GEMM = "gemm1x1"
IN_HALF = "+half"
"""Ends the name of an algorithm that a switch has compute in half precision."""

DEFAULT_KNOBS = "_default"
"""Ends the name of an engine that is offered without knobs as well as with them."""

MIB = 2**20


def arithmetic_of(layer: tb.ops.ConvolutionLayer, math: object) -> Arithmetic:
    """`math` is the value of the axis of that name."""
    own = layer if isinstance(layer, Layer) else None
    compute = own.compute_type.name if own and own.compute_type is not None else None
    asked = own.math if own else None
    if layer.x.dtype == "float32":
        return Arithmetic(compute, (asked or "default") if math == "tf32" else "strict")
    if math == "tf32":
        raise tb.Unsupported(f"TF32 is a way to multiply float32, not {layer.x.dtype}")
    return Arithmetic(compute, asked or ("default" if layer.x.dtype == "float64" else "tensor_op"))


def ban_of(name: str, direction: str, arithmetic: Arithmetic) -> Ban | None:
    """How a denylist names an algorithm. It has no name for one that is not cuDNN's."""
    name = name.removesuffix(IN_HALF)
    if name in CLASSIC_NAMES[direction]:
        return Ban(CLASSIC_NAMES[direction].index(name), arithmetic.math == "tensor_op", True)
    number = name.removeprefix("eng").partition("_")[0]
    return Ban(int(number)) if number.isdecimal() else None


@dataclass
class Candidates:
    layer: tb.ops.ConvolutionLayer
    arithmetic: Arithmetic
    options: Mapping[str, Any]
    list_algorithms: Callable[[Arithmetic], LayerAlgorithms]
    denied: Callable[[Ban], bool]
    workspace_limit: int

    @cached_property
    def algorithms(self) -> dict[str, Algorithm]:
        """By name, in the order of cuDNN's preference. Some may prove unsupported."""
        if self._only_half:
            return self._in_half()
        offered = self.list_algorithms(self.arithmetic)
        found = _by_name(offered)
        if not self.options["cudnn_disable_conv_1x1_optimization"]:
            with suppress(tb.Unsupported):
                found[GEMM] = offered.gemm1x1()
        if self._obeys_half_switches and self.options["fp16_conv_mode"] == "fast":
            with suppress(tb.Unsupported):
                found |= self._in_half()
        return found

    @cached_property
    def heuristic(self) -> str | None:
        """cuDNN's favourite among those that are allowed."""
        own = (name for name in self.algorithms if name.endswith(IN_HALF) == self._only_half)
        return next((name for name in own if name != GEMM and not self.skip_reason(name)), None)

    def allowed(self) -> list[str]:
        """Those with no reason to be skipped. If there is none, Unsupported says why."""
        reasons = {name: self.skip_reason(name) for name in self.algorithms}
        if all(reasons.values()):
            first = next(iter(reasons))
            raise tb.Unsupported(f"no algorithm can run it; of {first}: {reasons[first]}")
        return [name for name, reason in reasons.items() if not reason]

    def skip_reason(self, name: str) -> str | None:
        ban = ban_of(name, self.layer.direction, self.arithmetic)
        if ban and self.denied(ban):
            return "denied by the denylist"
        try:
            needed = self.algorithms[name].workspace_bytes
        except tb.Unsupported as reason:
            return str(reason)
        if needed > self.workspace_limit:
            return f"its workspace is above the limit of {max(self.workspace_limit, 0) / MIB:g} MiB"
        return None

    def full_name(self, wanted: str) -> str:
        """An engine without its knobs means the first that the heuristics offer."""
        sought = wanted.removesuffix(IN_HALF) + IN_HALF if self._only_half else wanted
        for name in self.algorithms:
            if sought.lower() in (name.lower(), re.sub(r"^(eng\d+)[^+]*", r"\1", name)):
                return name
        if wanted == GEMM and not self.options["cudnn_disable_conv_1x1_optimization"]:
            self.list_algorithms(self.arithmetic).gemm1x1()  # Raises what it needs.
        raise tb.Unsupported(f"{wanted} is not offered for this layer; algo=all shows what is")

    @property
    def _obeys_half_switches(self) -> bool:
        return self.layer.x.dtype == "float16" and self.arithmetic.compute is None

    @property
    def _only_half(self) -> bool:
        return self._obeys_half_switches and not self.options["fp16_conv_use_fp32_compute"]

    def _in_half(self) -> dict[str, Algorithm]:
        found = _by_name(self.list_algorithms(replace(self.arithmetic, compute="float16")))
        return {name + IN_HALF: algorithm for name, algorithm in found.items()}


def _by_name(offered: LayerAlgorithms) -> dict[str, Algorithm]:
    """Either API may refuse a layer that the other takes."""
    found: list[Algorithm] = []
    refusal = tb.Unsupported("cuDNN offers no algorithm")
    for kind in (offered.engines, offered.classic):
        try:
            found += kind()
        except tb.Unsupported as reason:
            refusal = reason
    if not found:
        raise refusal
    # The bare name of an engine that has knobs stands for its first setting.
    with_knobs = {each.name.partition("_k")[0] for each in found if "_k" in each.name}
    return {each.name + DEFAULT_KNOBS * (each.name in with_knobs): each for each in found}
