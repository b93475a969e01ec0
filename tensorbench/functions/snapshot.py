"""Saves objects in place, so that what a call changes in them can be found and put back."""

import hashlib
import pickle
from collections import OrderedDict, deque
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import is_dataclass
from operator import is_
from typing import Any, Self

from tensorbench.api import Saved
from tensorbench.measure.arrays import Libraries
from tensorbench.measure.containers import (
    PLAIN,
    SEQUENCES,
    Parts,
    attributes_of,
    is_data,
    is_library,
    slots_of,
)


class Snapshot:
    """What some containers held, and what some arrays were, at one time."""

    def __init__(self) -> None:
        self.structure: list[Saved] = []
        """The containers, and the arrays apart from their values. These are quick to compare."""
        self._values: dict[int, Saved] = {}

    @classmethod
    def of_state(
        cls,
        libraries: Libraries,
        roots: Sequence[object],
        modules: Collection[int],
        earlier: "Snapshot | None" = None,
    ) -> Self:
        """Save all within the roots. Values that an `earlier` snapshot has are not copied again.

        A module's own attributes are its state. Any other object is state only while it holds
        arrays, so that a compiler's cache or a user's log is left to grow.
        """
        snapshot, own, empty = cls(), set(modules), _Empty()

        def parts(value: object) -> Parts:
            yield from libraries.parts(value)
            if library := libraries.library_of_module(value):  # Some keep theirs out of sight.
                yield from libraries.parts(library.weights(value))

        for key, (value, path, parents) in libraries.walk(list(roots), parts).items():
            if library := libraries.library_of(value):
                snapshot._add(library.saved_attributes(value))
                saved = earlier._values.get(key) if earlier else None
                if not saved or saved.has_changed():
                    saved = library.saved_values(value)
                if saved:
                    snapshot._values[key] = saved
            elif type(value) in PLAIN and not value and not own.isdisjoint(parents):
                empty.containers.append(value)
            elif path and (is_data(value) or libraries.library_of_module(value)):
                is_plain = isinstance(value, (*SEQUENCES, dict, set))
                is_part = not own.isdisjoint(parents) and (is_plain or not _is_foreign(value))
                if is_part or libraries.library_of_module(value):
                    own.add(key)
                snapshot._add(_Contents(value, None if key in own else libraries))
        snapshot._add(empty if empty.containers else None)
        return snapshot

    @classmethod
    def of_arguments(cls, libraries: Libraries, roots: Sequence[object]) -> Self:
        """Save the containers and the user's own objects among arguments that are not copied."""
        snapshot = cls()

        def counts(value: object) -> bool:
            is_container = isinstance(value, (*SEQUENCES, dict, set)) or is_dataclass(value)
            is_own = is_data(value) and not _is_foreign(value)
            return (is_container or is_own) and not libraries.library_of_module(value)

        def parts(value: object) -> Parts:
            return libraries.parts(value) if counts(value) else iter(())

        for value, path, _ in libraries.walk(list(roots), parts).values():
            if path and counts(value):
                snapshot._add(_Contents(value, None))
        return snapshot

    @classmethod
    def of_copies(
        cls, libraries: Libraries, root: object, stops: Collection[int], arrays: Iterable[Any]
    ) -> Self:
        """Save the root's structure, short of the ids `stops`, and these arrays' values."""
        snapshot, with_values = cls(), set(map(id, arrays))

        def parts(value: object) -> Parts:
            return iter(()) if id(value) in stops else libraries.parts(value)

        for key, (value, _, _) in libraries.walk(root, parts).items():
            if library := libraries.library_of(value):
                snapshot._add(library.saved_attributes(value))
                if key in with_values and (saved := library.saved_values(value)):
                    snapshot._values[key] = saved
            elif key not in stops:
                hides = libraries.hides_its_values(value)
                snapshot._add(_Hidden(value) if hides else _Contents(value, None))
        return snapshot

    def __bool__(self) -> bool:
        return bool(self.structure or self._values)

    def changed(self) -> list[Saved]:
        """Return what is no longer as it was."""
        return [saved for saved in (*self.structure, *self._values.values()) if saved.has_changed()]

    def has_other_values(self, array: object) -> bool:
        """Return whether an array's values were saved, and have changed."""
        return id(array) in self._values and self._values[id(array)].has_changed()

    def restore(self) -> None:
        with ExitStack() as stack:  # Each is restored, even if another cannot be.
            for saved in self.changed():
                stack.callback(saved.restore)

    def _add(self, saved: Saved | None) -> None:
        if saved:
            self.structure.append(saved)


class _Contents:
    """An object's items and attributes. Given `libraries`, it counts only if it holds arrays."""

    def __init__(self, holder: Any, libraries: Libraries | None) -> None:
        self._holder, self._libraries = holder, libraries
        self._items, self._attributes = _items_of(holder), attributes_of(holder)

    def has_changed(self) -> bool:
        items, attributes = _items_of(self._holder), attributes_of(self._holder)
        if _are_same(items, self._items) and _are_same(_flat(attributes), _flat(self._attributes)):
            return False
        if not (libraries := self._libraries):
            return True
        nodes = libraries.walk([self._holder, self._items, self._attributes])
        return any(libraries.library_of(node.value) for node in nodes.values())

    def restore(self) -> None:
        # A subclass's own methods may refuse, as those of a frozen class do.
        holder, items = self._holder, self._items
        if isinstance(holder, dict):
            base = OrderedDict if isinstance(holder, OrderedDict) else dict
            base.clear(holder)
            for key, value in zip(items[::2], items[1::2], strict=True):
                base.__setitem__(holder, key, value)
        elif isinstance(holder, list | deque | set):
            holder.clear()
            (holder.update if isinstance(holder, set) else holder.extend)(items)
        kind: type = type(holder)
        slots = slots_of(kind)
        for name in attributes_of(holder).keys() - self._attributes.keys():
            object.__delattr__(holder, name)
        for name, value in self._attributes.items():
            if name in slots:
                slots[name].__set__(holder, value)
            else:
                vars(holder)[name] = value


class _Hidden:
    """A copy of an object that hides its values. If it changes, a new copy takes its place."""

    def __init__(self, value: object) -> None:
        self._value = value
        self._digest = self._digest_now()

    def has_changed(self) -> bool:
        return self._digest is None or self._digest != self._digest_now()

    def restore(self) -> None:
        raise NotImplementedError("the arguments are rebuilt, and never restored")

    def _digest_now(self) -> bytes | None:
        try:
            return hashlib.sha256(pickle.dumps(self._value)).digest()
        except Exception:  # What cannot be read is taken to change in every call.
            return None


class _Empty:
    """Containers that were empty. A model has thousands, which are quicker to compare together."""

    def __init__(self) -> None:
        self.containers: list[Any] = []

    def has_changed(self) -> bool:
        return any(self.containers)

    def restore(self) -> None:
        for container in filter(None, self.containers):
            container.clear()


def _items_of(holder: object) -> list[Any]:
    """Return the items of a container that can change, and a dict's keys with them."""
    if isinstance(holder, dict):
        return _flat(holder)
    return list(holder) if isinstance(holder, list | deque | set) else []


def _flat(mapping: dict[Any, Any]) -> list[Any]:
    return [part for pair in mapping.items() for part in pair]


def _are_same(now: Sequence[object], before: Sequence[object]) -> bool:
    if len(now) != len(before):
        return False
    return all(map(is_, now, before)) or all(map(_is_same, now, before))


def _is_same(now: object, before: object) -> bool:
    is_literal = type(now) is type(before) and type(now) in (int, float, str)
    return now is before or (is_literal and now == before)


def _is_foreign(value: object) -> bool:
    home = type(value).__module__
    return home not in ("types", "argparse") and is_library(home)
