"""Writes the results file, a pyperf suite with one more key. Its format is a promise to users."""

import fcntl
import json
import math
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from hashlib import sha256
from pathlib import Path
from typing import Any, BinaryIO

from tensorbench.api import NANO, UsageError, __version__
from tensorbench.api.options import FileName
from tensorbench.api.parsers import is_stream
from tensorbench.results.machines import distinct_names
from tensorbench.results.record import Record, Results

FORMAT = 1
"""This rises only if an earlier release would misread a file. Upgrades go by the `version`."""

PYPERF_FORMAT = "1.0"

MAX_TIME_SAVING = 0.02
"""Rewriting the file may take this share of a run. A file of 140 cases is then saved about three
times a second."""


def dumps(results: Results) -> str:
    """Return the text of a results file."""
    named = zip(distinct_names(results), results.cases, strict=True)
    document = {
        "version": PYPERF_FORMAT,
        "benchmarks": [_pyperf_benchmark(name, r, results) for name, r in named if r.rounds],
        "tensorbench": {
            "format": FORMAT,
            "version": __version__,
            "machines": results.machines,
            "settings": results.settings,
            "cases": [_case(record) for record in results.cases],
            "metrics": [vars(metric) for metric in results.metrics],
        },
    }
    # A plugin's option can hold anything.
    return json.dumps(document, default=str) + "\n"


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace a file, so that whenever the run ends it is either the old one or the new."""
    encoded = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with _writing(path):
        if is_stream(path):
            path.write_bytes(encoded)
            return
        target = _writable(path)
        draft = target.with_name(f".tensorbench-{uuid.uuid4().hex}.tmp")
        try:
            with draft.open("xb") as file:
                # There may be no old file, and not every user or file system can keep these.
                with suppress(OSError):
                    shutil.copymode(target, draft)
                    os.chown(draft, -1, target.stat().st_gid)
                file.write(encoded)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def reserved(path: FileName) -> Iterator[None]:
    """Fail now as `write_atomically` would later, or if another run has reserved the file."""
    with _writing(path):
        target = _writable(path)
        # Not on the file itself, which each save replaces.
        lock = target.with_name(f".tensorbench-{sha256(os.fsencode(target.name)).hexdigest()}.lock")
        held = _locked(lock)
    if held is None:
        raise UsageError(f"cannot write {path}: another run is writing it")
    with held:
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def _locked(path: Path) -> BinaryIO | None:
    """Lock a file until it is closed or the process ends. Return None if another has the lock."""
    while True:
        file = path.open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        except OSError:  # Some clusters' file systems have no locks.
            return file
        with suppress(FileNotFoundError):  # Its last holder may have just removed it.
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()


def _writable(path: FileName) -> Path:
    """Return the file behind any links, having made its folder and seen that it can be written."""
    target = Path(os.path.realpath(path))
    try:
        target.stat()
    except FileNotFoundError:
        target.parent.mkdir(parents=True, exist_ok=True)
        return target
    if not target.is_file():
        raise UsageError(f"cannot write {path}: it is not a regular file")
    if not os.access(target, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    return target


@contextmanager
def _writing(path: FileName) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


@dataclass
class Autosave:
    """Rewrites the file as a run goes on, as often as its own cost allows."""

    _path: Path
    _so_far: Callable[[], Results]
    _clock: Callable[[], float] = time.monotonic
    _next_due = -math.inf

    @property
    def due(self) -> bool:
        return self._clock() >= self._next_due

    def save(self) -> None:
        started = self._clock()
        write_atomically(self._path, dumps(self._so_far()))
        self._next_due = started + (self._clock() - started) / MAX_TIME_SAVING


def _case(record: Record) -> dict[str, Any]:
    return {
        **record.figures,
        **{name: value for name, value in vars(record).items() if name != "worst"},
        "key": {field.name: getattr(record.key, field.name) for field in fields(record.key)},
        "rounds_done": len(record.rounds),
        "ns_per_op": record.ns_per_op,
        "iterations": record.iterations,
        "noise": record.noise,
        "checked": record.checked,
        "rounds": [vars(one) for one in record.rounds],
    }


def _pyperf_benchmark(name: str, record: Record, results: Results) -> dict[str, Any]:
    """Give pyperf each round's median, because processes are independent and samples are not."""
    machine = results.machines[record.machine]
    # pyperf calls any difference significant if two benchmarks have unequal numbers of values.
    asked = record.rounds_planned - record.rounds_added if record.rounds_added else None
    return {
        "metadata": {**machine.get("pyperf", {}), "name": name, "unit": "second"},
        "runs": [
            {"metadata": {"loops": one.loops}, "values": [one.median_ns * NANO]}
            for one in record.rounds[:asked]
        ],
    }
