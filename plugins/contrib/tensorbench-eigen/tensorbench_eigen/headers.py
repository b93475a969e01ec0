"""This module finds the installed Eigen."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import tensorbench as tb

TENSOR_MODULE = "unsupported/Eigen/CXX11/Tensor"
HOW_TO_INSTALL = (
    "apt install libeigen3-dev pkg-config, brew install eigen pkg-config, or set EIGEN3_INCLUDE_DIR"
)


def include_folder() -> Path:
    if named := os.environ.get("EIGEN3_INCLUDE_DIR"):
        if not Path(named, TENSOR_MODULE).is_file():
            raise tb.Unsupported(f"EIGEN3_INCLUDE_DIR is {named}, which has no {TENSOR_MODULE}")
        return Path(named)
    for folder in _from_pkg_config():
        if (folder / TENSOR_MODULE).is_file():
            return folder
    raise tb.Unsupported(f"it needs Eigen's headers; to install: {HOW_TO_INSTALL}")


def version(folder: Path) -> str:
    """Return Eigen's version. Eigen 5 spells it out, and earlier ones have three numbers."""
    if (spelled_out := folder / "Eigen/Version").is_file():
        return str(re.findall(r'EIGEN_VERSION_STRING "(.*)"', spelled_out.read_text("utf-8"))[0])
    macros = (folder / "Eigen/src/Core/util/Macros.h").read_text("utf-8")
    return ".".join(re.findall(r"#define EIGEN_(?:WORLD|MAJOR|MINOR)_VERSION (\d+)", macros))


def _from_pkg_config() -> list[Path]:
    if shutil.which("pkg-config") is None:
        return []
    found = subprocess.run(
        ["pkg-config", "--cflags-only-I", "eigen3"], capture_output=True, text=True
    )
    return [Path(flag.removeprefix("-I")) for flag in shlex.split(found.stdout)]
