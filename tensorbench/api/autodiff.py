"""An array library's automatic differentiation, on which `backward=True` rests."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

Backward: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]
"""A backward pass, which runs once. It takes the outputs' cotangents, and gives the gradients."""

Select: TypeAlias = Callable[[Any], Sequence[Any]]
"""Given what a function returned, it lists the arrays that get a cotangent."""


class Call(NamedTuple):
    """The arguments of one call, and the arrays whose gradients are wanted."""

    positional: Sequence[Any]
    keywords: Mapping[str, Any]
    inputs: Sequence[Any]
    """Each is among the arguments, or is a weight that the function holds."""


class Passes(ABC):
    """The forward and the backward pass of one function, on arguments of one form."""

    @abstractmethod
    def forward(self, call: Call) -> tuple[Any, Backward]:
        """Return the function's result, and its backward pass. An unused input gets zeros."""

    def planned_bytes(self, call: Call, cotangents: Sequence[Any]) -> int | None:
        """Return the most that both passes allocate, if a compiler has planned that."""
        return None


class Autodiff(ABC):
    """How a library differentiates a function. It is the library's `ArrayLibrary.autodiff`."""

    needs: str
    """What `is_differentiable` asks of an array, as in "a tensor with requires_grad=True"."""

    @abstractmethod
    def is_differentiable(self, value: object) -> bool:
        """Return whether an input would get a gradient, or an output can take a cotangent."""

    @abstractmethod
    def passes(self, function: Callable[..., Any], select: Select) -> Passes:
        """Return a function's two passes. They must leave any stored gradient alone."""

    def constant(self, array: Any) -> Any:
        """Return the array without any link to what it was computed from."""
        return array

    def recording(self) -> AbstractContextManager[object]:
        """Return a context in which a plain call gives outputs that can be differentiated."""
        return nullcontext()

    def used(
        self, outputs: Sequence[Any], given: Sequence[Any], held: Mapping[str, Any]
    ) -> set[int]:
        """Return the ids of those arguments and held arrays that the outputs have gradients for.

        Raises TypeError if a backward pass would damage one of the held arrays.
        """
        return set(map(id, given))

    def signature(self, function: Callable[..., Any]) -> inspect.Signature:
        """Return the signature whose names the arguments' gradients get, or raise ValueError."""
        return inspect.signature(function)
