"""Picks among PyTorch's ways to do one thing."""

from collections.abc import Callable, Mapping

import tensorbench as tb

Run = Callable[[], object]


def fastest(forms: Mapping[str, tb.Kernel]) -> tb.Kernel:
    """The fastest that is right, which the row names. If none is, the first."""
    context = tb.context()
    name = context.fastest(forms, skip_wrong=True)
    context.note("form", name)
    return forms[name]
