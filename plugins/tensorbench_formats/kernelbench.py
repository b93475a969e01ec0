"""KernelBench's problems, which define `Model`, and its solutions, which define `ModelNew`."""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorbench as tb

TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}
"""KernelBench uses these as both `atol` and `rtol`."""


class KernelBench(tb.Format):
    name = "KernelBench"

    def read(
        self, problems: Path, solutions: Sequence[Path]
    ) -> list[tuple[tb.Task, Sequence[tb.Solution]]] | None:
        files = sorted(problems.rglob("*.py")) if problems.is_dir() else [problems]
        tasks = [Problem(file) for file in files if file.suffix == ".py"]
        return [(task, list(map(Solution, solutions))) for task in tasks] or None


class Problem(tb.Task):
    def __init__(self, file: Path) -> None:
        self.name, self.files = file.stem, [file.absolute()]
        self.content = file.read_text(encoding="utf-8-sig")

    def prepare(self, setup: tb.Setup) -> None:
        import torch

        torch.set_grad_enabled(False)

    def reference(self, setup: tb.Setup) -> Callable[..., Any]:
        return self.instance(self.module().Model, setup)

    def compiled(self, setup: tb.Setup) -> Callable[..., Any]:
        import torch

        function: Callable[..., Any] = torch.compile(self.reference(setup))
        return function

    def inputs(self, setup: tb.Setup) -> list[Any]:
        import torch

        module = self.module()
        torch.manual_seed(setup.seed)
        with torch.device(setup.device):
            return [_cast(value, setup) for value in module.get_inputs()]

    def is_close(self, xp: Any, actual: Any, expected: Any, setup: tb.Setup) -> Any:
        return abs(actual - expected) <= TOLERANCES[_dtype(setup)] * (1 + abs(actual))

    def module(self) -> ModuleType:
        module = ModuleType("problem")
        exec(compile(self.content, self.files[0], "exec"), vars(module))
        return module

    def instance(self, model: Callable[..., Any], setup: tb.Setup) -> Callable[..., Any]:
        """Make a model. Its weights are another's if it draws them in the same order."""
        import torch

        torch.manual_seed(setup.seed)
        arguments = self.module().get_init_inputs()
        torch.manual_seed(setup.seed)
        with torch.device(setup.device):
            made: Callable[..., Any] = model(*arguments).to(
                setup.device, getattr(torch, _dtype(setup))
            )
        return made


class Solution(tb.Solution):
    def __init__(self, file: Path) -> None:
        self.name, self.files = file.stem, [file.absolute()]
        self.content = file.read_text(encoding="utf-8-sig")
        self.builds = "cpp_extension" in self.content

    def build(self, task: tb.Task, setup: tb.Setup) -> None:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        try:
            self._module(task, setup)
        except Exception as error:  # It may only have missed the GPU.
            if "Error building extension" in str(error):
                raise

    def load(self, task: tb.Task, setup: tb.Setup) -> Callable[..., Any]:
        assert isinstance(task, Problem), "a format's solutions come with its own tasks"
        return task.instance(self._module(task, setup).ModelNew, setup)

    def _module(self, task: tb.Task, setup: tb.Setup) -> ModuleType:
        """Run the source among the problem's globals, from a file, which Triton needs."""
        assert isinstance(task, Problem), "a format's solutions come with its own tasks"
        os.environ["TORCH_EXTENSIONS_DIR"] = str(setup.cache)
        if capability := setup.description.get("compute_capability"):
            os.environ["TORCH_CUDA_ARCH_LIST"] = ".".join(map(str, capability))
        for lock in setup.cache.glob("*/lock") if setup.cache else ():
            lock.unlink()  # A build that was killed leaves it, and PyTorch would wait for ever.
        file = Path(f"{self.name}.py").absolute()
        file.write_text(self.content, encoding="utf-8")
        module = sys.modules["solution"] = task.module()
        module.__name__, module.__file__ = "solution", str(file)
        exec(compile(self.content, file, "exec"), vars(module))
        return module


def _dtype(setup: tb.Setup) -> str:
    return str(setup.options.get("dtype") or "float32")


def _cast(value: Any, setup: tb.Setup) -> Any:
    """Give a float tensor the run's precision. Unlike KernelBench, leave integers as they are."""
    import torch

    if not isinstance(value, torch.Tensor):
        return value
    dtype = getattr(torch, _dtype(setup)) if value.is_floating_point() else value.dtype
    return value.to(setup.device, dtype)
