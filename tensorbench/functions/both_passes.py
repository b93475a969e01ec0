"""A function's forward and backward pass as one function, which is checked and timed as any is."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorbench.api import Call, Passes
from tensorbench.api.autodiff import Backward
from tensorbench.functions.holdings import Function
from tensorbench.measure.containers import Path, follow

COTANGENTS = "cotangents"
"""The keyword argument that holds the cotangents. As an argument they are guarded and scaled."""


class Differentiated(NamedTuple):
    """What both passes give."""

    output: Any
    gradients: dict[str, Any]
    """Each is under the name of its argument or parameter."""


class Inputs(NamedTuple):
    """What a function is differentiated with respect to: arguments, and then weights."""

    names: Sequence[str]
    """The names of the gradients that are checked. Any later ones are only computed."""

    paths: Sequence[Path]
    weights: Sequence[Any]


class BothPasses:
    """Calls a function, and then its backward pass on the keyword argument `cotangents`."""

    def __init__(self, function: Function, passes: Passes, inputs: Inputs) -> None:
        self.__wrapped__ = function  # By this name, the modules that it holds are found.
        self._passes, self._inputs = passes, inputs

    def __call__(self, /, *positional: Any, **keywords: Any) -> Differentiated:
        output, backward = self.forward(positional, keywords)
        gradients = backward(keywords[COTANGENTS])
        return Differentiated(output, dict(zip(self._inputs.names, gradients, strict=False)))

    def forward(
        self, positional: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Any, Backward]:
        """Return the function's result, and its backward pass."""
        return self._passes.forward(self._call(positional, keywords))

    def planned_bytes(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> int | None:
        """Return the most that both passes allocate, if a compiler has planned that."""
        return self._passes.planned_bytes(self._call(positional, keywords), keywords[COTANGENTS])

    def _call(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
        own = {key: value for key, value in keywords.items() if key != COTANGENTS}
        by_position = dict([*enumerate(positional), *own.items()])
        arrays = [follow(by_position, path) for path in self._inputs.paths]
        return Call(tuple(positional), own, [*arrays, *self._inputs.weights])
