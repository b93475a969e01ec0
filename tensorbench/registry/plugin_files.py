"""Imports the plugins that `-p` names."""

import importlib
import importlib.util
import sys
from copy import copy
from inspect import ismodule
from pathlib import Path
from types import ModuleType


def source_files(name: str) -> list[Path]:
    """Those of a loaded plugin: itself, the modules beside it, and what it has imported."""
    path = Path(name).resolve()
    loaded = [vars(one).get("__file__") for one in list(sys.modules.values()) if ismodule(one)]
    return [path, *path.parent.glob("*.py"), *map(Path, filter(None, loaded))]


def import_named(name: str, stale: set[str]) -> ModuleType:
    """A file whose module is `stale` runs again, because the workers will read it as it is now."""
    is_file = name.endswith(".py") or "/" in name
    path = Path(name).resolve(strict=is_file)
    if not is_file:
        return importlib.import_module(name)
    found = None if "." in path.stem else importlib.util.find_spec(path.stem)
    if found and found.origin and Path(found.origin).resolve() in (path, path / "__init__.py"):
        module = path.stem
    else:  # For a file called, say, random.py.
        module = "tensorbench_plugin" + "".join(c if c.isalnum() else "_" for c in str(path))
        found = importlib.util.spec_from_file_location(module, path)
    if found is None or found.loader is None:
        raise ImportError("it is not a Python file")
    if module in stale or module not in sys.modules:
        sys.modules[module] = importlib.util.module_from_spec(copy(found))
        found.loader.exec_module(sys.modules[module])
    return sys.modules[module]
