"""Times the backward pass alone, for functions whose two passes have been checked and timed."""

from collections.abc import Callable, Mapping
from typing import Any

from tensorbench.api.autodiff import Backward
from tensorbench.functions.arguments import Arguments, StandIns
from tensorbench.functions.both_passes import COTANGENTS, BothPasses
from tensorbench.measure.workload import CheckedWorkload


class BackwardAlone:
    """A workload that runs the backward pass, with the forward pass as the untimed step before."""

    out = None
    brief = False

    def __init__(
        self,
        function: BothPasses,
        both: CheckedWorkload,
        method: str,
        arguments: Arguments,
        given: StandIns,
    ) -> None:
        """`both` is the workload of both passes, and `method` is how that was timed."""
        self._function, self._both, self._given = function, both, given
        self._arrays = arguments.arrays
        self._backward: Backward | None = None
        self._results: object = None
        # Its forward pass has just brought the operands into the caches, so none are rotated.
        changes: dict[str, Any] = {"cold": False}
        if timing := self._arrays.device.common_timing([method]):
            changes["timing"] = timing
        self.options: Mapping[str, Any] = both.options.replacing(**changes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._both, name)

    @property
    def restore(self) -> Callable[[], None]:
        return self._forward

    def run(self, iterations: int) -> None:
        assert self._backward, "each backward pass follows its forward pass"
        self._results = gradients = self._backward(self._given[COTANGENTS])
        self._backward = None
        if self._both.waits:
            self._arrays.wait(gradients)

    def warn(self, text: str) -> None:
        """Say nothing, since the row already has the device's remarks on both passes."""

    def _forward(self) -> None:
        self._results = self._backward = None
        if restore := self._both.restore:
            restore()
            self._arrays.device.synchronize()
        output, self._backward = self._function.forward(self._given, self._given.kwargs)
        self._arrays.wait(output)
