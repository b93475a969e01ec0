"""Finds the modules that a declaration comes from."""

from importlib.machinery import ModuleSpec
from traceback import walk_stack


def modules_being_imported() -> list[ModuleSpec]:
    """Return the specs of the modules whose top level is running, the innermost first.

    Only the stack can tell. A plugin may declare through a helper in another module, and the
    user's script may import it long before tensorbench loads it.
    """
    frames = (frame for frame, _ in walk_stack(None) if frame.f_code.co_name == "<module>")
    return [spec for frame in frames if (spec := frame.f_globals.get("__spec__"))]
