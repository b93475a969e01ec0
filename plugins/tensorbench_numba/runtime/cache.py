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
from numba.core import serialize
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys

from tensorbench_numba import target
from tensorbench_numba.simd.extend import OPTIONS

PACKAGE = Path(__file__).parent.parent
# Numba's switches that change the machine code without being part of its own key.
_CODE_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT")


def fingerprint(package: Path) -> str:
    """Hash every source file in `package`, the compilers' versions and the target."""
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
    """Return the folder under which the user keeps caches."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")


@functools.cache
def cache_folder() -> Path | None:
    """Return the cache folder for this version of the code, or None if it cannot be written."""
    try:
        folder = cache_root() / "tensorbench-numba" / FINGERPRINT
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):  # RuntimeError: the user has no home folder
        return None
    return folder


@contextmanager
def _numba_caching_in(folder: Path) -> Iterator[None]:
    """Point Numba's cache at `folder`, and then restore it, since the setting is global."""
    config = numba.config
    saved = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
    try:
        yield
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = saved


class _CheckedFiles:
    """Takes the place of Numba's index and data files, which it loads and runs unchecked.

    An entry is one file that starts with its hash. Damage, or a full disk, costs a compilation.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        self._folder, self._name = folder, f"{function.__module__}.{function.__qualname__}"

    def load(self, key: object) -> Any:
        with suppress(OSError):
            digest, _, data = self._path(key).read_bytes().partition(b"\n")
            if digest == _hash(data).encode():
                return pickle.loads(data)
        return None

    def save(self, key: object, compiled: object) -> None:
        """Write an entry. It need not be atomic, since a reader takes half a file as damaged."""
        data = serialize.dumps(compiled)
        with suppress(OSError):
            self._path(key).write_bytes(_hash(data).encode() + b"\n" + data)

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._name}-{_hash(repr(key).encode())[:16]}"


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _load(cache: Any, signature: Any, context: Any) -> Any:
    """Load cached code without the compiler.

    Numba's own loader would first import all that it can compile, and SciPy, which takes half a
    second in each worker.
    """
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


def compile_native(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a C function, or load it from the cache. It has `address` and `ctypes`."""
    native = CFunc(function, (signature.args, signature.return_type), {}, OPTIONS)
    if folder := cache_folder():
        with _numba_caching_in(folder):
            native.enable_caching()
        native._cache._cache_file = _CheckedFiles(folder, function)
        native._cache.load_overload = functools.partial(_load, native._cache)
    native.compile()
    return native
