"""This module runs the graph API's engines, with the knob settings that a heuristic proposes."""

from collections.abc import Iterator
from functools import cached_property, partial

import tensorbench as tb
from tensorbench_cuda import Array, Launch
from tensorbench_cudnn.library import graph_api as api
from tensorbench_cudnn.library.algorithm import Algorithm, poisoned_workspace
from tensorbench_cudnn.library.graph import W_ID, X_ID, Y_ID, operation_graph
from tensorbench_cudnn.library.graph_api import Behavior, Descriptor, HeurMode, Kind, Note
from tensorbench_cudnn.library.layer import Layer
from tensorbench_cudnn.library.loading import Address, call, handle_on

NAME_PREFIX = "eng"

MAX_KNOBS = 16
"""This many of an engine's knobs are read. cuDNN answers 0 when it is asked for their number, so
the limit is a guess with room to spare.
"""

UNDECLARED_WINOGRAD = ("backward_filter", 17)
"""This engine has no numerical note, but gives exactly the results of WINOGRAD_NONFUSED."""


def proposed_engines(layer: Layer, stream: int) -> Iterator["Engine"]:
    """Yield the engines that cuDNN's heuristics propose, the best first and with repeats.

    A heuristic is not asked until the one before it is used up.
    """
    graph = operation_graph(layer, handle_on(stream))
    for mode in HeurMode:
        attributes = {api.ENGINEHEUR_OPERATION_GRAPH: graph, api.ENGINEHEUR_MODE: mode}
        try:
            heuristic = Descriptor(Kind.ENGINEHEUR, attributes)
            configs = heuristic.parts(api.ENGINEHEUR_RESULTS, Kind.ENGINECFG)
        except tb.Unsupported:
            if mode is HeurMode.FALLBACK:
                raise
            continue
        for config in configs:
            yield Engine(layer, stream, config)


class Engine(Algorithm):
    kind = "engine"

    def __init__(self, layer: Layer, stream: int, config: Descriptor) -> None:
        self._layer, self._stream, self._config = layer, stream, config
        (engine,) = config.parts(api.ENGINECFG_ENGINE, Kind.ENGINE, 1)
        self.number = engine.integer(api.ENGINE_GLOBAL_INDEX)
        knobs = sorted(
            (knob.integer(api.KNOB_CHOICE_KNOB_TYPE), knob.integer(api.KNOB_CHOICE_KNOB_VALUE))
            for knob in config.parts(api.ENGINECFG_KNOB_CHOICES, Kind.KNOB_CHOICE, MAX_KNOBS)
        )
        self.name = f"{NAME_PREFIX}{self.number}" + "".join(f"_k{k}={value}" for k, value in knobs)

        self.compiles = Behavior.RUNTIME_COMPILATION in engine.integers(api.ENGINE_BEHAVIOR_NOTE)
        self._notes = notes = engine.integers(api.ENGINE_NUMERICAL_NOTE)
        if Note.FFT in notes:
            self.method = "fft"
        elif Note.WINOGRAD in notes or (layer.direction, self.number) == UNDECLARED_WINOGRAD:
            self.method = "winograd"
        self.tensor_ops = Note.TENSOR_CORE in notes
        self.tf32 = self.tensor_ops and layer.x.dtype == "float32"
        self.accumulates_in_half = layer.compute == "float16"
        self.reduces_in_low_precision = layer.is_narrow_gradient or (
            layer.is_narrow and Note.REDUCED_PRECISION_REDUCTION in notes
        )

    @property
    def skip_reason(self) -> str | None:
        """This says why the engine would compute something else, though cuDNN offers it."""
        if Note.DOWN_CONVERT_INPUTS in self._notes:
            return f"{self.name} converts its inputs to a narrower type"
        if self.tf32 and not self._layer.allows_tf32:
            return f"{self.name} rounds to TF32, which strict math forbids"
        scaled = (self._layer.alpha, self._layer.beta) != (1, 0)
        if scaled and self.compiles:
            return (
                f"{self.name} is compiled at run time, and such engines may ignore alpha and beta"
            )
        return None

    @cached_property
    def workspace_bytes(self) -> int:
        """This is read from the configuration, because making a plan may compile a kernel."""
        return self._config.integer(api.ENGINECFG_WORKSPACE_SIZE)

    def bind(self, first: Array, second: Array, out: Array) -> Launch:
        nbytes = self._plan.integer(api.EXECUTION_PLAN_WORKSPACE_SIZE)
        operands = Descriptor(
            Kind.VARIANT_PACK,
            {
                api.VARIANT_PACK_UNIQUE_IDS: self._layer.in_order(X_ID, W_ID, Y_ID),
                api.VARIANT_PACK_DATA_POINTERS: (Address(first), Address(second), Address(out)),
                api.VARIANT_PACK_WORKSPACE: Address(poisoned_workspace(nbytes, self._stream)),
            },
        )
        return partial(call, "cudnnBackendExecute", handle_on(self._stream), self._plan, operands)

    @cached_property
    def _plan(self) -> Descriptor:
        return Descriptor(
            Kind.EXECUTION_PLAN,
            {
                api.EXECUTION_PLAN_ENGINE_CONFIG: self._config,
                api.EXECUTION_PLAN_HANDLE: handle_on(self._stream),
            },
        )
