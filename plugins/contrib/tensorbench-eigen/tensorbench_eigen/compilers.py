"""This module finds the commands that compile for the CPU and for the GPU."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass

import tensorbench as tb

OPTIMISED = ("-std=c++17", "-O3", "-DNDEBUG", "-w")
LIBRARY = ("-fPIC", "-fvisibility=hidden", "-pthread")
NATIVE = "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native"


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]

    identity: str
    """This holds what else decides the code: the versions, and what "native" means here."""


def for_cpu() -> Compiler:
    command = (*cxx(), *OPTIMISED, *LIBRARY, NATIVE)
    return Compiler(command, _identity_of_cxx(NATIVE))


def for_gpu() -> Compiler:
    command = (
        *nvcc(),
        *OPTIMISED,
        *("-x", "cu", "--expt-relaxed-constexpr", "-ccbin", cxx()[0]),
        f"-Xcompiler={','.join(LIBRARY)}",
        *(f"-gencode=arch=compute_{number},code=sm_{number}" for number in _architectures()),
    )
    return Compiler(command, output_of(*nvcc(), "--version") + _identity_of_cxx())


def cxx() -> list[str]:
    return _program("CXX", "c++", "a C++ compiler")


def nvcc() -> list[str]:
    return _program("CUDACXX", "nvcc", "the CUDA toolkit's compiler")


def output_of(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = (done.stderr or done.stdout).splitlines()
        cause = next((line for line in lines if "error" in line), " ".join(lines[-1:]))
        raise RuntimeError(f"{command[0]} exited with status {done.returncode}: {cause}")
    return done.stdout


def _program(variable: str, usual: str, what: str) -> list[str]:
    command = shlex.split(os.environ.get(variable, "")) or [usual]
    if shutil.which(command[0]) is None:
        raise tb.Unsupported(
            f"it needs {what}, and {command[0]} is not found; install it or set {variable}"
        )
    return command


def _identity_of_cxx(*flags: str) -> str:
    macros = output_of(*cxx(), *flags, "-dM", "-E", "-x", "c++", os.devnull)
    return output_of(*cxx(), "--version") + "".join(sorted(macros.splitlines()))


def _architectures() -> list[str]:
    """Return the architectures that CUDAARCHS lists, as in "80;90", or else those of the GPUs."""
    listed = os.environ.get("CUDAARCHS", "")
    if not re.search(r"\d", listed) and shutil.which("nvidia-smi"):
        listed = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    if numbers := re.findall(r"\d+", listed.replace(".", "")):
        return sorted(set(numbers))
    raise tb.Unsupported("no GPU is found to compile for; name one in CUDAARCHS, such as 90")
