"""Imports the plugins that `-p` names."""

import importlib
import importlib.util
import sys
from collections.abc import Container
from copy import copy
from pathlib import Path
from types import ModuleType

from tensorbench.registry.folders import add_alias, all_modules, importing_from


def source_files(name: str) -> list[Path]:
    """Return a loaded plugin's file, the files beside it, and those of all imported modules."""
    path = Path(name).resolve()
    loaded = [vars(one).get("__file__") for one in all_modules()]
    return [path, *path.parent.glob("*.py"), *map(Path, filter(None, loaded))]


def import_named(name: str, stale: Container[str]) -> ModuleType:
    """Import a file or a module.

    A file whose module is `stale` runs again, because the workers will read it as it is now.
    """
    is_file = name.endswith(".py") or "/" in name
    path = Path(name).resolve(strict=is_file)
    if not is_file:
        with importing_from(path.parent):
            return importlib.import_module(name)
    unique = "tensorbench_plugin" + "".join(c if c.isalnum() else "_" for c in str(path))
    spec = None if "." in path.stem else importlib.util.find_spec(path.stem)
    if not (spec and spec.origin and Path(spec.origin).resolve() in (path, path / "__init__.py")):
        # Another module has the file's name, as for random.py or a second mine.py.
        spec = importlib.util.spec_from_file_location(unique, path)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    if spec.name in stale or spec.name not in sys.modules:
        # A pickle or Numba's cache may know it by the unique name from another process.
        module = importlib.util.module_from_spec(copy(spec))
        sys.modules[spec.name] = sys.modules[unique] = module
        add_alias(path.stem, module)
        with importing_from(path.parent):
            spec.loader.exec_module(module)
    return sys.modules[spec.name]
