"""The passes that a kernel must survive. Each fills, poisons, runs and compares."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from threadpoolctl import ThreadpoolController

from tensorbench.device import Device
from tensorbench.errors import WrongResult
from tensorbench.ops.dtypes import comparable, is_float
from tensorbench.ops.movement import Movement
from tensorbench.ops.problem import SIGNED, Array, Problem
from tensorbench.ops.random import Random
from tensorbench.ops.reduction import AxisSum
from tensorbench.ops.sums import Sum
from tensorbench.verify.comparison import Accuracy, Comparison, Reference
from tensorbench.verify.data import LIKE_SIGNS, Generator, any_of
from tensorbench.verify.operand import INPUT_GUARD, OUTPUT_GUARD, Operand, poison
from tensorbench.verify.randomness import check_random
from tensorbench.verify.tolerance import TF32, Tolerance

Call = Callable[[], object]

REFILLED = "after the inputs were refilled, "


@dataclass(frozen=True)
class Pass:
    """One filling of the operands, and how it is judged."""

    reference: Reference
    tolerance: Tolerance

    preface: str = ""
    """Tells which pass a failure is from. Only the first has none."""


class Checker:
    """Owns a case's operands, so that what it checks is the very kernel that is timed.

    Each check takes the `methods` that the kernel admits to, from `tolerance.METHODS`.
    """

    def __init__(self, problem: Problem, device: Device, seed: int, tf32: bool = False) -> None:
        self.problem = problem
        self._device = device
        self._generator = Generator(device, seed)
        self._methods = frozenset([TF32] if tf32 else [])
        self._inputs = [
            Operand(f"inputs[{index}]", tensor, device, INPUT_GUARD)
            for index, tensor in enumerate(problem.inputs)
        ]
        self._output = Operand("out", problem.output, device, OUTPUT_GUARD)
        self._reals: Pass | None = None
        self._operands = [*self._inputs, self._output]
        self._read = self._operands if problem.reads_output else self._inputs

    @property
    def arrays(self) -> list[Array]:
        """The inputs, then the output."""
        return [operand.array for operand in self._operands]

    def check_on_reals(self, call: Call, methods: Iterable[str] = ()) -> Accuracy:
        """New seeded reals, which show lost precision. They stay in place for the timing."""
        self._reals = None  # Frees the last copies before the next are made.
        self._reals = self._fill_reals(self.problem)
        return self._check(call, self._reals, methods)

    def check_what_is_left(self, methods: Iterable[str] = ()) -> None:
        """The output as the timed calls left it, for a kernel may be right only when run once."""
        reals, self._reals = self._reals, None
        if reals and not (self.problem.reads_output or isinstance(self.problem, Random)):
            self._check(lambda: None, replace(reals, preface="after the timed calls, "), methods)

    def check_refilled(self, call: Call, methods: Iterable[str] = ()) -> None:
        """Other values in the same arrays. Sums get signs, which show a single lost term."""
        for filled in self._refills():
            self._check(call, filled, methods)

    def check_candidate(self, call: Call, methods: Iterable[str] = ()) -> Accuracy:
        """Both checks, on data and references that are made once for all candidates.

        Whatever the candidate did, the guard bands and the first pass's reals are in place after.
        """
        passes, accuracies = self._kept_passes, []
        self.rearm()  # An autotuner may have run other candidates unchecked.
        try:
            for kept in passes:
                self._restore(kept)
                accuracies.append(self._check(call, kept, methods))
        except WrongResult:
            self.rearm()
            self._restore(passes[0])
            raise
        self._restore(passes[0])
        return accuracies[0]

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

    @cached_property
    def _kept_passes(self) -> list[Pass]:
        return [self._fill_reals(self.problem), *self._refills()]

    def _refills(self) -> Iterator[Pass]:
        problem = self.problem
        if not isinstance(problem, Sum):
            yield self._fill_reals(problem, REFILLED)
            return
        if any(tensor.distribution != SIGNED for tensor in problem.inputs):
            # On values of one sign, TF32 and lost terms go unseen.
            yield self._fill_reals(problem.on_values(SIGNED), "on values in [-1, 1), ")
        for operand in self._read:
            self._generator.fill_signs(operand.array)
        if isinstance(problem, AxisSum) and problem.dtype.itemsize > 2:
            self._generator.plant_wide_terms(self._inputs[0].array, problem.axis)
        tolerance = Tolerance(problem.on_values(LIKE_SIGNS), signs=True)
        yield Pass(self._reference(), tolerance, REFILLED)

    def _fill_reals(self, problem: Problem, preface: str = "") -> Pass:
        for operand, tensor in zip(self._read, [*problem.inputs, problem.output], strict=False):
            self._generator.fill_uniform(operand.array, tensor.distribution)
        return Pass(self._reference(), Tolerance(problem), preface)

    def _reference(self) -> Reference:
        def copy(array: Array) -> Array:
            widen = is_float(array.dtype) and not isinstance(self.problem, Movement)
            return array.astype(np.float64) if widen else comparable(array).copy("K")

        return Reference(self._device.xp, self.problem, [copy(o.array) for o in self._read])

    def _restore(self, kept: Pass) -> None:
        for operand, values in zip(self._read, kept.reference.inputs, strict=True):
            operand.array[...] = values

    def _check(self, call: Call, filled: Pass, methods: Iterable[str]) -> Accuracy:
        tolerance = replace(filled.tolerance, methods=self._methods.union(methods))
        with _prefaced(filled.preface):
            if isinstance(self.problem, Random):
                check_random(self._device.xp, self._output, lambda: self._run(call))
                return Accuracy()
            # Later passes find the last result, as a timed call does. It is wrong for new inputs.
            self._run(call, poisoned=not filled.preface)
            self._check_unchanged(filled.reference.inputs)
            comparison = Comparison(self._device, filled.reference, self._output, tolerance)
            # BLAS threads spin after their work, and would take cores from the timing.
            with _thread_pools().limit(limits=1, user_api="blas"):
                return comparison.run(self._generator)

    def _run(self, call: Call, poisoned: bool = True) -> None:
        if poisoned and not self.problem.reads_output:
            self.reset_output()
        self._device.synchronize()
        call()
        self._device.synchronize()
        for operand in self._operands:
            operand.check_guards()

    def _check_unchanged(self, originals: Sequence[Array]) -> None:
        for operand, original in zip(self._inputs, originals, strict=False):
            now = comparable(operand.array)
            changed = now != original
            if any_of(changed):
                place = tuple(map(int, np.unravel_index(int(changed.argmax()), original.shape)))
                raise WrongResult(
                    f"changed its input: {operand.element(place)} went from "
                    f"{float(original[place]):.9g} to {float(now[place]):.9g}"
                )


@contextmanager
def _prefaced(preface: str) -> Iterator[None]:
    try:
        yield
    except WrongResult as wrong:
        raise WrongResult(f"{preface}{wrong}", wrong.worst) from None


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
