"""Compares the options with which two results files were made."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tensorbench.api import ASKING, LONG_RUNS, OUTPUT, SELECTING, Option
from tensorbench.results.record import Record, Results

Settings = Mapping[str, Any]

INCIDENTAL = ("kill_after", "budget", "kernels")
"""These options of measuring may differ between the parts of one run."""


def that_shape_times(declared: Iterable[Option]) -> list[Option]:
    """Return the options that say how cases are measured, not which ones or what is shown."""
    others = SELECTING, LONG_RUNS, OUTPUT, ASKING
    return [one for one in declared if one.group not in others and one.name not in INCIDENTAL]


def differences_of_cases(
    old: Results, new: Results, pairs: Iterable[tuple[Record, Record]], options: Sequence[Option]
) -> list[str]:
    """List the options whose values differed for any of these pairs of an old and a new case."""
    distinct = {repr((a.settings, b.settings)): (a.settings, b.settings) for a, b in pairs}
    found = (
        text
        for own_old, own_new in distinct.values()
        for text in differences({**old.settings, **own_old}, {**new.settings, **own_new}, options)
    )
    return list(dict.fromkeys(found))


def differences(old: Settings, new: Settings, options: Sequence[Option]) -> Iterator[str]:
    """Word each option whose value differs, leaving out the defaults that `--quick` changed."""
    one_is_quick = bool(old.get("quick")) != bool(new.get("quick"))
    given = {*old.get("given", ()), *new.get("given", ())}
    for option in options:
        if one_is_quick and option.quick is not None and option.name not in given:
            continue
        # A switch was off in a file from before it existed.
        if not option.parse or (option.name in old and option.name in new):
            before, after = _text(old, option), _text(new, option)
            if before != after:
                yield f"{option.flag} {before} against {after}"


def _text(settings: Settings, option: Option) -> str:
    """Spell a value as the file does. A limit that is given acts unlike the same by default."""
    if (value := settings.get(option.name, False)) is None:
        return "unset"
    text = json.dumps(value, default=str)
    left_alone = option.scoped and option.name not in settings.get("given", ())
    return f"{text} by default" if left_alone and option.parse else text
