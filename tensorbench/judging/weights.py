"""Makes modules whose constant parameters, such as a norm's ones and zeros, have other values.

A solution may name, shape and fold its parameters as it likes. So a constant is known by its size
and its value alone, and is replaced as soon as a module is given it.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TypeAlias

from tensorbench.api import CPU, ArrayLibrary
from tensorbench.cpu.device import Cpu
from tensorbench.functions.constants import constant_in, other_values, write
from tensorbench.functions.holdings import Function, Held, Holdings
from tensorbench.measure.arrays import Arrays

ConstantShapes: TypeAlias = Mapping[tuple[int, float], tuple[int, ...]]
"""The shapes of a reference's constant parameters, by their size and value."""


def constants_of(function: Function, arrays: Arrays) -> Iterator[tuple[Held, float]]:
    """Yield each of a function's parameters whose elements have one value, with that value."""
    for weight in Holdings(arrays, [function]).weights:
        if _is_parameter(weight) and (value := constant_in(weight, arrays.device)) is not None:
            yield weight, value


def with_other_constants(
    make: Callable[[], Function], constants: ConstantShapes, seed: int, arrays: Arrays
) -> Function:
    """Return `make()`, in which each of these constants has values that the seed decides."""
    sizes = {size for size, _ in constants}

    def vary(weight: Held) -> None:
        shape = tuple(weight.array.shape)
        if (size := math.prod(shape)) not in sizes or not _is_parameter(weight):
            return
        # A module is often made on the host, and moved afterwards.
        device = Cpu() if weight.is_plain_on(CPU) else arrays.device
        value = constant_in(weight, device)
        if value is not None and (size, value) in constants:
            values = other_values(f"{seed} {value}", value, constants[size, value])
            write(device, weight.values, values.reshape(shape))

    def vary_in(library: ArrayLibrary, name: str, array: object) -> None:
        vary(Held(name, array, library))

    with ExitStack() as watching:
        for library in arrays.loaded() if constants else ():
            watching.enter_context(library.watching_weights(partial(vary_in, library)))
        function = make()
    for weight in Holdings(arrays, [function]).weights if constants else ():
        vary(weight)
    return function


def _is_parameter(weight: Held) -> bool:
    """Tell it from a running statistic, which a solution may keep in any form, or not at all."""
    return weight.library.is_learned("", weight.array)
