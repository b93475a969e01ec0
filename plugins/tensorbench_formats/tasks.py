"""What the problems of all these formats share: each is Python source that uses PyTorch."""

import ast
import glob
import linecache
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorbench as tb


class TorchTask(tb.Task):
    """A problem whose source was read once, so that no solution can edit it on disk."""

    source: str | bytes
    """A definition's reference, or the whole of a Python file."""

    def prepare(self, setup: tb.Setup) -> None:
        import torch

        torch.set_grad_enabled(False)

    def compiled(self, setup: tb.Setup) -> Callable[..., Any]:
        import torch

        function: Callable[..., Any] = torch.compile(self.reference(setup))
        return function

    def module(self) -> ModuleType:
        """Run the source, and return it as a module that nothing else shares."""
        module = ModuleType("problem")
        file = str(self.files[0])
        if isinstance(self.source, str):
            # It is a string in a JSON file. Triton and TorchScript look a function's lines up.
            file = f"{file}/reference.py"
            linecache.cache[file] = len(self.source), None, self.source.splitlines(True), file
        exec(compile(self.source, file, "exec"), vars(module))
        return module


def require_names(source: str | bytes, names: list[str], subject: Path | str) -> None:
    """Raise ValueError unless the source is Python that defines these names. It is not run."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        cause = str(error).replace("<unknown>, ", "")
        raise ValueError(f"{subject} is not valid Python in UTF-8: {cause}") from None
    defined = set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                defined.add(name)
            case ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.alias(name=name, asname=other):
                defined.add(other or name)
    if missing := [name for name in names if name not in defined]:
        raise ValueError(f"{subject} does not define {' or '.join(missing)}")


def visible(folder: Path, pattern: str) -> list[Path]:
    """Return the files under a folder that match, but for hidden ones such as editors leave."""
    found = glob.glob(f"**/{pattern}", root_dir=folder, recursive=True)
    return [folder / name for name in sorted(found)]
