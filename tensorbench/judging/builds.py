"""Builds the next solutions on idle cores, into a cache that is keyed by content."""

import fcntl
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from tensorbench.api import Setup, Solution, Task, Unsupported
from tensorbench.judging.process import SolutionFailed, SolutionProcess
from tensorbench.workers.process import TICK


def cache_folder() -> Path:
    """Return the folder under which builds are kept, in the user's cache as XDG names that."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorbench/builds"


class Builds:
    """The builds of one worker. Each runs in a process of its own, as a solution does."""

    def __init__(
        self, fork: Callable[[], SolutionProcess], sleep: Callable[[float], object]
    ) -> None:
        self._fork, self._sleep = fork, sleep
        self._running: dict[Path, SolutionProcess] = {}
        self._ended: dict[Path, SolutionFailed | None] = {}
        self._locks: dict[Path, int] = {}
        self._waiting: list[tuple[Task, Solution, Setup]] = []
        self._slots = 0

    def expect(self, upcoming: Sequence[tuple[Task, Solution]], setup: Setup, slots: int) -> None:
        """Say which solutions come next, and how many of them may be built at once."""
        self._waiting = [(task, one, with_cache(task, one, setup)) for task, one in upcoming]
        self._slots = slots
        self.advance()

    def advance(self) -> None:
        """Collect the builds that have ended, and start others in their place."""
        for folder in [folder for folder, one in self._running.items() if one.has_replied()]:
            self._collect(folder)
        while self._waiting and len(self._running) < self._slots:
            task, solution, setup = self._waiting.pop(0)
            assert setup.cache, "it was given one"
            if setup.cache not in (*self._running, *self._ended) and self._lock(setup.cache):
                self._running[setup.cache] = process = self._fork()
                process.send("build", task, solution, setup)

    def finish_all(self) -> None:
        """Wait for the builds that are running, and start no other."""
        self._waiting = []
        for folder in list(self._running):
            self._collect(folder)

    @contextmanager
    def finished(self, solution: Solution, folder: Path) -> Iterator[None]:
        """Wait for a solution's build, raise if that failed, and keep others off its folder."""
        if folder in self._running:
            self._collect(folder, meanwhile=self.advance)
        if failure := self._ended.pop(folder, None):
            raise failure
        while solution.builds and not self._lock(folder):
            self._sleep(TICK)  # Another worker is building the same source.
        try:
            yield
        finally:
            self._unlock(folder)

    def stop(self) -> None:
        for folder, process in self._running.items():
            process.end()
            self._unlock(folder)
        self._running, self._ended, self._waiting = {}, {}, []

    def _collect(self, folder: Path, meanwhile: Callable[[], object] | None = None) -> None:
        process, self._ended[folder] = self._running.pop(folder), None
        try:
            with suppress(Unsupported):  # Loading will say the same.
                process.reply(meanwhile)
        except SolutionFailed as failure:
            during = " while being built" if failure.kind else ""
            self._ended[folder] = SolutionFailed(f"{failure}{during}", failure.kind or "build")
        finally:
            process.end()
            self._unlock(folder)

    def _lock(self, folder: Path) -> bool:
        folder.mkdir(parents=True, exist_ok=True)
        self._locks[folder] = descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._unlock(folder)
        except OSError:  # Some clusters' file systems have no locks.
            pass
        return folder in self._locks

    def _unlock(self, folder: Path) -> None:
        if folder in self._locks:
            os.close(self._locks.pop(folder))


def with_cache(task: Task, solution: Solution, setup: Setup) -> Setup:
    """Return the setup with the folder for this source, these libraries and this kind of device."""
    versions = [getattr(sys.modules.get(name), "__version__", "") for name in task.modules]
    identity = (solution.content, sys.version, versions, setup.description.get("name"))
    return replace(
        setup, cache=cache_folder() / hashlib.sha256(ascii(identity).encode()).hexdigest()
    )
