"""Another Python's tensorbench, of any release, driven through its command line alone."""

import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tensorbench.cli.syntax import Use, spell
from tensorbench.errors import UsageError
from tensorbench.plan.axes import SIZE
from tensorbench.results.reading import read
from tensorbench.results.record import Results

NO_MATCH = "tensorbench: no case matches"


class Environment:
    def __init__(self, python: str, patterns: Sequence[str], uses: Sequence[Use]) -> None:
        self._python = python
        self._patterns = patterns
        self._uses = uses

    def case_names(self) -> list[str]:
        done = self._run([*spell(self._patterns, self._uses), "--list-cases"])
        if done.returncode and NO_MATCH not in done.stderr:
            raise self._fault(done)
        for line in done.stderr.splitlines():
            if line.startswith("warning: "):
                print(f"warning: {self._python}:{line.removeprefix('warning:')}", file=sys.stderr)
        return done.stdout.splitlines()

    def measure(self, names: Sequence[str]) -> Results:
        """One round of these cases, and perhaps of their repeats."""
        # A run refuses an axis that none of its cases has.
        uses = [u for u in self._uses if u.option.name != "axis" or _shown(u.value.name, names)]
        wanted = "|".join(re.escape(unnumbered(name)) for name in names)
        with TemporaryDirectory() as folder:
            output = Path(folder, "round.json")
            only = ["--rounds=1", f"--benchmark_filter=^(?:{wanted})$", f"--output={output}"]
            done = self._run([*spell(self._patterns, uses), *only, "--quiet"])
            results = read(output) if output.exists() else None
        if results is None or any(record.unfinished for record in results.cases):
            raise self._fault(done)
        return results

    def _run(self, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
        # -P, so that a checkout in the current folder stands in for neither side.
        command = [self._python, "-P", "-m", "tensorbench", *arguments]
        try:
            return subprocess.run(
                command, capture_output=True, text=True, errors="surrogateescape", process_group=0
            )
        except OSError as error:
            raise UsageError(
                f"cannot run the Python {self._python}: {error.strerror}; "
                "expected an interpreter, such as .venv/bin/python"
            ) from None

    def _fault(self, done: subprocess.CompletedProcess[str]) -> UsageError:
        lines = done.stderr.splitlines() or [f"it exited with status {done.returncode}"]
        cause = next((line for line in lines if line.startswith("tensorbench: ")), lines[-1])
        for prefix in ("tensorbench: ", f"{self._python}: "):
            cause = cause.removeprefix(prefix)
        return UsageError(f"{self._python}: {cause}")


def unnumbered(name: str) -> str:
    """Without the `#2` that a repeated name gets only after cases are selected."""
    return re.sub(r"^([^/]*)#\d+(?=/|$)", r"\1", name)


def _shown(axis: str, names: Sequence[str]) -> bool:
    """Whether any of the cases has this axis at another value than its default."""
    part = re.compile(r"/\d+(/|$)" if axis == SIZE else f"/{axis}:")
    return any(map(part.search, names))
