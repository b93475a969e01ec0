"""This module lets several timers share CUPTI, which can be attached only once."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class SharedContext(Generic[T]):
    """This enters a context for its first user, and leaves it after the last, in any order."""

    def __init__(self, attach: Callable[[], AbstractContextManager[T]]) -> None:
        self._attach = attach
        self._attached = ExitStack()
        self._users = 0

    @contextmanager
    def __call__(self) -> Iterator[T]:
        self._users += 1
        try:
            if self._users == 1:
                self._value = self._attached.enter_context(self._attach())
            yield self._value
        finally:
            self._users -= 1
            if not self._users:
                self.close()

    def close(self) -> None:
        self._attached.close()
