"""A user's function as a reference: run in float64 if it takes that, and in its own types."""

import math
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from functools import partial, reduce
from typing import Any

import numpy as np

from tensorbench.api import Array, ArrayModule, Problem, traits
from tensorbench.api.pieces import sample_of
from tensorbench.functions.arguments import Arguments, Function
from tensorbench.verify.float8 import assign, copy_of, empty_like
from tensorbench.verify.sums import finite, wide

# The numbers here are judgements, which tests/verify/test_references.py holds to examples.

CLOSE = 1e-3
"""A float64 result that is within this share of the baseline's own needs no further look."""

GARBAGE = 0.5
"""A function that reads float64 as another type does not raise, but errs by more than this."""

NUDGE = 3e-7
"""This share changes only the low half of a float64, which a narrower reader takes for a value."""

SMOOTH = 0.75
"""A nudge barely moves a sound result in at least this share of the disputed elements."""

NOISE_ROUNDOFFS = 16
"""A result of up to this many roundoffs of the inputs may be all that is left of a zero."""

CALL_COPIES = 3
"""A call is taken to need room for its inputs, a result as large, and one temporary."""

SEED = 0x5EED
"""A random reference, and a function that draws as it does, are called with this seed."""

Call = Callable[[], Any]


class ReferenceFunction:
    """Runs the reference on copies of the inputs, which may be given in any type.

    A random one is seeded, and runs only in the arguments' own types, since it would draw other
    numbers in float64.
    """

    def __init__(
        self,
        function: Function,
        arguments: Arguments,
        problem: Problem,
        is_baseline: bool,
        is_random: bool = False,
    ) -> None:
        self._function, self._arguments = function, arguments
        self._is_baseline, self._is_random = is_baseline, is_random
        self._tensors, self._output_count = problem.inputs, len(problem.outputs)
        self._device, self._xp = arguments.arrays.device, arguments.arrays.device.xp
        self.takes_float64: bool | None = False if is_random else None
        """Whether it gives sound results on float64. This is known after the first `right`."""
        self.relative_error = 0.0
        """Its largest error in the arguments' types so far, over its largest value."""
        self.has_products = False
        """Whether its library has shown that it computes a product that could be rounded."""

    def right(self, inputs: Sequence[Array], as_given: Collection[int] = ()) -> list[Array]:
        """Return the right answer, with floats in float64. Some results may be `as_given`."""
        exact = None
        if self.takes_float64 is not False:
            exact = self._if_taken(inputs, np.float64)
        if self.takes_float64 is None:
            self.takes_float64 = exact is not None and self._is_sound(inputs, exact)
        if exact is None or not self.takes_float64:
            exact = self.as_given(inputs)
        elif as_given:
            pairs = enumerate(zip(self.as_given(inputs), exact, strict=True))
            exact = [own if index in as_given else value for index, (own, value) in pairs]
        return self.widened(exact)

    def widened(self, results: Sequence[Array]) -> list[Array]:
        return [wide(self._xp, one) if traits(one.dtype).is_float else one for one in results]

    def as_given(self, inputs: Sequence[Array]) -> list[Array]:
        """Return its results on the inputs in their own types, in the types that it gives them."""
        with self._arguments.arrays.seeded(SEED) if self._is_random else ExitStack():
            return self.unseeded(inputs)

    def unseeded(self, inputs: Sequence[Array]) -> list[Array]:
        """Return its results as given, with whatever random numbers come next."""
        return self._evaluate(inputs, None, lambda call: call())

    def rounded(self, inputs: Sequence[Array]) -> list[Array]:
        """Return its results with only such rounding as is fair for the functions too."""
        fair = all(library.accumulates_in_float32 for library in self._arguments.libraries)
        if self.takes_float64 and not (fair or self._is_baseline):
            return self._if_taken(inputs, np.float32) or self.as_given(inputs)
        return self.as_given(inputs)

    def with_rounded_products(
        self, inputs: Sequence[Array], math: str | None
    ) -> list[Array] | None:
        """Return its results with products in `math`, or in what its library allows by default.

        The result is None if it has no such products, or if its library cannot tell.
        """
        for library in self._arguments.libraries:
            rounding = partial(library.with_rounded_products, math=math, device=self._device.name)
            with suppress(Exception), self._arguments.arrays.seeded(SEED):
                results = self._evaluate(inputs, None, rounding)
                self.has_products = True
                return results
        return None

    def _is_sound(self, inputs: Sequence[Array], exact: Sequence[Array]) -> bool:
        """Return whether what it gave in float64 is a more exact result, and not another one."""
        xp, own = self._xp, self.as_given(inputs)
        if [value.shape for value in exact] != [value.shape for value in own]:
            return False
        pairs = [(sample_of(a), sample_of(b)) for a, b in zip(exact, own, strict=True)]
        shares = [distance(xp, *pair) for pair in pairs]
        if max(shares, default=0.0) <= CLOSE:
            return True
        if self._draws(inputs):
            return False
        is_float = [traits(value.dtype).is_float for value in exact]
        far = [at for at, share in enumerate(shares) if is_float[at] and not share <= GARBAGE]
        far = [at for at in far if not self._is_noise(inputs, *pairs[at])]
        if not far:
            return True
        if self._reads_narrowly(inputs, own, far):
            return False
        # A baseline that cancels or stalls is that far off too, but it is smooth in float64.
        nudged = self._if_taken(self._nudged(inputs), np.float64)
        return nudged is not None and all(
            _is_calm(xp, *pairs[at], sample_of(nudged[at])) for at in far
        )

    def _reads_narrowly(
        self, inputs: Sequence[Array], own: Sequence[Array], among: Collection[int]
    ) -> bool:
        """Return whether it gives its usual results if float64 memory holds its usual bytes."""
        xp = self._xp

        def front(array: Array, dtype: np.dtype[Any]) -> Array:
            return array.ravel("K").view(np.uint8)[: array.size * dtype.itemsize].view(dtype)

        def disguised(values: Array, dtype: np.dtype[Any]) -> Array:
            if not traits(dtype).is_float:
                return values
            array = xp.zeros_like(values, np.float64)
            assign(xp, front(array, dtype), wide(xp, values).ravel("K"))
            return array

        types = [tensor.dtype for tensor in self._tensors]
        if (results := self._if_taken(list(map(disguised, inputs, types)), np.float64)) is None:
            return False

        def matches(result: Array, usual: Array) -> bool:
            readings = [result.ravel("K")]
            readings += [front(result, usual.dtype)] if result.itemsize > usual.itemsize else []
            flat = sample_of(usual.ravel("K"))
            is_set = _largest(xp, flat) > 0
            return is_set and any(distance(xp, sample_of(one), flat) <= CLOSE for one in readings)

        return any(matches(results[at], own[at]) for at in among)

    def _draws(self, inputs: Sequence[Array]) -> bool:
        """Return whether it draws random numbers, from a seed or a key of its own."""
        answers: list[bool] = []

        def ask(call: Call) -> Any:
            with self._arguments.arrays.seeded(SEED):
                answers.extend(library.draws(call) for library in self._arguments.libraries)
            raise LookupError  # No result is needed.

        with suppress(Exception):
            self._evaluate(inputs, None, ask)
        return any(answers)

    def _is_noise(self, inputs: Sequence[Array], exact: Array, own: Array) -> bool:
        """Return whether the answer is zero, and its own result only what rounding leaves."""
        xp = self._xp
        errors = (
            traits(tensor.dtype).roundoff * _largest(xp, sample_of(array))
            for array, tensor in zip(inputs, self._tensors, strict=True)
        )
        size = _largest(xp, own)
        is_zero = _largest(xp, exact) <= CLOSE * size and bool(xp.isfinite(exact).all())
        return is_zero and size <= NOISE_ROUNDOFFS * max(errors, default=0.0)

    def _nudged(self, inputs: Sequence[Array]) -> list[Array]:
        xp = self._xp
        return [
            xp.asarray(wide(xp, array) * (1 + NUDGE)) if traits(array.dtype).is_float else array
            for array in inputs
        ]

    def _if_taken(self, inputs: Sequence[Array], least: Any) -> list[Array] | None:
        """Return its results in a type that the user never gave it, or None if it refuses that."""
        libraries = self._arguments.libraries

        def widened(call: Call) -> Any:
            return reduce(lambda inner, one: partial(one.in_float64, inner), libraries, call)()

        try:
            with warnings.catch_warnings(action="ignore"), ExitStack() as stack:
                for library in libraries if least is np.float64 else ():
                    stack.enter_context(library.with_float64())
                return self._evaluate(inputs, least, widened)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return None

    def _evaluate(
        self, inputs: Sequence[Array], least: Any, through: Callable[[Call], Any]
    ) -> list[Array]:
        """Call it `through` a library, with every float input at least of this type."""
        xp, arrays = self._xp, []
        itemsize = np.dtype(least or np.float32).itemsize
        self._arguments.arrays.make_room(CALL_COPIES * itemsize * sum(a.size for a in inputs))
        for values, tensor in zip(inputs, self._tensors, strict=True):
            arrays.append(empty_like(xp, values, self._type_for(values, tensor.dtype, least)))
            assign(xp, arrays[-1], values)
        return self.results_on(arrays, through)

    def results_on(
        self,
        arrays: Sequence[Array],
        through: Callable[[Call], Any] = lambda call: call(),
        to_keep: bool = True,
    ) -> list[Array]:
        """Call it on these very arrays. Its next call may spoil results that are not `to_keep`."""
        arguments = self._arguments
        with arguments.state.preserved(), ExitStack() as stack:
            if [array.shape for array in arrays] != [tensor.shape for tensor in self._tensors]:
                for library in arguments.libraries:
                    stack.enter_context(library.uncompiled())
            given = arguments.around(arrays)
            # A library that widens those others writes to twins of them, and returns the twins.
            others = given.overwritten_others()
            result, others = through(lambda: (given.call(self._function), others))
            returned = [*(given.results(result) | others).values()]
            outputs = returned[len(returned) - self._output_count :]
            results = list(map(arguments.arrays.on_device, outputs))
            self._device.synchronize()
            copies = [
                copy_of(self._xp, array) if to_keep and self._may_change(value) else array
                for value, array in zip(outputs, results, strict=True)
            ]
            self._device.synchronize()  # Before the user's library may reuse their memory.
        return [*(a for a, t in zip(arrays, self._tensors, strict=True) if t.inplace), *copies]

    def _may_change(self, result: object) -> bool:
        library = self._arguments.arrays.library_of(result)
        return library is None or library.shares_memory

    def _type_for(self, values: Array, own: np.dtype[Any], least: Any) -> Any:
        if least and traits(own).is_float:
            return max(own, np.dtype(least), key=lambda dtype: dtype.itemsize)
        # A baseline computes on integers as it will when it is timed.
        return values.dtype if least is np.float64 and not self._is_baseline else own


def is_out_of_memory(error: Exception) -> bool:
    """Return whether it says so. Few libraries raise MemoryError for a GPU's memory."""
    return isinstance(error, MemoryError) or "out of memory" in str(error).lower()


def distance(xp: ArrayModule, one: Array, other: Array) -> float:
    """Return the norm of two arrays' difference over that of the other, where that is finite."""
    if one.shape != other.shape:
        return math.inf
    one, other = wide(xp, one), wide(xp, other)
    with np.errstate(all="ignore"):
        kept = xp.isfinite(other)
        size = float((xp.where(kept, other, 0.0) ** 2).sum())
        error = float((xp.where(kept, one - other, 0.0) ** 2).sum())
    if error == 0:
        return 0.0
    return math.sqrt(error / size) if size and not math.isnan(error / size) else math.inf


def _largest(xp: ArrayModule, array: Array) -> float:
    return float(abs(finite(xp, wide(xp, array))).max())


def _is_calm(xp: ArrayModule, exact: Array, own: Array, nudged: Array) -> bool:
    """Return whether a nudge moves the disputed elements only a little, and they are set."""
    if nudged.shape != exact.shape:
        return False
    with np.errstate(all="ignore"):
        gap = abs(wide(xp, exact) - wide(xp, own))
        disputed = ~(gap <= GARBAGE * abs(wide(xp, own)))
        change = abs(wide(xp, nudged) - wide(xp, exact))
        is_calm = disputed & (change <= (1 - SMOOTH) * gap) & (exact != 0)
    # Behind a ReLU, an answer of 0 need not move. But so many zeros may be unwritten memory.
    if int((disputed & (exact == 0)).sum()) < GARBAGE * SMOOTH * int(disputed.sum()):
        disputed &= exact != 0
    return int(is_calm.sum()) >= SMOOTH * int(disputed.sum())
