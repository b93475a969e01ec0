"""What an operation is: its operands, its right answer, its cost and how it is checked."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from tensorbench.api.dtypes import accumulator_roundoff, traits
from tensorbench.api.tensor import Tensor, Uniform

Array: TypeAlias = Any
"""A NumPy array, or its like on another device."""

ArrayModule: TypeAlias = Any
"""NumPy, or its like on another device."""

LONGEST_DEFAULT_SUM = 4096
"""The longest sum that the default bound allows for. More would let half precision through."""

SAFETY = 8
"""How many unit roundoffs an error bound allows for each step.

It is a chosen margin, which the tests hold against their corpus of honest and faulty kernels.
"""

FILL_RATIO = 1e3
"""A repeated value this many times all others is taken for a mask's fill, such as -1e4 or -1e9."""

FLOAT64 = 8
"""The bytes of a float64."""

WORKING_COPIES = 5
"""Checking holds the reference, its bound, the error and two temporaries at once."""


@dataclass(frozen=True)
class Pass:
    """One filling of a problem's inputs, and how the kernel's result on them is judged."""

    when: str = ""
    """What the reason of a failure starts with, such as "on whole numbers"."""

    values: Uniform | None = None
    """Fills every input, in place of its own distribution."""

    prepare: Callable[..., object] | None = None
    """`prepare(xp, rng, *inputs)` then changes them in place. `rng` is a seeded one of NumPy's."""

    exact: bool = False
    """Whether the output must equal the reference, rounded to the output's type."""

    bound: Callable[..., Any] | None = None
    """Takes the place of the problem's `error_bound`."""

    wider_bound: Callable[..., Any] | None = None
    """A second bound, which costs more and so is computed only if the first is exceeded."""

    equal_nan: bool = False
    """Whether the reference may hold NaN, which the output must then hold too."""

    check: Callable[..., object] | None = None
    """`check(xp, rerun, *inputs, *outputs)` takes the place of the reference, and raises
    WrongResult. The kernel has run once, and `rerun()` runs it again."""

    poison: bool = True
    """If false, the kernel finds its last result in the output, as a timed call does."""

    draw: bool = True
    """If false, no values are drawn, and `prepare` alone sets them."""

    widen: bool = True
    """If false, the reference gets the inputs in their own type."""

    repeatable: bool = False
    """Whether `prepare` alone sets the same values every time, so that no copy of them is kept."""


REFILLED = Pass("after the inputs were refilled", poison=False)


class Problem:
    """One operation at one size. A subclass sets `name`, `inputs`, `output` and `reference`."""

    name: str
    """What `Backend.implements` takes."""

    inputs: Sequence[Tensor] = ()
    output: Tensor

    flops: int = 0
    """Floating-point operations in one call."""

    reads_output: bool = False
    """Whether the result depends on what `out` held, which `reference` then gets last."""

    defaults: Mapping[str, Any] = MappingProxyType({})
    """Values that it asks of options and of backends' axes, by name. The user's own win."""

    approximations: Collection[str] = ()
    """The methods that a kernel may declare to get a wider bound from `check_passes`."""

    inputs_of_rows: Any = None
    """A method `(rows, *inputs)` that gives the parts of the inputs from which `reference` computes
    `out[rows]`. With it, the reference is computed a few rows at a time, within the cache."""

    projected_reference: Any = None
    """A method `(xp, weights, *inputs)` that gives `reference @ weights` for far less work. With it
    and `inputs_of_rows`, only the suspect rows of a large matrix are computed."""

    @cached_property
    def outputs(self) -> Sequence[Tensor]:
        """Set this in place of `output` for several. `reference` then returns a tuple."""
        in_place = any(tensor.inplace for tensor in self.inputs)
        return [] if in_place and not hasattr(self, "output") else [self.output]

    @cached_property
    def bytes(self) -> int:
        """The least memory traffic of one call. By default, every operand once."""
        return sum(tensor.nbytes for tensor in (*self.inputs, *results_of(self)))

    @cached_property
    def family(self) -> str:
        """The row of `--by-family` that it counts in."""
        return self.name

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The first output's element type."""
        return results_of(self)[0].dtype

    def reference(self, xp: ArrayModule, /, *inputs: Any, **kwargs: Any) -> Array:
        """Return the right answer from 64-bit copies of the inputs, using the array module `xp`."""
        raise NotImplementedError(f"{type(self).__name__} defines no reference")

    def error_bound(self, xp: ArrayModule, reference: Array, /, *inputs: Any, **kwargs: Any) -> Any:
        """Return each element's largest honest error, before rounding to a narrow output.

        For several outputs, it takes and returns a tuple. The default allows for a sum along one
        axis of the inputs, and the checker adds to it what it derives from the reference.
        """
        growth = default_growth(self)

        def bound(output: Tensor, values: Array) -> Any:
            if not traits(output.dtype).is_float:
                return 0.0
            finite = xp.where(xp.isfinite(values), values, 0.0)
            typical = xp.where(ordinary(xp, finite), finite, 0.0)
            scale = abs(finite) + xp.sqrt(xp.mean(typical * typical))
            return growth * accumulator_roundoff(output.dtype) * scale

        first, *others = outputs = results_of(self)
        return tuple(map(bound, outputs, reference)) if others else bound(first, reference)

    def check_passes(self, methods: frozenset[str]) -> Sequence[Pass]:
        """Return the passes of the check. A kernel is timed on the first one's data.

        `methods` are the `approximations` that it declares. They may change bounds, but no data.
        """
        return [Pass(), REFILLED]

    def checking_bytes(self) -> int:
        """Return the memory that checking needs besides the operands, or the case is skipped."""
        copies = sum(tensor.nbytes for tensor in self.inputs)
        widened = [tensor.size for tensor in self.inputs]
        if not self.inputs_of_rows:
            widened += [WORKING_COPIES * tensor.size for tensor in results_of(self)]
        elif not self.projected_reference:  # An input with the output's rows is widened in parts.
            rows = results_of(self)[0].shape[:1]
            widened = [tensor.size for tensor in self.inputs if tensor.shape[:1] != rows]
            widened.append(row_elements(self, self.inputs))
            widened.append(WORKING_COPIES * row_elements(self, results_of(self)))
        return copies + FLOAT64 * sum(widened)


def row_elements(problem: Problem, tensors: Sequence[Tensor]) -> int:
    """Count the elements in one row of each of these tensors that has the first result's rows."""
    rows = results_of(problem)[0].shape[:1]
    return sum(math.prod(tensor.shape[1:]) for tensor in tensors if tensor.shape[:1] == rows)


def ordinary(xp: ArrayModule, values: Array) -> Array:
    """Return where the values are not a mask's fill, which says nothing of their scale.

    A fill is one huge value, repeated, and far beyond all the others.
    """
    sizes = xp.where(xp.isfinite(values), abs(values), 0.0)
    everywhere = xp.ones((), bool)  # CuPy's `where` takes no Python bool.
    if (largest := float(sizes.max())) < FILL_RATIO:
        return everywhere
    others = sizes < largest
    apart = FILL_RATIO * float(xp.where(others, sizes, 0.0).max()) <= largest
    return others if apart and int(others.sum()) < others.size - 1 and others.any() else everywhere


def default_growth(problem: Problem) -> float:
    """Return how many roundoffs a sum along the longest axis of the inputs may lose."""
    longest = max((n for tensor in problem.inputs for n in tensor.shape), default=1)
    return SAFETY * math.sqrt(min(longest, LONGEST_DEFAULT_SUM))


def results_of(problem: Problem) -> list[Tensor]:
    """Return what the reference gives: the inputs that are overwritten, and then the outputs."""
    return [*(tensor for tensor in problem.inputs if tensor.inplace), *problem.outputs]
