"""A server that forks the solutions' processes, and sees that none of them outlives its worker.

It is itself forked from the worker when that has imported the tasks' libraries, but has neither
touched a GPU nor drawn a seed. So its children start at once, and inherit no secret.
"""

import ctypes
import faulthandler
import os
import shutil
import signal
import socket
import struct
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
"""These options of `prctl` have their numbers from Linux's `prctl.h`."""

FORK = 0
"""This request asks for a new process. Any other is the id of one that is to be ended."""

_NUMBER = struct.Struct("q")

Main = Callable[[socket.socket], object]


class ServerLost(Exception):
    """The server is gone. A worker that has begun to compute cannot fork another."""


class ForkServer:
    """The worker's handle on its server."""

    def __init__(self, main: Main, private: Iterable[int], patience: float) -> None:
        """Each child will run `main` on its channel. None gets the `private` descriptors."""
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(patience)
        self._root = root = Path(tempfile.mkdtemp(prefix="tensorbench-judge-"))
        if not os.fork():
            _only(lambda: _serve(theirs, main, root, [self._socket.detach(), *private]))
        theirs.close()

    def fork(self, channel: int, output: int) -> int:
        """Start a process that leads a group of its own, in an empty folder, and return its id."""
        return self._ask(FORK, [channel, output])

    def end(self, process: int) -> int:
        """Kill a process with all that it started, and return its exit code."""
        return self._ask(process, [])

    def _ask(self, request: int, descriptors: list[int]) -> int:
        try:
            socket.send_fds(self._socket, [_NUMBER.pack(request)], descriptors)
            return int(_NUMBER.unpack(self._socket.recv(_NUMBER.size))[0])
        except (OSError, struct.error):
            shutil.rmtree(self._root, ignore_errors=True)
            raise ServerLost("the server that forks the solutions' processes was killed") from None


def _serve(channel: socket.socket, main: Main, root: Path, private: Iterable[int]) -> None:
    """Answer requests until the worker is gone, however that comes about, and then clean up."""
    for descriptor in private:
        os.close(descriptor)
    os.setpgid(0, 0)  # It must survive the killing of the worker's group.
    signal.signal(signal.SIGCONT, signal.SIG_DFL)
    faulthandler.disable()  # Its report would push a solution's own last words out of sight.
    _prctl(PR_SET_CHILD_SUBREAPER, 1)  # A daemon that a solution leaves becomes a child of this.
    folders: dict[int, Path] = {}
    try:
        while True:
            request, descriptors, _, _ = socket.recv_fds(channel, _NUMBER.size, 2)
            if not request:
                return
            if (process := _NUMBER.unpack(request)[0]) == FORK:
                root.mkdir(0o700, exist_ok=True)  # A cleaner of old files may have removed it.
                folder = Path(tempfile.mkdtemp(dir=root))
                folders[answer := _fork(channel, main, folder, *descriptors)] = folder
            else:
                folder, answer = folders.pop(process), _kill(process)
                _kill_children(sparing=folders)
                shutil.rmtree(folder, ignore_errors=True)
            channel.sendall(_NUMBER.pack(answer))
    except ConnectionError:
        return
    finally:
        _kill_children(sparing=())
        shutil.rmtree(root, ignore_errors=True)


def _fork(requests: socket.socket, main: Main, folder: Path, channel: int, output: int) -> int:
    def start() -> None:
        requests.close()
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):  # If it fills the memory, Linux is to kill it and no other.
            Path("/proc/self/oom_score_adj").write_text("1000")
        os.chdir(folder)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        os.set_inheritable(channel, False)
        main(socket.socket(fileno=channel))

    if not (process := os.fork()):
        _only(start)
    os.setpgid(process, process)
    os.close(channel)
    os.close(output)
    return process


def _only(work: Callable[[], object]) -> NoReturn:
    """Do a forked process's work, and never return into the code that it was forked from."""
    try:
        work()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _kill(child: int) -> int:
    with suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    os.kill(child, signal.SIGKILL)  # It may have left its group.
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _kill_children(sparing: Collection[int]) -> None:
    """Kill children until none is left, since those of each become ours when it dies."""
    while strays := [one.pid for one in psutil.Process().children() if one.pid not in sparing]:
        for stray in strays:
            _kill(stray)


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
