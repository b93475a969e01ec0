"""An array library, such as PyTorch, whose arrays a user's own functions take and return."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any


class ArrayLibrary(ABC):
    """An array library, offered through the `tensorbench_arrays` hook.

    Making one must import nothing.
    """

    name: str
    """Its top-level module. It is asked nothing unless that is loaded."""

    asynchronous: bool = False
    """Whether other host threads do or launch its work, so that only `wait` shows its end."""

    shares_memory: bool = True
    """Whether what `wrap` gives follows changes to the array that it was given."""

    accumulates_in_float32: bool = True
    """Whether its sums of 16-bit values do. If not, a reference's error in them is no standard."""

    @abstractmethod
    def owns(self, value: object) -> bool:
        """Return whether the value is one of its arrays."""

    @abstractmethod
    def device(self, array: Any) -> tuple[str, int]:
        """Return the kind of device that holds the array, and its index."""

    @abstractmethod
    def unwrap(self, array: Any) -> Any:
        """Return the array as one of that device's array module: NumPy, or CuPy."""

    @abstractmethod
    def wrap(self, array: Any, like: Any) -> Any:
        """Undo `unwrap`, for an array that stands in for `like` and may be of another type."""

    def poisoned_like(self, array: Any) -> Any:
        """Allocate as many bytes, all 0xFF. A library that leaves none unset may return None."""
        return None

    def is_deleted(self, array: Any) -> bool:
        """Return whether a function has taken its memory, so that it can no longer be used."""
        return False

    def wait(self, array: Any) -> None:  # noqa: B027
        """Return once the work that computes the array is done."""

    def with_float64(self) -> AbstractContextManager[object]:
        """Return a context in which it can hold 64-bit types, for a reference to run in."""
        return nullcontext()
