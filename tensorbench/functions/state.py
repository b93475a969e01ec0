"""What a user's functions hold and may change: weights, buffers and kept attributes.

Modules are never copied, since compiled code and CUDA graphs are tied to them and to the addresses
of their weights. They are saved, and put back in place.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from random import Random
from typing import Any

from tensorbench.api import Saved
from tensorbench.functions.given import Given
from tensorbench.functions.holdings import Function, Held, Holdings
from tensorbench.functions.snapshot import Snapshot
from tensorbench.measure.arrays import Libraries

STATE_IS_RESET = "its state is put back before each call, so anything that it caches is timed too"


class State:
    """The state of some functions, the baseline first. Leaving its `with` block restores all."""

    def __init__(self, functions: Sequence[Function], given: Given, libraries: Libraries) -> None:
        self._functions, self._given, self._libraries = functions, given, libraries
        self._holdings = {id(one): self.holdings_now(one) for one in functions}
        modules = [module for one in self._holdings.values() for module in one.modules]
        arrays = [held.array for one in self._holdings.values() for held in one.arrays]
        self._roots = [*modules, *given.as_they_are, *arrays]
        self._modules = set(map(id, modules))
        self._original = self._base = Snapshot.of_state(libraries, self._roots, self._modules)
        reached = [value for one in self._holdings.values() for value in one.objects]
        self._rewinders = list(_rewinders(libraries, reached))
        """These run only at the end, or a random function would seem to give one result."""
        self._passed = Snapshot.of_arguments(libraries, given.as_they_are)
        self._changed_arguments: dict[int, Saved] = {}
        """What calls change in arguments that hold no array, which is put back before each."""
        self._moving: list[Saved] = []
        """What calls go on changing, and is put back before each."""
        self._reset: set[int] = set()
        """The ids of the functions that always start from the user's own state, and change it."""
        self._carriers: set[int] = set()
        """The ids of those among them that change a weight or a buffer, and not just a gradient."""

    def __enter__(self) -> "State":
        return self

    def __exit__(self, *exception: object) -> None:
        self.start_over()
        for rewind in self._rewinders:
            rewind()

    @property
    def moves(self) -> bool:
        """Whether `restore` must come before every call."""
        return bool(self._moving or self._changed_arguments)

    @property
    def weight_bytes(self) -> int:
        """The bytes of the baseline's weights, without any that are among the arguments too."""
        counted = {id(one.value) for one in self._given.arrays}
        weights = self._holdings[id(self._functions[0])].weights
        return sum(self._libraries.nbytes(w.array) for w in weights if id(w.array) not in counted)

    def holdings_now(self, function: Function) -> Holdings:
        return Holdings(self._libraries, [function, *self._given.as_they_are])

    def all_weights(self) -> list[Held]:
        """Return the weights of all the functions, each once."""
        weights = (held for one in self._holdings.values() for held in one.weights)
        return list({id(held.array): held for held in weights}.values())

    def weights(self, function: Function) -> dict[str, Any]:
        """Return a function's weights. A name that is taken gets a number, as in `bias#2`."""
        holdings = self._holdings.get(id(function)) or self.holdings_now(function)
        named, uses = {}, Counter[str]()
        for name, array, _ in holdings.weights:
            uses[name] += 1
            named[name if uses[name] == 1 else f"{name}#{uses[name]}"] = array
        return named

    def is_carried_by(self, function: Function) -> bool:
        """Return whether a function changes its weights, and later results may depend on that."""
        return id(function) in self._carriers

    def remarks(self, function: Function) -> list[str]:
        return [STATE_IS_RESET] if id(function) in self._reset else []

    def restore(self) -> None:
        """Put back what the calls are known to change."""
        for saved in (*self._moving, *self._changed_arguments.values()):
            saved.restore()

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Surround an unusual call, as in float64, so that it finds and leaves the usual state."""
        self._restore_structure()
        try:
            yield
        finally:
            self._restore_structure()

    def start_over(self) -> None:
        """Go back to the user's own state, without anything that the calls have cached."""
        self._passed.restore()
        self._original.restore()
        self._base, self._moving = self._original, []

    def study(self, sample: Callable[[Function], object]) -> None:
        """Learn which state every call should start from, and what to put back for that.

        `sample` calls a function, and returns a sample of its results. Where a first call
        changes no later result, what it leaves is kept, so that a cache or a CUDA graph is not
        built again in every timed call. Otherwise each call starts from the user's own state.
        """
        original, functions = self._original, self._functions
        if not original:
            return

        def fingerprint(function: Function) -> object:
            result = sample(function)
            for saved in self._passed.changed():  # A list that is sorted once is sorted sooner.
                self._changed_arguments[id(saved)] = saved
                self._reset.add(id(function))
                saved.restore()
            return result

        first, changed, changers, carriers = [], {}, set(), set()
        for function in functions:
            first.append(fingerprint(function))
            if (changes := original.changed()) and self._has_other_weights(function):
                carriers.add(id(function))
            for saved in changes:
                changed[id(saved)] = saved
                changers.add(id(function))
                saved.restore()
        if not changed:
            return
        for function in functions:
            fingerprint(function)
        warm = Snapshot.of_state(self._libraries, self._roots, self._modules, original)
        later, moving = [], {}
        for function in functions:
            later.append(fingerprint(function))
            for saved in warm.changed():
                moving[id(saved)] = saved
                saved.restore()

        def repeats(function: Function, result: object) -> bool:
            """Return whether it is not random, which would make its results differ anyway."""
            changed.update((id(saved), saved) for saved in original.changed())
            original.restore()
            return fingerprint(function) == result

        calls = zip(functions, first, later, strict=True)
        if any(one != other and repeats(function, one) for function, one, other in calls):
            self._base, self._moving = original, [*changed.values()]
            self._reset, self._carriers = self._reset | changers, carriers
        else:
            self._base, self._moving = warm, [*moving.values()]
        self._base.restore()

    def _has_other_weights(self, function: Function) -> bool:
        before = [held.array for held in self._holdings[id(function)].weights]
        now = [held.array for held in self.holdings_now(function).weights]
        are_replaced = [*map(id, now)] != [*map(id, before)]
        return are_replaced or any(map(self._original.has_other_values, before))

    def _restore_structure(self) -> None:
        self.restore()
        for saved in self._base.structure:
            if saved.has_changed():
                saved.restore()


def _rewinders(libraries: Libraries, values: Sequence[object]) -> Iterator[Callable[[], object]]:
    """Yield a function that puts back the state of each random generator among the values."""
    loaded = list(libraries.loaded())
    for value in values:
        if type(value) is Random:
            yield partial(value.setstate, value.getstate())
        yield from filter(None, (library.rewinder(value) for library in loaded))
