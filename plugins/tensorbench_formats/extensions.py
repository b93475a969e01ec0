"""Builds a solution's extensions of PyTorch ahead, in a process that has no GPU and is thrown away.

Generated solutions often build in their constructor or their first call, and only if they see a
GPU. Many of those builds fail, and the solution goes on without. So it is run on tensors that have
no memory, and the process that loads it is handed the failures as well as the libraries.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import tensorbench as tb

BUILD_INPUTS = {".ninja", ".cpp", ".cu"}

GPU_FUNCTIONS = (
    *("Stream", "Event", "stream", "current_stream", "synchronize"),
    *("current_device", "get_device_properties"),
)
"""Solutions call these functions of `torch.cuda` on their way to a build."""


@contextmanager
def building_ahead() -> Iterator[list[str]]:
    """Give the folders that are built. Let only a compiler's errors out: others may be our own."""
    from unittest.mock import MagicMock

    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from torch.utils import cpp_extension

    folders: list[str] = []

    def noting_failure(build: Callable[..., None], folder: str, *rest: Any, **more: Any) -> None:
        folders.append(folder)
        (note := _note_in(folder)).unlink(missing_ok=True)
        try:
            build(folder, *rest, **more)
        except RuntimeError as error:
            note.write_text(str(error))
            raise

    cpp_extension._run_ninja_build = partial(noting_failure, cpp_extension._run_ninja_build)
    cpp_extension._import_module_from_library = MagicMock()  # It would be given null pointers.
    try:
        yield folders
    except Exception as error:
        if re.search("Error building extension|ninja exited", str(error)):
            raise


def skip_failed_builds() -> None:
    """Have a build that has just failed ahead raise the same error, without compiling again."""
    from torch.utils import cpp_extension

    def unless_failed(build: Callable[..., None], folder: str, *rest: Any, **more: Any) -> None:
        if (note := _note_in(folder)).exists():
            message = note.read_text()
            note.unlink()
            raise RuntimeError(message)
        build(folder, *rest, **more)

    cpp_extension._run_ninja_build = partial(unless_failed, cpp_extension._run_ninja_build)


def pretend_to_have(setup: tb.Setup) -> None:
    """Have PyTorch say that the setup's GPU, if it has one, is there and holds every tensor."""
    from unittest.mock import MagicMock

    import torch

    item = torch.Tensor.item
    torch.Tensor.item = lambda self: 1 if self.is_meta else item(self)
    if capability := setup.description.get("compute_capability"):
        answers = {"is_available": True, "get_device_capability": tuple(capability)}
        for name in *GPU_FUNCTIONS, *answers:
            setattr(torch.cuda, name, MagicMock(return_value=answers.get(name, MagicMock())))
        torch.Tensor.is_cuda = True
        for owner in torch.Tensor, torch.nn.Module:
            owner.cuda = lambda self, *_, **__: self


def _note_in(folder: str) -> Path:
    """Return the file for the error of the build that this folder is now set up for."""
    inputs = sorted(file for file in Path(folder).iterdir() if file.suffix in BUILD_INPUTS)
    digest = hashlib.sha256(b"\0".join(map(Path.read_bytes, inputs))).hexdigest()
    return Path(folder, f"failure-{digest}")
