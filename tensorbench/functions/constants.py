"""Gives other values to parameters that start as constants, as a norm's ones and zeros do.

On those, a function that ignores the parameter would pass.
"""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from tensorbench.api import Array, Device
from tensorbench.functions.arguments import Arguments
from tensorbench.functions.holdings import Function, Held
from tensorbench.functions.inputs import extent
from tensorbench.verify.float8 import assign, readable
from tensorbench.verify.operand import to_host

STEPS = np.arange(16, 33) / 64
"""A constant moves by one of these shares, up or down. The least is several times bfloat16's
bound, the largest keeps a variance positive, and all are exact in any 16-bit type."""

GLANCE = 16
"""So many elements show that most weights are not constant, without reading them whole."""

NAMED = 3
"""A message names this many parameters, which fill about half a line."""


class Constant(NamedTuple):
    """A parameter of the reference whose elements all have one value."""

    weight: Held
    value: float


class Variation(NamedTuple):
    """Some constants, and the rivals that can be checked on other values for them."""

    constants: Sequence[Constant]
    rivals: dict[str, Function]
    twins: list[Constant]
    """The rivals' own parameters that stand for those constants."""


class Constants:
    """The reference's constant parameters, and what each rival has of them."""

    def __init__(self, arguments: Arguments, reference: Function) -> None:
        self._arguments, self._device = arguments, arguments.arrays.device
        self._weights, self._others = self._floats_of(reference)
        learned = [w for w in self._weights.values() if w.library.is_learned(w.name, w.array)]
        values = ((weight, constant_in(weight, self._device)) for weight in learned)
        self.all = [Constant(weight, value) for weight, value in values if value is not None]

    def variations(self, rivals: Mapping[str, Function]) -> list[Variation]:
        """Group the rivals by the constants that they have. One group may have none."""
        groups: dict[tuple[int, ...], Variation] = {}
        for name, function in rivals.items() if self.all else ():
            matches = self._matches(function)
            constants = [one for one in self.all if id(one.weight.array) in matches]
            key = tuple(id(one.weight.array) for one in constants)
            group = groups.setdefault(key, Variation(constants, {}, []))
            group.rivals[name] = function
            for weight, value in constants:
                own = (one for one in matches[id(weight.array)] if one is not weight)
                group.twins.extend(Constant(twin, value) for twin in own)
        return list(groups.values())

    def remarks(self, variation: Variation) -> list[str]:
        """Say which constants the rivals were never checked on."""
        varied = {id(one.weight.array) for one in variation.constants}
        if not (kept := [one for one in self.all if id(one.weight.array) not in varied]):
            return []
        return [f"it would pass if it ignored {listed(kept)}, which kept constant values"]

    @contextmanager
    def varied(self, variation: Variation) -> Iterator[None]:
        """Give the constants other values, in place, for a while."""
        with ExitStack() as undo:
            undo.callback(self._arguments.forget_values)
            for weight, value in (*variation.constants, *variation.twins):
                array = weight.values
                undo.callback(write, self._device, array, np.full(array.shape, value))
                write(self._device, array, other_values(weight.name, value, array.shape))
            self._arguments.forget_values()
            yield

    def _matches(self, function: Function) -> dict[int, list[Held]]:
        """Return a function's counterparts of the reference's weights, by the ids of those.

        There are none if either holds floats that the other lacks. Those may have been computed
        from the constants, as when a norm is folded into a convolution, and would not follow them.
        """
        weights, others = self._floats_of(function)
        by_name = defaultdict(list)
        for weight in self._weights.values():
            by_name[weight.name, weight.array.shape].append(weight)
        by_memory = defaultdict(list)
        for held in (self._weights | self._others).values():
            by_memory[self._memory_of(held)].append(held)
        matches: dict[int, list[Held]] = defaultdict(list)
        for held in (weights | others).values():
            if shared := by_memory[self._memory_of(held)]:
                for one in shared:
                    matches[id(one.array)].append(one)
                continue
            namesakes, value = by_name[held.name, held.array.shape], constant_in(held, self._device)
            if not (alike := [one for one in namesakes if constant_in(one, self._device) == value]):
                return {}
            for one in alike:
                matches[id(one.array)].append(held)
        return matches if self._others.keys() <= matches.keys() else {}

    def _floats_of(self, function: Function) -> tuple[dict[int, Held], dict[int, Held]]:
        """Return a function's float weights, and the other float arrays that it holds, by id."""
        holdings, weights = self._arguments.state.holdings_now(function), {}
        for given in self._arguments.given.arrays:
            if given.library.is_learned(str(given.path[-1].key), given.value):
                weights[id(given.value)] = Held(given.name, given.value, given.library)
        weights |= {id(one.array): one for one in holdings.weights if _is_float(one)}
        gradients = {id(one.library.attributes(one.array).get("grad")) for one in holdings.arrays}
        others = {id(one.array): one for one in holdings.arrays if _is_float(one)}
        return weights, {k: v for k, v in others.items() if k not in weights and k not in gradients}

    def _memory_of(self, held: Held) -> object:
        """Return what an array has in common with its transpose, or with itself detached."""
        return extent(held.values) if held.is_plain_on(self._device.name) else id(held.array)


def constant_in(held: Held, device: Device) -> float | None:
    """Return the one finite value of all an array's elements, if they have one."""
    if not (_is_float(held) and held.is_plain_on(device.name)):
        return None
    flat = held.values.reshape(-1)
    for part in flat[:GLANCE], flat:
        values = to_host(readable(device.xp, part))
        if not (np.isfinite(values[0]) and (values == values[0]).all()):
            return None
    return float(values[0])


def other_values(name: str, constant: float, shape: Sequence[int]) -> Array:
    """Return values near a constant. They depend on its name alone, so any process has the same."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    steps = rng.choice([*STEPS, *-STEPS], tuple(shape))
    # A matrix of zeros gets values that leave its products about as large as their operands.
    scale = constant or 2.0 ** -(math.prod(shape[1:]).bit_length() // 2)
    return np.asarray(constant + scale * steps)


def listed(constants: Sequence[Constant]) -> str:
    names = list(dict.fromkeys(one.weight.name for one in constants))
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return ", ".join(names[:NAMED]) + more


def _is_float(held: Held) -> bool:
    return "float" in str(getattr(held.array, "dtype", ""))


def write(device: Device, array: Array, values: Array) -> None:
    device.synchronize()
    assign(device.xp, array, device.xp.asarray(values))
    device.synchronize()
