"""Every algorithm for one layer."""

import tensorbench as tb
from tensorbench_cudnn.library import engines
from tensorbench_cudnn.library.algorithm import Algorithm, Arithmetic
from tensorbench_cudnn.library.classic import CLASSIC_NAMES, Classic, ClassicLayer
from tensorbench_cudnn.library.gemm import Gemm1x1
from tensorbench_cudnn.library.layer import Layer


class Menu:
    """Listing allocates no operand and builds no plan. Any method may raise tb.Unsupported."""

    def __init__(
        self, problem: tb.ops.ConvolutionLayer, arithmetic: Arithmetic, stream: int
    ) -> None:
        self._layer, self._stream = Layer(problem, arithmetic), stream

    def classic(self) -> list[Algorithm]:
        """In the heuristic's order. The unsupported come last; `workspace_bytes` raises why."""
        described = ClassicLayer(self._layer, self._stream)
        return [Classic(described, number) for number in described.ranking()]

    def engines(self) -> list[Algorithm]:
        """Those that suit the arithmetic, alpha and beta, in the heuristics' order, each once."""
        allowed: dict[str, Algorithm] = {}
        for engine in engines.proposed_engines(self._layer, self._stream):
            if not engine.objection:
                allowed.setdefault(engine.name, engine)
        return list(allowed.values())

    def gemm1x1(self) -> Algorithm:
        return Gemm1x1(self._layer, self._stream)

    def find(self, name: str) -> Algorithm:
        classic_names = CLASSIC_NAMES[self._layer.direction]
        if name in classic_names:
            return Classic(ClassicLayer(self._layer, self._stream), classic_names.index(name))
        if name == Gemm1x1.name:
            return self.gemm1x1()
        if name.startswith(engines.NAME_PREFIX):
            return self._find_engine(name)
        raise tb.Unsupported(
            f"{self._layer.direction} has no algorithm {name}; it has {', '.join(classic_names)}, "
            f"{Gemm1x1.name} and engines such as {engines.NAME_PREFIX}0"
        )

    def _find_engine(self, name: str) -> Algorithm:
        for engine in engines.proposed_engines(self._layer, self._stream):
            if engine.name == name:
                if engine.objection:
                    raise tb.Unsupported(engine.objection)
                return engine
        raise tb.Unsupported(f"cuDNN's heuristics do not offer {name} for this layer")
