"""Compiled code on disk, under a key that changes whenever the code could.

Numba's own key covers only the file that defines a function, not the files of what it calls.
"""

import functools
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba

from tensorbench_numba import target
from tensorbench_numba.simd.extend import OPTIONS

PACKAGE = Path(__file__).parent.parent
# Numba's switches that change the machine code without being part of its own key.
_CODE_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT")


def fingerprint(package: Path) -> str:
    """A hash of every source file in `package`, of the compilers' versions and of the target."""
    versions = (sys.version, numba.__version__, llvmlite.__version__)
    processor = (target.TRIPLE, numba.config.CPU_NAME, target.FEATURES, target.ISA.name)
    settings = [getattr(numba.config, name) for name in _CODE_SETTINGS]
    digest = hashlib.sha256(repr((versions, processor, settings)).encode())
    for source in sorted(package.rglob("*.py")):
        digest.update(f"\0{source.relative_to(package)}\0".encode())
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


# Taken at import, so that it describes the sources that this process runs.
FINGERPRINT = fingerprint(PACKAGE)


def cache_root() -> Path:
    if chosen := os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")


@functools.cache
def cache_folder() -> Path | None:
    """This version's folder, or None if it cannot be written."""
    try:
        folder = cache_root() / "tensorbench-numba" / FINGERPRINT
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # RuntimeError: the user has no home folder
        return None
    return folder


@contextmanager
def _numba_caching_in(folder: Path) -> Iterator[None]:
    """Numba has only a global setting for this, so other code gets it back afterwards."""
    config = numba.config
    saved = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
    try:
        yield
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = saved


def compile_native(function: Callable[..., Any], signature: Any) -> Any:
    """`function` as a C function (it has `address` and `ctypes`), from the cache if it is there."""
    folder = cache_folder()
    if folder is not None:
        # A full disk or a damaged file costs a compilation, not the case.
        with suppress(OSError, EOFError, pickle.UnpicklingError), _numba_caching_in(folder):
            return numba.cfunc(signature, cache=True, **OPTIONS)(function)
    return numba.cfunc(signature, **OPTIONS)(function)
