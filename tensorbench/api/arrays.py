"""An array library, such as PyTorch, whose arrays a user's own functions take and return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any, Protocol

from tensorbench.api.autodiff import Autodiff
from tensorbench.api.errors import Unsupported


class Saved(Protocol):
    """Something of a user's, as it was at one time."""

    def has_changed(self) -> bool:
        """Return whether it is no longer so."""

    def restore(self) -> None:
        """Make it so again, in place, and return once that is done."""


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

    autodiff: Autodiff | None = None
    """How it differentiates a function, if it can."""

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
        """Undo `unwrap`, for an array that stands in for `like` and may be of another type.

        If `like` is None, the result is a plain array of the library.
        """

    def join(self, wrapped: Sequence[Any], whole: Any) -> None:  # noqa: B027
        """Learn that these results of `wrap` are all views of `whole`, an array of the device."""

    def why_refused(self, array: Any) -> str | None:
        """Say what the array is, such as "a sparse tensor", if `wrap` could not give its like."""
        return None

    def attributes(self, array: Any) -> dict[str, Any]:
        """Return the attributes that a copy must be given too, such as a gradient."""
        return {}

    def copy(self, array: Any) -> Any:
        """Return a copy of the array, in the same kind of memory."""
        return deepcopy(array)

    def is_pinned(self, array: Any) -> bool:
        """Return whether it is in page-locked host memory, which a GPU copies to and from."""
        return False

    def pinned_bytes(self, nbytes: int) -> Any:
        """Allocate page-locked bytes as a NumPy array, if `is_pinned` can be true."""
        raise NotImplementedError

    def is_module(self, value: object) -> bool:
        """Return whether it is an object with state, such as a layer, which is used as it is."""
        return False

    def weights(self, module: Any) -> dict[str, Any]:
        """Return a module's arrays, under the names that any module of its design has for them."""
        return {}

    def is_learned(self, name: str, array: Any) -> bool:
        """Return whether training changes the array, so that no code may rely on its value."""
        return False

    def watching_weights(
        self, watcher: Callable[[str, Any], object]
    ) -> AbstractContextManager[object]:
        """Return a context in which `watcher(name, array)` sees each new weight of a module."""
        return nullcontext()

    def saved_values(self, array: Any) -> Saved | None:
        """Save the array's elements. Return None if they cannot change."""
        return _SavedValues(self, array) if self.shares_memory else None

    def saved_attributes(self, array: Any) -> Saved | None:
        """Save all else that can change in the array, such as its gradient or its memory."""
        return None

    def forget_values(self) -> None:  # noqa: B027
        """Drop whatever it has cached of its arrays' values, since those have just been written."""

    def is_future(self, value: object) -> bool:
        """Return whether it stands for a result that its `wait()` returns."""
        return False

    def poisoner(self, array: Any) -> Callable[[], object] | None:
        """Return a function that allocates as many bytes, all 0xFF, and does not hold the array.

        A library that leaves no memory unset may return None.
        """
        return None

    def uncompiled(self) -> AbstractContextManager[object]:
        """Return a context in which a call of other shapes or types leaves compiled code alone."""
        return nullcontext()

    def at_full_precision(self, device: str) -> AbstractContextManager[object] | None:
        """Return a context that turns off any lower precision that it allows there unasked."""
        return None

    def release(self) -> None:  # noqa: B027
        """Give back the idle blocks of its pool of a GPU's memory."""

    def peak_bytes(self, run: Callable[[], object], device: str) -> int | None:
        """Call `run` once, and return the most that it allocated on this kind of device.

        Return None if that cannot be told.
        """
        run()
        return None

    def planned_bytes(
        self, function: Callable[..., Any], positional: Sequence[Any], keywords: Mapping[str, Any]
    ) -> int | None:
        """Return the most that such a call allocates, if its compiler has planned that."""
        return None

    def is_deleted(self, array: Any) -> bool:
        """Return whether a function has taken its memory, so that it can no longer be used."""
        return False

    def wait(self, array: Any) -> None:  # noqa: B027
        """Return once the work that computes the array is done."""

    def with_float64(self) -> AbstractContextManager[object]:
        """Return a context in which it can hold 64-bit types, for a reference to run in."""
        return nullcontext()

    def in_float64(self, call: Callable[[], Any]) -> Any:
        """Make a call whose arguments are in float64, and widen any other arrays that it uses.

        It may raise if that cannot be done, and must leave those arrays as they are.
        """
        return call()

    def with_rounded_products(self, call: Callable[[], Any], math: str | None, device: str) -> Any:
        """Make a call with the operands of its products rounded to `math`, such as "tf32".

        If that is None, round those that the library's settings allow on this kind of device.
        It raises Unsupported if there are no such products, or if it cannot tell.
        """
        raise Unsupported(f"{self.name} rounds no products")

    def seeded(self, seed: int) -> AbstractContextManager[object]:
        """Return a context in which its global generators have this seed. They are put back."""
        return nullcontext()

    def rewinder(self, value: Any) -> Callable[[], object] | None:
        """If the value is one of its random generators, return a function that rewinds it here."""
        return None

    def draws(self, call: Callable[[], Any]) -> bool:
        """Return whether a call draws random numbers that may differ with the types it is given."""
        return False


class _SavedValues:
    """An array's elements, as bits, so that NaN equals itself."""

    def __init__(self, library: ArrayLibrary, array: Any) -> None:
        self._library, self._array = library, array
        values = library.unwrap(array)
        is_word = values.itemsize in (1, 2, 4, 8)
        self._bits = values.view(f"u{values.itemsize}") if is_word else values[..., None].view("u1")
        self._saved = self._bits.copy()

    def has_changed(self) -> bool:
        return bool((self._bits != self._saved).any())

    def restore(self) -> None:
        self._bits[...] = self._saved
        self._library.wait(self._array)
