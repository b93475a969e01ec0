"""Calls a user's functions, to learn what they return and how they can be checked."""

import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tensorbench.api import Array, Pass, Problem, Tensor, WrongResult, one_line, traits
from tensorbench.api.pieces import bits_of, sample_of
from tensorbench.functions.arguments import Arguments, Function
from tensorbench.functions.reference import SEED, distance
from tensorbench.functions.tolerances import Keys, Tolerance
from tensorbench.measure.failures import outcome_of
from tensorbench.results.outcomes import Unmeasured
from tensorbench.verify.float8 import readable
from tensorbench.verify.operand import band_bytes, to_host
from tensorbench.verify.operands import Operands
from tensorbench.verify.precisions import math_of

HALF = 0.5
"""The second pass scales the arguments by this. It is exact, so it makes no ties or rounding."""

RANDOM = 0.1
"""Two results that differ by this share are judged random: the order of a sum does far less."""

SAVED_COPIES = 2
"""An overwritten input is saved with the values of each of the two passes."""

UNCHECKED = "unchecked: there is nothing to compare it with"
UNCHECKED_AS_ASKED = "unchecked, as asked"
NOTHING_LEFT = "no other function gave a result to compare it with"
EMPTY = "the results are empty"
ONE_SET_OF_VALUES = "it was checked on only one set of values, so a remembered result would pass"

OwnCheck = Callable[..., object]


@dataclass(frozen=True)
class CheckSettings:
    """The keywords of `tensorbench.timeit` that are the same at every point of a sweep."""

    reference: Function | None
    rtol: Tolerance
    atol: Tolerance
    check: OwnCheck | bool | None
    inplace: Collection[int | str]
    math: Mapping[str, str] = field(default_factory=dict)
    """The lower precisions that functions declare, by their names."""


@dataclass(frozen=True)
class Findings:
    """What the first calls of the functions showed."""

    unfit: Mapping[str, Unmeasured]
    """The functions that raised, or returned nothing that can be compared."""

    returned_bytes: int = 0
    reference: Function | None = None
    """The function that gives the right answer. If there is none, the rows are unchecked."""

    outputs: Mapping[str, Tensor] = field(default_factory=dict)
    """The results by name. There are none where the user's own check looks at the results."""

    scratch: Collection[int] = ()
    """The inputs that may be overwritten, but that the reference leaves alone."""

    scales: bool = False
    """Whether the arguments may be scaled, to give the functions values that they have not seen."""

    remarks: Sequence[str] = ()
    unchecked: str | None = None
    """Why nothing is compared, though that was wanted."""

    is_random: bool = False
    """Whether the reference gives other results in each call."""

    keys: Sequence[Keys] = ()
    """Where each of the outputs is in the reference's result."""


class _Call(NamedTuple):
    returned: Any
    new: list[Any]
    """Its arrays and numbers, without the overwritten arguments, which are checked once."""

    names: list[str]
    """What messages call each of those."""

    untouched: list[int]
    """The inputs that it may overwrite, and did not."""


def inspect_functions(
    functions: Mapping[str, Function], arguments: Arguments, settings: CheckSettings
) -> Findings:
    """Call each function, and choose what they are to be checked against."""
    caller, own_check = _Caller(arguments), callable(settings.check)
    alone = len(functions) == 1 and not (settings.reference or own_check)
    compares = not (alone or own_check or settings.check is False)
    calls, outputs, unfit = {}, {}, {}
    for name, function in functions.items():
        try:
            call = caller.call(function)
            outputs[name] = caller.outputs(call) if compares else {}
            calls[name] = sum(map(arguments.arrays.nbytes, call.new))
            del call  # Its results may be large.
        except Exception as error:
            unfit[name] = outcome_of(error)
    if not calls:
        return Findings(unfit)

    baseline = next(iter(calls))
    nbytes = calls[baseline]
    unchecked = Findings(unfit, nbytes, scales=caller.has_floats, remarks=[UNCHECKED])
    if settings.check is False:
        return replace(unchecked, remarks=[UNCHECKED_AS_ASKED])
    stands_in = not settings.reference and baseline != next(iter(functions))
    if alone:
        return unchecked
    if stands_in and len(calls) == 1:
        return replace(unchecked, remarks=(), unchecked=NOTHING_LEFT)

    reference, remarks = settings.reference or functions[baseline], []
    if stands_in:
        remarks.append(f"checked against {baseline}, since the first function gave no result")
    try:
        call = caller.call(reference)
        expected = caller.outputs(call) if compares else {}
    except Exception as error:
        raise ValueError(f"the reference failed: {one_line(error)}") from error
    if compares and not (expected or settings.inplace):
        return replace(unchecked, remarks=(), unchecked=EMPTY)
    keys = caller.keys(call)
    is_random = compares and caller.is_random(reference, call)
    if not (scales := caller.has_floats and caller.takes_half(reference, call)):
        remarks.append(ONE_SET_OF_VALUES)
    expected = _in_the_types_of(list(outputs.values()), expected)
    if settings.math:
        expected = _in_the_widest_types(outputs, expected, {*settings.math.values()})
    scratch = call.untouched if call.new else ()
    found = Findings(unfit, nbytes, reference, expected, scratch, scales, remarks)
    return replace(found, is_random=is_random, keys=keys)


def _in_the_types_of(
    candidates: Sequence[dict[str, Tensor]], expected: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Give the results the functions' types, unless one of them has the reference's own."""
    shapes = [tensor.shape for tensor in expected.values()]
    alike = [[*one.values()] for one in candidates if [t.shape for t in one.values()] == shapes]
    if not alike or [*expected.values()] in alike:
        return expected
    return dict(zip(expected, alike[0], strict=True))


def _in_the_widest_types(
    outputs: Mapping[str, dict[str, Tensor]], expected: dict[str, Tensor], maths: Collection[str]
) -> dict[str, Tensor]:
    """Give a result that is in a declared precision the widest type that any function gives it."""

    def widest(name: str, tensor: Tensor) -> Tensor:
        if math_of(tensor.dtype.name) not in maths:
            return tensor
        others = [one[name] for one in outputs.values() if name in one]
        fitting = [t for t in others if t.shape == tensor.shape and traits(t.dtype).is_float]
        return max([tensor, *fitting], key=lambda one: one.dtype.itemsize)

    return {name: widest(name, tensor) for name, tensor in expected.items()}


class OnlyInputs(Problem):
    """A user's arrays as a problem with no outputs, which is all that is known of it at first."""

    outputs: Sequence[Tensor] = ()

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self.inputs = inputs

    def checking_bytes(self) -> int:
        """Count the guard bands, the copies of overwritten inputs, and one call's results."""
        overwritten = sum(tensor.nbytes for tensor in self.inputs if tensor.inplace)
        bands = 2 * band_bytes(len(self.inputs)) * len(self.inputs)
        return bands + SAVED_COPIES * overwritten + sum(tensor.nbytes for tensor in self.outputs)


class _Caller:
    """Calls functions on operands between guard bands, which a stray write cannot get past."""

    def __init__(self, arguments: Arguments) -> None:
        self._arguments, self._arrays = arguments, arguments.arrays
        problem, device = OnlyInputs(arguments.tensors()), self._arrays.device
        self._arrays.make_room(problem.bytes + problem.checking_bytes())
        self._operands = Operands(problem, device, 0, arguments.roles())
        self._given = arguments.around([operand.array for operand in self._operands.inputs])
        self.has_floats = arguments.can_be_scaled
        arguments.state.study(self._fingerprint)

    def call(self, function: Function, factor: float = 1) -> _Call:
        arguments, operands, given = self._arguments, self._operands, self._given
        operands.draw(scaled(arguments, factor))
        before = {
            i: operands.checksum(o) for i, o in enumerate(operands.inputs) if o.tensor.inplace
        }
        arguments.state.restore()
        given.rebuild()
        snapshot = given.snapshot()
        self._arrays.device.synchronize()
        returned = given.call(function)
        self._arrays.wait(returned)
        given.refuse_changes(snapshot)
        arguments.are_rearranged |= bool(snapshot.changed())
        overwritten = set(map(id, given.overwritten()))
        new = {k: v for k, v in given.results(returned).items() if id(v) not in overwritten}
        untouched = [i for i, old in before.items() if operands.checksum(operands.inputs[i]) == old]
        return _Call(returned, [*new.values()], [*new], untouched)

    def outputs(self, call: _Call) -> dict[str, Tensor]:
        if call.returned is None and not self._arguments.given.inplace:
            raise WrongResult(
                "it returned None: return the result, or name the arguments that hold it with "
                "inplace=[position]"
            )
        arrays = zip(call.names, map(self._arrays.on_device, call.new), strict=True)
        return {name: Tensor(array.shape, array.dtype) for name, array in arrays}

    def keys(self, call: _Call) -> list[Keys]:
        """Return the keys that lead to each new result. One that an argument holds has its name."""
        leaves = self._arguments.in_one_order(self._arrays.paths_and_leaves(call.returned))
        paths: dict[int, list[Keys]] = {}
        for path, leaf in leaves:
            paths.setdefault(id(leaf), []).append(tuple(step.key for step in path))
        named = zip(call.names, call.new, strict=True)
        return [paths[id(leaf)].pop(0) if paths.get(id(leaf)) else (name,) for name, leaf in named]

    def is_random(self, function: Function, latest: _Call) -> bool:
        """Return whether it gives other results in each call, by more than atomic sums do."""
        first = self._results(latest)
        apart = self._distance(first, self._results(self.call(function)))
        if apart == 0 or apart > RANDOM:
            return apart > 0
        # A little dropout changes less, but a seed makes it repeat, as it does no atomic addition.
        runs = []
        for seed in (SEED, SEED + 1) * 3:
            with self._arrays.seeded(seed):
                runs.append(self._results(self.call(function)))
        repeats = not any(map(self._distance, runs, runs[2:]))
        return repeats and self._distance(runs[0], runs[1]) > 0

    def _distance(self, first: Sequence[Array], second: Sequence[Array]) -> float:
        if len(first) != len(second):
            return math.inf
        return max(map(partial(distance, self._arrays.device.xp), first, second), default=0.0)

    def takes_half(self, function: Function, whole: _Call) -> bool:
        """Return whether it gives results of the same shapes on the arguments halved.

        It may need probabilities that sum to 1, or return as many values as pass a test.
        """
        try:
            with warnings.catch_warnings(action="ignore"):
                return _shapes(self.call(function, HALF)) == _shapes(whole)
        except Exception:
            return False  # The rows then say that they met only one set of values.

    def _results(self, latest: _Call) -> list[Array]:
        """Return a sample of each result, in float64."""
        arrays = [operand.array for operand in self._operands.results]
        arrays += map(self._arrays.on_device, latest.new)
        xp = self._arrays.device.xp
        return [readable(xp, sample_of(array)).astype(np.float64) for array in arrays]

    def _fingerprint(self, function: Function) -> object:
        """Call a function, and return a sample of the bits of its results."""
        try:
            values = self.call(function).new
            arrays = [operand.array for operand in self._operands.results]
            arrays += map(self._arrays.on_device, values)
        except Exception as error:
            return type(error)  # It is called again, and its row then has the error.
        return [to_host(bits_of(sample_of(array))).tobytes() for array in arrays]


def scaled(arguments: Arguments, factor: float, when: str = "") -> Pass:
    """Return the pass on the user's own values, times a factor."""

    def fill(xp: object, rng: object, *arrays: Array) -> None:
        arguments.fill(arrays, factor)

    return Pass(when, draw=False, prepare=fill, equal_nan=True, repeatable=True)


def _shapes(call: _Call) -> list[object]:
    return [len(v) if isinstance(v, list) else getattr(v, "shape", ()) for v in call.new]
