"""Drives another Python's tensorbench, of any release, through its command line alone."""

import json
import logging
import re
import subprocess
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from tensorbench.api import UsageError
from tensorbench.plan.request import Use, spell
from tensorbench.results.key import Key, key_from_name
from tensorbench.results.reading import read
from tensorbench.results.record import Results
from tensorbench.workers.process import ProcessGroup

NO_MATCH = "tensorbench: no case matches"
"""The first release says this, and fails, where a later one lists no cases."""

log = logging.getLogger(__name__)


class Environment(NamedTuple):
    """One side of `compare --run`: an interpreter, and the selection to run in it."""

    python: str
    patterns: Sequence[str]
    uses: Sequence[Use]

    def cases(self) -> list[Key]:
        """List the cases that the selection finds there."""
        selection = spell(self.patterns, self.uses)
        done = self._run([*selection, "--list-json"])
        if done.returncode == 0:
            keys = msgspec.convert(json.loads(done.stdout), list[Key])
        else:  # The first release has only names.
            done = self._run([*selection, "--list-cases"])
            if done.returncode and NO_MATCH not in done.stderr:
                raise self._fault(done)
            keys = list(map(key_from_name, done.stdout.splitlines()))
        for line in done.stderr.splitlines():
            if line.startswith("warning: "):
                log.warning(f"{self.python}:{line.removeprefix('warning:')}")
        return keys

    def measure(self, keys: Sequence[Key]) -> Results:
        """Measure one round of these cases. Others that repeat their names may be measured too."""
        # A run refuses an axis that none of its cases has.
        shown = {axis for key in keys for axis, _ in (*key.point, *key.variant)}
        uses = [u for u in self.uses if u.option.name != "axis" or u.value.name in shown]
        # A repeat gets its number only after cases are selected.
        wanted = "|".join(re.escape(replace(key, repeat=1).name) for key in keys)
        with TemporaryDirectory() as folder:
            output = Path(folder, "round.json")
            only = ["--rounds=1", f"--benchmark_filter=^(?:{wanted})$", f"--output={output}"]
            done = self._run([*spell(self.patterns, uses), *only, "--quiet"])
            results = read(output) if output.exists() else None
        if results is None or any(record.unfinished for record in results.cases):
            raise self._fault(done)
        return results

    def _run(self, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
        # -P, so that a checkout in the current folder stands in for neither side.
        command = [self.python, "-P", "-m", "tensorbench", *arguments]
        try:
            with closing(ProcessGroup()) as group:
                return subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="surrogateescape",
                    process_group=group.id,
                )
        except OSError as error:
            raise UsageError(
                f"cannot run the Python {self.python}: {error.strerror}; "
                "expected an interpreter, such as .venv/bin/python"
            ) from None

    def _fault(self, done: subprocess.CompletedProcess[str]) -> UsageError:
        lines = done.stderr.splitlines() or [f"it exited with status {done.returncode}"]
        cause = next((line for line in lines if line.startswith("tensorbench: ")), lines[-1])
        for prefix in ("tensorbench: ", f"{self.python}: "):
            cause = cause.removeprefix(prefix)
        return UsageError(f"{self.python}: {cause}")
