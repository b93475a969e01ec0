"""Identifies the code that a run measured, by the working directory's commit and a label."""

import logging
import os
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

GIT_SECONDS = 5
"""A slow file system may hold up a run for this long. The commit is not worth more."""

SHORT_COMMIT = 7
"""This is the length to which git abbreviates a commit by default."""

log = logging.getLogger(__name__)


class Revision(NamedTuple):
    """A commit, whether the files differed from it, and the user's label."""

    commit: str | None = None
    dirty: bool | None = None
    label: str | None = None

    @classmethod
    def of(cls, machine: Mapping[str, Any]) -> "Revision":
        commit, dirty, label = map(machine.get("revision", {}).get, cls._fields)
        return cls(commit, dirty, _text(label))

    def __str__(self) -> str:
        """Return the label and the short commit, or an empty string if neither is known."""
        commit = (self.commit or "")[:SHORT_COMMIT] + ("-dirty" if self.dirty else "")
        return f"{self.label} ({commit})" if self.label and commit else self.label or commit


def current(label: str | None = None) -> dict[str, Any]:
    """Return a machine's `revision`. Without a repository or git, it has only the label."""
    found: dict[str, Any] = Revision(label=_text(label))._asdict()
    try:
        foreign = _foreign_repository()
        history = partial(_git, *([f"--git-dir={foreign}"] if foreign else []), "rev-list")
        seconds, found["commit"] = history("--timestamp", "--max-count=1", "HEAD", "--")
        # A rebase makes many commits in one second. Their number so far tells which came first.
        (within,) = history("--count", f"--max-age={seconds}", "HEAD", "--")
        found["order"] = [int(seconds), int(within)]
        if foreign:  # Unlike `rev-list`, `status` runs programs that the repository names.
            _warn_of_distrust(foreign.parent)
        else:
            # Untracked files do not count, or one run's results would make the next one dirty.
            found["dirty"] = bool(_git("status", "--porcelain", "--untracked-files=no"))
    except (OSError, subprocess.SubprocessError):
        pass
    return found


def _text(label: object) -> str | None:
    return None if label is None else str(label) or None


def _foreign_repository() -> Path | None:
    """Return the repository here if git refuses it as another user's, as in many containers."""
    try:
        _git("rev-parse", "--git-dir")
    except subprocess.CalledProcessError as error:
        if b"safe.directory" in error.stderr:
            candidates = (folder / ".git" for folder in (Path.cwd(), *Path.cwd().parents))
            return next(filter(Path.exists, candidates), None)
        raise
    return None


@cache
def _warn_of_distrust(folder: Path) -> None:
    log.warning(
        f"{folder} is another user's, so the results have its commit but not whether files were "
        f"changed; if you trust it: git config --global --add safe.directory {folder}"
    )


def _git(*arguments: str) -> list[str]:
    done = subprocess.run(
        ["git", "--no-optional-locks", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env={**os.environ, "GIT_ALLOW_PROTOCOL": ""},  # A partial clone must not fetch.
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
