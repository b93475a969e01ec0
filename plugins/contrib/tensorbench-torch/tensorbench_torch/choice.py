"""This module picks among PyTorch's ways to do one thing."""

from collections.abc import Callable, Mapping

import tensorbench as tb

Run = Callable[[], object]


def fastest(forms: Mapping[str, tb.Kernel]) -> tb.Kernel:
    """Return the fastest form that is right, or else the first, and name it in the row."""
    context = tb.context()
    name = context.fastest(forms, skip_wrong=True)
    context.note("form", name)
    return forms[name]
