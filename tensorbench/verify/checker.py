"""The two passes that a kernel must survive. Each fills, poisons, runs and compares."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from tensorbench.device import Device
from tensorbench.errors import WrongResult
from tensorbench.ops.movement import Movement
from tensorbench.ops.problem import Array, Problem
from tensorbench.ops.random import Random
from tensorbench.ops.reduction import AxisSum
from tensorbench.ops.sums import Sum
from tensorbench.verify.comparison import Accuracy, Comparison
from tensorbench.verify.data import Generator
from tensorbench.verify.operand import INPUT_GUARD, OUTPUT_GUARD, Operand, poison
from tensorbench.verify.randomness import check_random
from tensorbench.verify.tolerance import Tolerance

Call = Callable[[], object]


class Checker:
    """Owns a case's operands, so that what it checks is the very kernel that is timed."""

    def __init__(self, problem: Problem, device: Device, seed: int, tf32: bool = False) -> None:
        self.problem = problem
        self._device = device
        self._generator = Generator(device, seed)
        self._tolerance = Tolerance(exact=isinstance(problem, Movement), tf32=tf32)
        self._inputs = [
            Operand(f"inputs[{index}]", tensor, device, INPUT_GUARD)
            for index, tensor in enumerate(problem.inputs)
        ]
        self._output = Operand("out", problem.output, device, OUTPUT_GUARD)
        self._operands = [*self._inputs, self._output]
        self._read = self._operands if problem.reads_output else self._inputs

    @property
    def arrays(self) -> list[Array]:
        """The inputs, then the output."""
        return [operand.array for operand in self._operands]

    def check_on_reals(self, call: Call) -> Accuracy:
        """New seeded reals, which show lost precision. They stay in place for the timing."""
        for operand in self._read:
            self._generator.fill_uniform(operand.array, operand.tensor.distribution)
        return self._check(call, self._tolerance)

    def check_refilled(self, call: Call) -> None:
        """Other values in the same arrays. Sums get signs, which show a single lost term."""
        problem = self.problem
        try:
            if not isinstance(problem, Sum):
                self.check_on_reals(call)
                return
            for operand in self._read:
                self._generator.fill_signs(operand.array)
            if isinstance(problem, AxisSum) and problem.dtype != "float16":
                self._generator.plant_wide_terms(self._inputs[0].array, problem.axis)
            self._check(call, replace(self._tolerance, exact=True))
        except WrongResult as wrong:
            raise WrongResult(f"after the inputs were refilled, {wrong}") from None

    def reset_output(self) -> None:
        """Poison the output; or, where the operation reads it, give it new values."""
        out, tensor = self._output.array, self._output.tensor
        if self.problem.reads_output:
            self._generator.fill_uniform(out, tensor.distribution)
        else:
            out[...] = poison(tensor.dtype)

    def rearm(self) -> None:
        """Repair the guard bands, so that one candidate's fault is not blamed on the next."""
        for operand in self._operands:
            operand.arm()

    def _check(self, call: Call, tolerance: Tolerance) -> Accuracy:
        if isinstance(self.problem, Random):
            check_random(self._device.xp, self._output, lambda: self._run(call))
            return Accuracy()
        originals = [self._copy_for_reference(operand.array) for operand in self._read]
        self._run(call)
        self._check_unchanged(originals)
        comparison = Comparison(self._device, self.problem, originals, self._output, tolerance)
        # BLAS threads spin after their work, and would take cores from the timing that follows.
        with _thread_pools().limit(limits=1, user_api="blas"):
            return comparison.run(self._generator)

    def _run(self, call: Call) -> None:
        if not self.problem.reads_output:
            self.reset_output()
        self._device.synchronize()
        call()
        self._device.synchronize()
        for operand in self._operands:
            operand.check_guards()

    def _copy_for_reference(self, array: Array) -> Array:
        widen = array.dtype.kind == "f" and not isinstance(self.problem, Movement)
        return array.astype(np.float64 if widen else array.dtype)

    def _check_unchanged(self, originals: Sequence[Array]) -> None:
        for operand, original in zip(self._inputs, originals, strict=False):
            changed = operand.array != original
            if changed.any():
                place = tuple(map(int, np.unravel_index(int(changed.argmax()), original.shape)))
                raise WrongResult(
                    f"changed its input: {operand.element(place)} went from "
                    f"{float(original[place]):.9g} to {float(operand.array[place]):.9g}"
                )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
