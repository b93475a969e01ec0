"""Reads what Linux tells of itself in /sys and /proc."""

from pathlib import Path


def read(path: Path) -> str:
    """Empty where the system has no such file."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
