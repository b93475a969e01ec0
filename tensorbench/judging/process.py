"""A worker's handle on a solution's process, which it trusts in nothing."""

import os
import pickle
import secrets
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tensorbench.api import Unsupported, WrongResult
from tensorbench.judging.forks import ForkServer
from tensorbench.judging.messages import Reply
from tensorbench.workers.process import KEPT_OUTPUT_BYTES, TICK, Watchdog, cause_of_death

LONGEST_REPLY = 2**22
"""This many bytes hold the names of thousands of kernels. More is a flood."""

OWN_CODE_SECONDS = 120.0
"""Code other than a solution's may be silent for this long under any `--kill-after`."""

_decode = msgspec.json.Decoder(Reply).decode


class SolutionFailed(Exception):
    """A solution raised, crashed or hung. `kind` is "crash" or "timeout", unless it raised."""

    def __init__(self, reason: str, kind: str | None = None) -> None:
        super().__init__(reason)
        self.kind = kind


class CoreTimes(NamedTuple):
    """The nanoseconds for which some threads have run, and have been ready without a core."""

    ran: int
    waited: int

    def share_waited_since(self, earlier: "CoreTimes") -> float:
        waited = self.waited - earlier.waited
        return waited / max(1, waited, waited + self.ran - earlier.ran)


class SolutionProcess:
    """A forked process that runs only between a request and its reply.

    At other times it is stopped, with all its threads. So it can neither work while the clock is
    not running, nor slow its rivals down.
    """

    def __init__(self, server: ForkServer, kill_after: float, alive: Callable[[], object]) -> None:
        """`alive` is called during long waits, so that the worker is not taken for hung."""
        self._server, self._kill_after, self._alive = server, kill_after, alive
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(kill_after)
        self._output, printed = os.pipe()
        os.set_blocking(self._output, False)
        with theirs:
            self._id = server.fork(theirs.fileno(), printed)
        os.close(printed)
        self._sources: list[Any] = [self._socket, self._output]
        self._printed, self._request = b"", 0
        self._exit_code: int | None = None

    def ask(self, method: str, *arguments: object) -> Reply:
        """Have a method of `child.Child` called, and raise what became of it unless all is well."""
        self.send(method, *arguments)
        return self.reply()

    def send(self, method: str, *arguments: object) -> None:
        self._request = secrets.randbits(62)  # So that no reply can be written ahead.
        self._signal(signal.SIGCONT)
        with suppress(OSError):  # `reply` will find out why.
            self._socket.sendall(pickle.dumps((self._request, method, arguments)))

    def has_replied(self, within: float = 0) -> bool:
        self._read_output()
        return bool(wait([self._socket], within))

    def reply(self, meanwhile: Callable[[], object] | None = None, patience: float = 0) -> Reply:
        """Wait for the reply, for `--kill-after` or else for the longer `patience`."""
        line = self._line(meanwhile, Watchdog(max(patience, self._kill_after)))
        self._signal(signal.SIGSTOP)
        try:
            reply = _decode(line)
        except (msgspec.DecodeError, UnicodeError):
            reply = None
        if reply is None or reply.request != self._request:
            raise SolutionFailed("it wrote to the channel on which its process answers")
        if reply.status != "ok":
            errors = {"skipped": Unsupported, "wrong": WrongResult, "failed": SolutionFailed}
            raise errors[reply.status](reply.reason)
        return reply

    def core_times(self) -> CoreTimes:
        """Return Linux's figures for the threads that it has now."""
        ran = waited = 0
        for file in Path(f"/proc/{self._id}/task").glob("*/schedstat"):
            with suppress(OSError):  # The thread has ended.
                own, delay, _ = map(int, file.read_text().split())
                ran, waited = ran + own, waited + delay
        return CoreTimes(ran, waited)

    def end(self) -> str:
        """Kill it and all that it started, remove its folder, and return the end of its output."""
        self._kill()
        self._read_output()
        self._socket.close()
        os.close(self._output)
        return os.fsdecode(self._printed).strip()

    def _line(self, meanwhile: Callable[[], object] | None, watchdog: Watchdog) -> bytes:
        line = b""
        while not line.endswith(b"\n") and len(line) < LONGEST_REPLY:
            ready = wait(self._sources, TICK)
            if self._socket in ready:
                line += self._received()
                if line.endswith(b"\n"):
                    break
            self._read_output()
            self._alive()
            if meanwhile:
                meanwhile()
            if watchdog.has_expired():
                limit = f"{watchdog.limit:g} s"
                raise SolutionFailed(f"killed after {limit} without progress", "timeout")
        return line

    def _received(self) -> bytes:
        with suppress(ConnectionError):
            if chunk := self._socket.recv(2**16):
                return chunk
        raise SolutionFailed(f"its process {cause_of_death(self._kill())}", "crash")

    def _kill(self) -> int:
        if self._exit_code is None:
            self._exit_code = self._server.end(self._id)
        return self._exit_code

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._id, number)

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            chunk = os.read(self._output, 2**20)
            self._printed = (self._printed + chunk)[-KEPT_OUTPUT_BYTES:]
            if not chunk:
                self._sources = [self._socket]
