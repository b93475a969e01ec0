"""Reads what Linux tells of itself in /sys and /proc."""

import os
from pathlib import Path


def read(path: Path) -> str:
    """Return the file's text, or an empty string where the system has no such file."""
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""
