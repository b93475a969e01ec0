"""Keeps a command's outputs off its inputs, off files of other kinds, and off other runs'."""

import logging
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from tensorbench.api import Option, UsageError
from tensorbench.api.options import FileName, Files
from tensorbench.api.parsers import STREAMS, is_stream
from tensorbench.results.file import reserved, write_atomically
from tensorbench.results.reading import holds_results, read
from tensorbench.results.record import Results

log = logging.getLogger(__name__)

SIGNATURE_BYTES = 65536
"""An option's signature is matched against this much of a file."""


@contextmanager
def claimed(
    declared: Iterable[Option],
    options: Mapping[str, Any],
    inputs: Iterable[FileName] = (),
    results_option: str | None = "output",
) -> Iterator[None]:
    """Refuse what would lose anything, and have the outputs to ourselves meanwhile.

    Options declare their files, and `inputs` are read besides. Only the files of `results_option`
    may replace results, and they replace nothing else. Other files replace those of their own kind.
    """
    declared = [option for option in declared if option.name in options]
    read = [*inputs, *(name for o in declared for name in _files(o, o.reads, options))]
    sources = {_identity(name): name for name in read if os.path.isfile(name)}
    places: set[Hashable] = set()
    files = []
    for option in declared:
        for name in _files(option, option.writes, options):
            place = name if name in STREAMS else _identity(name)
            if place in places and name != os.devnull:
                raise UsageError(f"two outputs would go to {str(name)!r}")
            places.add(place)
            if name in STREAMS or is_stream(name):
                continue
            if place in sources:
                raise UsageError(f"{option.flag} would replace {sources[place]}, which is an input")
            files.append((option, name))
    for option, name in files:
        if option.name == results_option:
            refuse_other_file(option.flag, name)
        elif not _may_replace(option, name):
            what = "is a results file" if holds_results(name) else "it did not write"
            advice = "name another file, or delete it first"
            raise UsageError(f"{option.flag} would replace {name}, which {what}; {advice}")
    with ExitStack() as stack:
        for _, name in files:
            stack.enter_context(reserved(name))
        yield


def refuse_other_file(writer: str, name: FileName) -> None:
    """Refuse to put results in the place of a file that holds something else."""
    if os.path.isfile(name) and os.path.getsize(name) and not holds_results(name):
        kind = "is not a results file, or is a truncated one"
        raise UsageError(f"{writer} would replace {name}, which {kind}")


def _may_replace(option: Option, name: FileName) -> bool:
    """Return whether a file is missing or blank, or begins as the option's own output does.

    Without a signature, only results are known not to be its own.
    """
    if not (option.signature and os.path.isfile(name)):
        return not holds_results(name)
    try:
        with open(name, "rb") as file:
            start = file.read(SIGNATURE_BYTES)
    except OSError as error:
        raise UsageError(f"cannot see what {name} holds: {error.strerror}") from None
    return not start.strip() or bool(re.match(option.signature.encode(), start))


def keep_earlier_times(path: Path, results: Results) -> None:
    """Copy a results file that has times, if results that have none are about to replace it.

    It is replaced all the same, or a later `compare` would take it for this run's.
    """
    if _has_times(results) or not holds_results(path):
        return
    with suppress(UsageError):  # A file that we cannot read may have times too.
        if not _has_times(read(path)):
            return
    copy = keep_a_copy(path, "before-run")
    log.warning(f"nothing was timed, so the earlier times of {path} are kept in {copy}")


def _has_times(results: Results) -> bool:
    return any(case.rounds for case in results.cases)


def keep_a_copy(path: Path, mark: str) -> Path:
    """Copy a file to a free name beside it that has this mark, and return that name."""
    marks = (f"{mark}-{number}" if number > 1 else mark for number in count(1))
    names = (path.with_name(f"{path.stem}.{one}{path.suffix}") for one in marks)
    copy = next(name for name in names if not os.path.lexists(name))
    write_atomically(copy, path.read_bytes())
    return copy


def _files(option: Option, files: Files, options: Mapping[str, Any]) -> list[FileName]:
    values = options[option.name] if option.repeats else [options[option.name]]
    if callable(files):
        return [name for value in values for name in files(value)]
    return [value for value in values if files and value]


def _identity(name: FileName) -> Hashable:
    """Return what every path to a file has in common, whether or not the file exists yet."""
    path = os.path.realpath(name)
    try:
        status = os.stat(path)
    except OSError:
        return path
    return status.st_dev, status.st_ino
