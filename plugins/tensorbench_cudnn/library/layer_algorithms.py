"""This module lists every algorithm for one layer."""

from functools import cached_property

import tensorbench as tb
from tensorbench_cudnn.library import engines
from tensorbench_cudnn.library.algorithm import Algorithm, Arithmetic
from tensorbench_cudnn.library.classic import Classic, ClassicLayer
from tensorbench_cudnn.library.gemm import Gemm1x1
from tensorbench_cudnn.library.layer import Layer


class LayerAlgorithms:
    """This lists a layer's algorithms, without allocating an operand or building a plan.

    Any method may raise tb.Unsupported.
    """

    def __init__(
        self, problem: tb.ops.ConvolutionLayer, arithmetic: Arithmetic, stream: int
    ) -> None:
        self._layer, self._stream = Layer(problem, arithmetic), stream

    def classic(self) -> list[Algorithm]:
        """Return the classic algorithms, in the heuristic's order.

        The unsupported ones come last, and their `workspace_bytes` raises the reason.
        """
        return self._classic

    def engines(self) -> list[Algorithm]:
        """Return the engines that suit the arithmetic, alpha and beta, the best first."""
        return self._engines

    def gemm1x1(self) -> Algorithm:
        return Gemm1x1(self._layer, self._stream)

    @cached_property
    def _classic(self) -> list[Algorithm]:
        described = ClassicLayer(self._layer, self._stream)
        return [Classic(described, number) for number in described.ranking()]

    @cached_property
    def _engines(self) -> list[Algorithm]:
        allowed: dict[str, Algorithm] = {}
        for engine in engines.proposed_engines(self._layer, self._stream):
            if not engine.skip_reason:
                allowed.setdefault(engine.name, engine)
        return list(allowed.values())
