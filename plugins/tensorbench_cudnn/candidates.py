"""This module lists the algorithms that could run one layer, and says which are allowed to."""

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
"""This ends the name of an algorithm that computes in half precision because a switch says so."""

DEFAULT_KNOBS = "_default"
"""This ends the name of an engine that is offered without knobs as well as with them."""

MIB = 2**20


def arithmetic_of(layer: tb.ops.ConvolutionLayer, math: object) -> Arithmetic:
    """Return the arithmetic that a layer's source and the value of the axis `math` ask for."""
    configured = layer if isinstance(layer, Layer) else None
    compute = None
    if configured and configured.compute_type is not None:
        compute = configured.compute_type.name
    asked = configured.math if configured else None
    if layer.x.dtype == "float32":
        return Arithmetic(compute, (asked or "default") if math == "tf32" else "strict")
    if math == "tf32":
        raise tb.Unsupported(f"TF32 is a way to multiply float32, not {layer.x.dtype}")
    return Arithmetic(compute, asked or ("default" if layer.x.dtype == "float64" else "tensor_op"))


def ban_of(name: str, direction: str, arithmetic: Arithmetic) -> Ban | None:
    """Return how a denylist names an algorithm, or None for one that is not cuDNN's."""
    name = name.removesuffix(IN_HALF)
    if name in CLASSIC_NAMES[direction]:
        return Ban(CLASSIC_NAMES[direction].index(name), arithmetic.math == "tensor_op", True)
    number = name.removeprefix("eng").partition("_")[0]
    return Ban(int(number)) if number.isdecimal() else None


@dataclass
class Candidates:
    """The candidates are one layer's algorithms, under the options, the denylist and a limit."""

    layer: tb.ops.ConvolutionLayer
    arithmetic: Arithmetic
    options: Mapping[str, Any]
    list_algorithms: Callable[[Arithmetic], LayerAlgorithms]
    denied: Callable[[Ban], bool]
    workspace_limit: int

    @cached_property
    def algorithms(self) -> dict[str, Algorithm]:
        """These are keyed by name, in cuDNN's order of preference. Some may prove unsupported."""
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
        """This is the name of cuDNN's first choice among the algorithms that are allowed."""
        names = (name for name in self.algorithms if name.endswith(IN_HALF) == self._only_half)
        return next((name for name in names if name != GEMM and not self.skip_reason(name)), None)

    def allowed(self) -> list[str]:
        """Return the names of those that may run. If there is none, raise Unsupported with why."""
        reasons = {name: self.skip_reason(name) for name in self.algorithms}
        if all(reasons.values()):
            first = next(iter(reasons))
            raise tb.Unsupported(f"no algorithm can run it; for example, {first}: {reasons[first]}")
        return [name for name, reason in reasons.items() if not reason]

    def skip_reason(self, name: str) -> str | None:
        """Return why an algorithm may not run, or None if it may."""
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
        """Return the algorithm that the user's name means, or raise Unsupported.

        An engine's name without its knobs means the first setting that the heuristics offer.
        """
        sought = wanted.removesuffix(IN_HALF) + IN_HALF if self._only_half else wanted
        for name in self.algorithms:
            if sought.lower() in (name.lower(), re.sub(r"^(eng\d+)[^+]*", r"\1", name)):
                return name
        if wanted == GEMM and not self.options["cudnn_disable_conv_1x1_optimization"]:
            self.list_algorithms(
                self.arithmetic
            ).gemm1x1()  # Raises Unsupported with what it needs.
        raise tb.Unsupported(
            f"{wanted} is not offered for this layer; -a algo=all lists the algorithms that are"
        )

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
    """Return the algorithms of both APIs. One may refuse a layer that the other takes."""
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
