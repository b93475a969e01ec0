"""Finds out whether a solution's language and GPU are at hand, and sets up its compiler."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import tensorbench as tb

GPU_LIBRARIES = {
    "triton": "Triton",
    "tilelang": "TileLang",
    "cutlass": "the CuTe DSL",
    "cuda.tile": "cuTile",
    "cudnn": "cuDNN's frontend",
    "cupy": "CuPy",
    "flashinfer": "FlashInfer",
}
"""The modules in which Python solutions write or find GPU kernels, with their usual names."""

HEADERS = {"cutlass/": "CUTLASS", "cute/": "CUTLASS", "cudnn": "cuDNN"}
"""The libraries that do not come with CUDA, by the start of their headers' paths."""

CAPABILITIES = {
    **dict.fromkeys(("A100", "A800"), "80"),
    **dict.fromkeys(("H100", "H200", "H800", "H20", "GH200"), "90"),
    **dict.fromkeys(("B100", "B200", "GB200"), "100"),
}
"""NVIDIA's compute capabilities of the GPUs that run each other's code."""

FIRST_WITH_OWN_INSTRUCTIONS = 9
"""From this major capability on, a GPU's own instructions need a target such as `sm_90a`."""

# An import that is indented may be one that the solution can do without.
_IMPORTS = re.compile(r"^(?:import|from) [^#\n]*", re.MULTILINE)
_INCLUDE = re.compile(r'^#include *[<"]([\w./]+)', re.MULTILINE)
_GPU_MODEL = re.compile(r"(?<![A-Z0-9])(?:SM_?(\d+)|([A-Z]{0,3}\d{1,4})(?!\d))")


def missing_for_python(source: str, setup: tb.Setup, declared: Collection[str] = ()) -> str | None:
    """Say what the source imports that is not at hand, among GPU libraries and `declared` ones.

    Any other module that is missing is the solution's own mistake.
    """
    imported = [f"{name}." for name in _imported(source)]
    for module in (*GPU_LIBRARIES, *declared):
        if not any(name.startswith(f"{module}.") for name in imported):
            continue
        if module in GPU_LIBRARIES and not setup.description:
            return f"it uses {GPU_LIBRARIES[module]}, which needs a GPU"
        if not is_installed(module):
            return f"it needs {module}, which is not installed"
    return None


def _imported(source: str) -> Iterator[str]:
    """Yield the dotted names that a source imports. Parsing thousands whole would take too long."""
    for statement in (one for line in _IMPORTS.findall(source) for one in line.split(";")):
        if found := re.match(r" *(?:from +([\w.]+) +)?import\b(.*)", statement):
            package, names = found.groups()
            for name in re.findall(r"(?:^|,)[ (]*([\w.]*)", names):
                yield f"{package}.{name}" if package else name


def missing_for_cpp(source: str, setup: tb.Setup, is_cuda: bool) -> str | None:
    """Say what is lacking to build and run this C++, if anything is."""
    if is_cuda and not setup.description:
        return "it uses CUDA C++, which needs a GPU"
    if is_cuda and not (cuda_home() / "bin/nvcc").exists():
        return "it needs nvcc, which is neither on the PATH nor under CUDA_HOME"
    for program in "ninja", os.environ.get("CXX", "c++").split()[0]:
        if not shutil.which(program):
            return f"it needs {program}, which is not on the PATH"
    for header in _INCLUDE.findall(source):
        library = next((name for start, name in HEADERS.items() if header.startswith(start)), None)
        if library and not _can_include(library):
            return f"it needs the headers of {library}, which are not installed"
    return None


def missing_gpu(targets: Sequence[str], setup: tb.Setup) -> str | None:
    """Say so if each target names a GPU, and none is of this one's architecture."""
    name = setup.description.get("name", "CPU")
    capability = "".join(map(str, setup.description.get("compute_capability", ())))
    for target in targets:
        if not (found := _GPU_MODEL.search(target.upper())):
            return None  # It is such as "LOCAL" or "cuda".
        number, model = found.groups()
        if capability == (number or CAPABILITIES.get(model)):
            return None
        if model and re.search(rf"\b{model}\b", name.upper().replace("RTX ", "RTX")):
            return None
    return f"it was written for {' or '.join(targets)}, not for this {name}" if targets else None


@cache
def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def cuda_home() -> Path:
    """Return CUDA's folder, which is looked for as PyTorch does."""
    if named := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return Path(named)
    return Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").parents[1]


def cutlass_includes() -> list[str]:
    """Return CUTLASS's folders of headers, which are where SOL-ExecBench has them."""
    root = Path(os.environ.get("CUTLASS_DIR", "/usr/local/cutlass"))
    return [str(one) for one in (root / "include", root / "tools/util/include") if one.is_dir()]


def use_cache(setup: tb.Setup) -> Path:
    """Have this process build for the setup's GPU alone, into its cache, and return that folder."""
    assert setup.cache, "a solution is always given one"
    setup.cache.mkdir(parents=True, exist_ok=True)
    os.environ["TORCH_EXTENSIONS_DIR"] = str(setup.cache)
    if capability := setup.description.get("compute_capability"):
        major, minor = capability
        target = f"{major}.{minor}{'a' if major >= FIRST_WITH_OWN_INSTRUCTIONS else ''}"
        os.environ["TORCH_CUDA_ARCH_LIST"] = os.environ["TVM_FFI_CUDA_ARCH_LIST"] = target
    for lock in setup.cache.glob("*/lock"):
        lock.unlink()  # A build that was killed leaves it, and PyTorch would wait for ever.
    return setup.cache


def _can_include(library: str) -> bool:
    folders: list[str | Path] = [
        *cutlass_includes(),
        *filter(None, os.environ.get("CPATH", "").split(os.pathsep)),
        cuda_home() / "include",
        "/usr/local/include",
        "/usr/include",
        *Path("/usr/include").glob("*-linux-gnu"),
    ]
    return any(any(Path(folder).glob(f"{library.lower()}*")) for folder in folders)
