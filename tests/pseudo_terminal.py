"""The command in a real pseudo-terminal, and what an emulator then shows of it."""

import os
import pty
import re
import select
import signal
import subprocess
import termios
from contextlib import contextmanager, suppress

import pyte

from support import COMMAND

HEIGHT, PATIENCE = 24, 120
_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    def __init__(self, width):
        self.window, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (HEIGHT, width))
        self.screen = pyte.Screen(width, HEIGHT)
        self.received = b""
        self._stream = pyte.ByteStream(self.screen)

    def take_over(self):
        """Run in the command's process. It would inherit a background job's deafness to Ctrl-C."""
        os.login_tty(self.device)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def receive(self):
        """Returns False once the command has ended."""
        assert select.select([self.window], [], [], PATIENCE)[0], self.visible()
        with suppress(OSError):
            if data := os.read(self.window, 2**16):
                self.received += data
                self._stream.feed(data)
                return True
        return False

    def visible(self):
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def wait_for(self, pattern):
        while not re.search(pattern, self.visible()):
            assert self.receive(), self.visible()
        return self.visible()

    def finish(self):
        while self.receive():
            pass
        return self.process.wait(PATIENCE)

    def lines(self):
        """Every line that was ever sent, even if it was erased."""
        return re.split(r"\r\n|\r", _CODES.sub("", self.received.decode()))


@contextmanager
def terminal(width, *arguments, cwd=None, **variables):
    shown = Terminal(width)
    unset = ("COLUMNS", "LINES", "NO_COLOR")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    shown.process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env={**env, "TERM": "xterm", "PYTHONIOENCODING": "utf-8", **variables},
        preexec_fn=shown.take_over,
    )
    os.close(shown.device)
    try:
        yield shown
    finally:
        shown.process.kill()
        shown.process.wait()
        os.close(shown.window)
