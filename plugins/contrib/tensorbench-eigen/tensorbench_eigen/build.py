"""This module compiles a source file into a library, once, in the user's cache folder."""

import fcntl
import hashlib
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import tensorbench as tb
from tensorbench_eigen import compilers, headers

SOURCES = Path(__file__).with_name("cpp")
SCALARS = {"float32": "float", "float64": "double", "float16": "Eigen::half"}
DEVICES = {"default": (), "pool": ("-DEIGEN_USE_THREADS",), "gpu": ("-DEIGEN_USE_GPU",)}


@dataclass(frozen=True)
class Variant:
    """A variant is what one library is built for. A library for all would compile for minutes."""

    device: str
    dtype: str
    fits_32_bits: bool = True

    def definitions(self) -> list[str]:
        if self.dtype not in SCALARS:
            raise tb.Unsupported(f"the Eigen plugin computes in {', '.join(SCALARS)} only")
        # As in Eigen's own benchmarks: a GPU divides 64-bit integers slowly.
        index = "int" if self.device == "gpu" and self.fits_32_bits else "Eigen::Index"
        return [f"-DSCALAR={SCALARS[self.dtype]}", f"-DINDEX={index}", *DEVICES[self.device]]


def build(source: Path, variant: Variant) -> Path:
    compiler = compilers.for_gpu() if variant.device == "gpu" else compilers.for_cpu()
    options = [*compiler.command, *variant.definitions()]
    command = [*options, f"-I{SOURCES}", f"-I{headers.include_folder()}", str(source)]
    key = _digest(compiler.identity + shlex.join(options), _files_read_by(command))
    library = cache_folder() / f"{source.stem}-{variant.device}-{variant.dtype}-{key}.so"
    if not library.exists():
        _compile(command, library)
    return library


def cache_folder() -> Path:
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser() / "tensorbench-eigen"


def _files_read_by(command: list[str]) -> list[Path]:
    """Return the source and every header that it reaches, Eigen's and the system's included."""
    rule = compilers.output_of(*command, "-M").replace("\\\n", " ")
    lexer = shlex.shlex(rule.partition(":")[2], posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.commenters = True, "", ""
    return [Path(name) for name in lexer]


def _digest(settings: str, files: list[Path]) -> str:
    """Hash the files' contents, not their paths, so a moved installation keeps its libraries."""
    digest = hashlib.sha256(settings.encode())
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:24]


def _compile(command: list[str], library: Path) -> None:
    """Build the library under a lock and a temporary name.

    So a second builder waits for the first, and a killed one leaves no half-written library.
    """
    library.parent.mkdir(parents=True, exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            unfinished = library.with_suffix(".part")
            compilers.output_of(*command, "-shared", "-o", str(unfinished))
            unfinished.replace(library)
