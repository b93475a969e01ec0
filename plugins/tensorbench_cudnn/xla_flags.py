"""This module reads XLA_FLAGS as XLA does, whose quoting is not a shell's."""

import re
from collections.abc import Mapping, Sequence

from tensorbench_shapes import error_context, read_text

_FLAG = re.compile(
    r"""\s*+(-[\w-]*+)(?:='([^']*+)'?|="((?:[^"\\]++|\\.)*+)"?|=?(\S*+))""", re.DOTALL | re.ASCII
)


def xla_flag(names: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """Return the last value of a flag with any of these names, or None if there is none."""
    text = environment.get("XLA_FLAGS", "")
    if text.strip() and not text.lstrip().startswith("-"):
        with error_context(f"XLA_FLAGS starts with no flag, so it names a file: {text}"):
            text = read_text(text)
    value, end = None, 0
    while flag := _FLAG.match(text, end):
        name, literal, escaped, bare = flag.groups("")
        if name in names:
            value = literal or bare or re.sub(r"\\(.)", r"\1", escaped, flags=re.DOTALL)
        end = flag.end()
    unread = re.sub("#.*", "", text[end:])
    if missed := next((name for name in names if name in unread), None):
        word = text[end:].split(maxsplit=1)[0]
        raise ValueError(f"XLA_FLAGS: XLA stops at {word!r:.40}, which is no flag, before {missed}")
    return value
