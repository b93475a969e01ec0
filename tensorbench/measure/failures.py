"""Turns what a kernel or a check raised into the status and reason of its row."""

import traceback
from pathlib import Path

from tensorbench.api import Unsupported, WrongResult, one_line
from tensorbench.results.outcomes import Unmeasured

LIBRARIES = (f"{Path(__file__).parents[1]}/", "/site-packages/", "/dist-packages/")
"""Errors are often raised under these paths, but seldom caused there."""


class NotSteady(RuntimeError):
    """A kernel's times disagree so much that none of them can be reported."""


def outcome_of(error: BaseException, stage: str = "") -> Unmeasured:
    """Return the outcome of a case that raised. A failure names the user's innermost line."""
    if isinstance(error, Unsupported):
        return Unmeasured("skipped", str(error) or "unsupported")
    if isinstance(error, WrongResult):
        return Unmeasured("wrong", str(error), error.worst)
    if isinstance(error, NotSteady):
        return Unmeasured("failed", str(error))
    if isinstance(error, SyntaxError):  # It names its own place, which is in no frame.
        return Unmeasured("failed", one_line(error))
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not any(part in frame.filename for part in LIBRARIES)]
    frame = (users or frames)[-1]
    during = f", while {stage}" if stage else ""
    place = f"{Path(frame.filename).name}:{frame.lineno}{during}"
    return Unmeasured("failed", f"{one_line(error)} (at {place})")
