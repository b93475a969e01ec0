"""Picks among PyTorch's ways to do one thing."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import tensorbench as tb

Run = Callable[[], object]
Form = TypeVar("Form", bound=tb.Kernel)


def fastest(forms: Mapping[str, Form]) -> Form:
    """The fastest that is right, which the row names. If none is, the first."""
    context = tb.context()
    name = min(forms, key=lambda name: context.trial(forms[name]) if len(forms) > 1 else 0)
    context.note("form", name)
    return forms[name]
