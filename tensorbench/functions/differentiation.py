"""Prepares `backward=True`: finds what has a gradient, and draws the cotangents for all rivals."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from inspect import Parameter
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tensorbench.api import Autodiff, WrongResult
from tensorbench.api.pieces import pieces
from tensorbench.functions.arguments import Arguments, Function, result_names
from tensorbench.functions.both_passes import COTANGENTS, BothPasses, Inputs
from tensorbench.functions.given import GivenArray
from tensorbench.functions.inspection import OnlyInputs, scaled
from tensorbench.measure.arrays import as_real
from tensorbench.measure.containers import Path, follow, spelled
from tensorbench.verify.float8 import assign, readable
from tensorbench.verify.operands import Operands

LEVELS = 256
"""A cotangent's elements take this many values, evenly spaced between -2 and 2. All are exact in
bfloat16, and none is 0 or 1, which would hide a backward pass that ignores its cotangent."""

NOTHING = "backward=True has nothing to differentiate"


class _Output(NamedTuple):
    name: str
    path: Path
    shape: tuple[int, ...]
    is_differentiable: bool


class _Forward(NamedTuple):
    """What one forward pass of a function has shown."""

    outputs: list[_Output]
    arguments: set[str]
    """The names of the arguments that its outputs have a gradient for."""

    weights: dict[str, Any]
    """The arrays that it holds, and that its outputs have a gradient for."""


class Differentiation:
    """The functions with their backward passes. Making it calls each forward pass once.

    The first function that gives a result leads: its outputs decide which cotangents there are,
    and its weights lend their names to those of its rivals.
    """

    def __init__(self, functions: Sequence[Function], arguments: Arguments) -> None:
        self._arguments, self._arrays = arguments, arguments.arrays
        self._functions = {id(function): function for function in functions}
        self._autodiff = autodiff = self._choose_autodiff()
        self._given = [g for g in arguments.given.arrays if autodiff.is_differentiable(g.value)]
        self._held = {key: self._held_by(one) for key, one in self._functions.items()}
        if not (self._given or any(self._held.values())):
            raise ValueError(f"{NOTHING}: no argument or weight is {autodiff.needs}")
        self.cotangents: list[Any] = []
        self._forwards: dict[int, _Forward] = {}
        self._errors: dict[int, Exception] = {}
        self._call_each()
        if self._forwards and not self.cotangents:
            raise ValueError(f"{NOTHING}: no result of the baseline is {autodiff.needs}")
        if self._forwards and not (self._leader.arguments or self._leader.weights):
            raise ValueError(f"{NOTHING}: no result has a gradient for an argument or a weight")

    def of(self, function: Function) -> Function:
        """Return a function with its backward pass, or else one that raises why it has none."""
        try:
            if error := self._errors.get(id(function)):
                raise error
            own = self._forwards[id(function)]
            passes = self._autodiff.passes(function, partial(_at, self._paths_of_outputs(own)))
            return BothPasses(function, passes, self._inputs_of(own))
        except Exception as error:
            return partial(_raise, error)

    @property
    def _leader(self) -> _Forward:
        return next(iter(self._forwards.values()))

    @property
    def _leaders_arrays(self) -> dict[str, Any]:
        return self._held[next(iter(self._forwards))] if self._forwards else {}

    def _choose_autodiff(self) -> Autodiff:
        holdings = map(self._arguments.state.holdings_now, self._functions.values())
        held = [array.library for one in holdings for array in one.arrays]
        for library in [*(one.library for one in self._arguments.given.arrays), *held]:
            if library.autodiff:
                return library.autodiff
        raise ValueError(f"{NOTHING}: it needs the arrays of a library such as PyTorch or JAX")

    def _held_by(self, function: Function) -> dict[str, Any]:
        """Return the arrays that a function holds and that may get a gradient, by name."""
        state = self._arguments.state
        named = state.weights(function)
        weights = set(map(id, named.values()))
        for name, array, _ in state.holdings_now(function).arrays:
            if id(array) not in weights:
                named[_unused_name(name, named)] = array
        return {name: one for name, one in named.items() if self._autodiff.is_differentiable(one)}

    def _call_each(self) -> None:
        arguments, device = self._arguments, self._arrays.device
        operands = Operands(OnlyInputs(arguments.tensors()), device, 0, arguments.roles())
        for key, function in self._functions.items():
            operands.draw(scaled(arguments, 1))
            given = arguments.around([operand.array for operand in operands.inputs])
            device.synchronize()
            try:
                with self._autodiff.recording():
                    returned = given.call(function)
                self._arrays.wait(returned)
                self._forwards[key] = self._study(returned, given.arrays, self._held[key])
                del returned  # It keeps all that the backward pass would need.
            except Exception as error:
                self._errors[key] = error
            finally:
                arguments.state.start_over()

    def _study(
        self, returned: object, stand_ins: Mapping[str, Any], held: Mapping[str, Any]
    ) -> _Forward:
        autodiff = self._autodiff
        leaves = self._arguments.in_one_order(self._arrays.paths_and_leaves(returned))
        names = result_names(returned, [path for path, _ in leaves])
        outputs = [
            _Output(name, path, tuple(getattr(leaf, "shape", ())), autodiff.is_differentiable(leaf))
            for name, (path, leaf) in zip(names, leaves, strict=True)
        ]
        roots = [leaf for _, leaf in leaves if autodiff.is_differentiable(leaf)]
        given = {one.name: stand_ins[one.name] for one in self._given}
        used = autodiff.used(roots, [*given.values()], held)
        # It may reach the leader's weights through views of them.
        weights = {name: one for name, one in self._leaders_arrays.items() if id(one) in used}
        known = set(map(id, weights.values()))
        for name, one in held.items():
            if id(one) in used - known:
                weights[_unused_name(name, weights)] = one
        if not self._forwards:
            generator = np.random.default_rng(0)
            self.cotangents = [self._cotangent(root, generator) for root in roots]
        return _Forward(outputs, {name for name, one in given.items() if id(one) in used}, weights)

    def _cotangent(self, output: Any, generator: np.random.Generator) -> Any:
        """Return random values in the type and layout of an output, as a later layer gives."""
        device, library = self._arrays.device, self._arrays.library_of(output)
        assert library, "only a library's arrays are differentiable"
        if what := library.why_refused(output):
            raise TypeError(f"it returned {what}, for which no cotangent can be drawn")
        xp = device.xp if library.device(output)[0] == device.name else np
        cotangent = xp.empty_like(library.unwrap(output))
        values = as_real(cotangent)
        for piece in pieces(values.shape, xp):
            drawn = xp.asarray(generator.integers(LEVELS, size=values[piece].shape, dtype="u1"))
            assign(xp, values[piece], (drawn.astype("f4") + 0.5) * (4 / LEVELS) - 2)
        device.synchronize()
        return library.wrap(cotangent, self._autodiff.constant(output))

    def _paths_of_outputs(self, own: _Forward) -> list[Path]:
        """Return where a function's results have those that the leader's cotangents belong to."""
        expected = self._leader.outputs
        if len(own.outputs) != len(expected):
            raise WrongResult(f"it returned {len(own.outputs)} value(s), and not {len(expected)}")
        pairs = zip(own.outputs, expected, strict=True)
        wanted = [(one, right) for one, right in pairs if right.is_differentiable]
        for one, right in wanted:
            if one.shape != right.shape:
                raise WrongResult(f"{one.name} has the shape {one.shape}, and not {right.shape}")
            if not one.is_differentiable:
                raise WrongResult(f"{one.name} has no gradient: it is not {self._autodiff.needs}")
        return [one.path for one, _ in wanted]

    def _inputs_of(self, own: _Forward) -> Inputs:
        """List what any function has a gradient for, since the others' must then be zero."""
        forwards = self._forwards.values()
        given = [g for g in self._given if any(g.name in one.arguments for one in forwards)]
        wanted = {
            name: array
            for name, array in self._leaders_arrays.items()
            if any(name in one.weights for one in forwards)
        }
        matches = self._counterparts(wanted, own.weights)
        matched = set(map(id, matches.values()))
        spare = {name: array for name, array in own.weights.items() if id(array) not in matched}
        if spare and (missing := [name for name in self._leader.weights if name not in matches]):
            raise TypeError(
                f"its gradients cannot be checked: it has {next(iter(spare))}, but no parameter "
                f"with the name or the values of {missing[0]}"
            )
        names = [*map(self._name_of, given)]
        if len({*names, *wanted}) < len(names) + len(wanted):
            names = [one.name for one in given]
        weights = [*(wanted | matches).values(), *spare.values()]
        return Inputs([*names, *wanted], [one.path for one in given], weights)

    def _counterparts(self, wanted: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
        """Match a function's weights to the leader's, by the surest likeness that fits only one."""

        def is_equal(name: str, other: str) -> bool:
            if wanted[name].shape != own[other].shape:
                return False
            xp, arrays = self._arrays.device.xp, (wanted[name], own[other])
            one, two = (readable(xp, self._arrays.on_device(array)) for array in arrays)
            return bool((one == two).all())

        likenesses = (
            lambda name, other: wanted[name] is own[other],
            lambda name, other: name == other and is_equal(name, other),
            is_equal,
            lambda name, other: name == other and wanted[name].shape == own[other].shape,
        )
        matches: dict[str, Any] = {}
        free = dict(own)
        for is_like in likenesses:
            for name in [name for name in wanted if name not in matches]:
                if len(alike := [other for other in free if is_like(name, other)]) == 1:
                    matches[name] = free.pop(alike[0])
        return matches

    def _name_of(self, given: GivenArray) -> str:
        """Name an array of the arguments as the first function does that has a name for it."""
        position = given.position
        if isinstance(position, str):
            return spelled(position, given.path[1:])
        for function in self._functions.values():
            with suppress(ValueError, TypeError, IndexError):
                parameter = [*self._autodiff.signature(function).parameters.values()][position]
                if parameter.kind <= Parameter.POSITIONAL_OR_KEYWORD:
                    return spelled(parameter.name, given.path[1:])
        return given.name


def with_cotangents(keywords: Mapping[str, Any], cotangents: Sequence[Any]) -> dict[str, Any]:
    """Return the user's keyword arguments, and the cotangents as one more."""
    if COTANGENTS in keywords:
        raise ValueError(f"backward=True needs the name {COTANGENTS!r}, which kwargs has taken")
    return {**keywords, COTANGENTS: list(cotangents)}


def _unused_name(name: str, taken: Mapping[str, Any]) -> str:
    numbered = (f"{name}#{number}" for number in range(2, len(taken) + 2))
    return next(one for one in (name, *numbered) if one not in taken)


def _at(paths: Sequence[Path], result: object) -> list[Any]:
    return [follow(result, path) for path in paths]


def _raise(error: Exception, /, *positional: object, **keywords: object) -> NoReturn:
    raise error
