"""Identifies the code that a run measured, by the working directory's commit and a label."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

GIT_SECONDS = 5
"""A slow file system may hold up a run for this long. The commit is not worth more."""

SHORT_COMMIT = 7
"""This is the length to which git abbreviates a commit by default."""


class Revision(NamedTuple):
    """A commit, whether the files differed from it, and the user's label."""

    commit: str | None = None
    dirty: bool | None = None
    label: str | None = None

    @classmethod
    def of(cls, machine: Mapping[str, Any]) -> "Revision":
        return cls(*map(machine.get("revision", {}).get, cls._fields))

    def __str__(self) -> str:
        """Return the label and the short commit, or an empty string if neither is known."""
        commit = (self.commit or "")[:SHORT_COMMIT] + ("-dirty" if self.dirty else "")
        return f"{self.label} ({commit})" if self.label and commit else self.label or commit


def current(label: str | None = None) -> dict[str, Any]:
    """Return a machine's `revision`. Without a repository or git, it has only the label."""
    found: dict[str, Any] = Revision(label=label or None)._asdict()
    try:
        seconds, found["commit"] = _git("rev-list", "--timestamp", "--max-count=1", "HEAD", "--")
        # A rebase makes many commits in one second. Their number so far tells which came first.
        (within,) = _git("rev-list", "--count", f"--max-age={seconds}", "HEAD", "--")
        found["order"] = [int(seconds), int(within)]
        # Untracked files do not count, or the results of one run would make the next one dirty.
        found["dirty"] = bool(_git("status", "--porcelain", "--untracked-files=no"))
    except (OSError, subprocess.SubprocessError):
        pass
    return found


def _git(*arguments: str) -> list[str]:
    done = subprocess.run(
        ["git", "--no-optional-locks", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=GIT_SECONDS,
        check=True,
    )
    return os.fsdecode(done.stdout).split()


def in_order(steps: Sequence[int], machines: Sequence[Mapping[str, Any]]) -> list[int]:
    """Sort these indices of `machines` by commit, if each has one, and then by when they ran."""
    own = {step: machines[step].get("revision", {}) for step in steps}
    by_run = sorted(steps, key=lambda step: own[step].get("started", ""))
    if not all("order" in revision for revision in own.values()):
        return by_run
    return sorted(by_run, key=lambda step: (own[step]["order"], bool(own[step].get("dirty"))))
