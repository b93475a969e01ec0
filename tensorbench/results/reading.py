"""Opens a results file of any release, or says in one line why it cannot."""

import gc
import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from tensorbench.api import MIB, UsageError, one_line
from tensorbench.api.options import FileName
from tensorbench.results import schema
from tensorbench.results.file import FORMAT
from tensorbench.results.key import Shard
from tensorbench.results.outcomes import LARGEST
from tensorbench.results.record import Results
from tensorbench.results.upgrade import upgraded

MAX_BYTES = 512 * MIB
"""A path may be a device that has no end. This allows 5 kB for each case of the largest plan."""


@contextmanager
def _without_collections() -> Iterator[None]:
    """Pause the garbage collector. A file holds no cycles, and searching it doubles the time."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


@_without_collections()
def read(path: Path) -> Results:
    """Open a results file. Raises UsageError, with its name and the cause, if that fails."""
    try:
        return _results(_our_part(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except MemoryError:
        raise UsageError(f"cannot read {path}: it does not fit in memory") from None
    except ValueError as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def loads(text: str) -> Results:
    """Return the results that `dumps` made this text of."""
    return _results(json.loads(text)["tensorbench"])


@_without_collections()
def holds_results(path: FileName) -> bool:
    """Return whether it is a results file, even one that this release cannot read."""
    try:
        return os.path.isfile(path) and "format" in _our_part(Path(path))
    except (OSError, ValueError):
        return False


def _our_part(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES // MIB} MiB")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is truncated, or not a tensorbench results file ({error})") from None
    match document:
        case {"tensorbench": dict(ours)}:
            return ours
    raise ValueError("it is not a tensorbench results file, which a run writes with -o")


def _results(ours: dict[str, Any]) -> Results:
    if isinstance(number := ours.get("format"), int) and number > FORMAT:
        raise ValueError(
            f"it has the newer format {number}, and this tensorbench reads up to {FORMAT}; upgrade"
        )
    try:
        # The conversion is not strict, because a plugin's NumPy number is written as a string.
        checked = _overlaid(ours, msgspec.convert(ours, schema.Content, strict=False))
        results = msgspec.convert(upgraded(checked), Results, strict=False)
        _require_consistency(results)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"it is damaged: {error}") from None
    except (LookupError, TypeError, AttributeError) as error:  # An upgrade reads unchecked cases.
        raise ValueError(f"it is damaged: in its cases, {one_line(error)}") from None
    return results


def _overlaid(whole: Any, checked: Any) -> Any:
    """Return all that the file has, with each value that was checked in its proper type."""
    if isinstance(checked, dict):
        return whole | {key: _overlaid(whole[key], value) for key, value in checked.items()}
    return list(map(_overlaid, whole, checked)) if isinstance(checked, list | tuple) else checked


def _require_consistency(results: Results) -> None:
    """Raise ValueError if fields contradict each other, which their types cannot show."""
    for source in (results.settings, *results.settings.get("merged", ())):
        if source.get("shard"):
            Shard.parse(source["shard"])
    copies = Counter((case.name, case.machine) for case in results.cases)
    for case in results.cases:
        msgspec.convert(case.settings, schema.CaseSettings)
        least, most = sorted((case.bytes, case.flops))
        if case.machine >= len(results.machines):
            raise ValueError(f"{case.name!r} names machine {case.machine}, which is not there")
        if bool(case.rounds) != (case.status == "ok"):
            raise ValueError(f"{case.name!r} is {case.status} with rounds_done {len(case.rounds)}")
        # A case without a time may have been skipped because its size is absurd.
        if least < 0 or (case.rounds and most > LARGEST):
            raise ValueError(f"{case.name!r} has bytes or flops outside 0 to {LARGEST:g}")
        if copies[case.name, case.machine] > 1:
            raise ValueError(f"{case.name!r} is there twice")
