"""KernelBench's problems, which define `Model`, and its solutions, which define `ModelNew`."""

import logging
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import tensorbench as tb
from tensorbench_formats import extensions, toolchain
from tensorbench_formats.tasks import TorchTask, require_names, visible

TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 1e-2}
"""KernelBench uses these as both `atol` and `rtol`."""

_SAMPLE = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_kernel")
_LEVEL = re.compile(r"level(\d+)")
_NUMBERED = re.compile(r"(\d+)_")
_NAMING = "Name a solution as its problem's file, or as level_1_problem_2_sample_0_kernel.py"

log = logging.getLogger("tensorbench.formats")


class KernelBench(tb.Format):
    name = "KernelBench"

    def read(
        self, problems: Path, solutions: Sequence[Path]
    ) -> list[tuple[tb.Task, Sequence[tb.Solution]]] | None:
        if not (files := list(_problem_files(problems))):
            return None
        if not solutions:
            return [(Problem(file), []) for file in files]
        matched = _matched(files, solutions)
        return [(Problem(file), matched[file]) for file in files if file in matched]


class Problem(TorchTask):
    """One file of a level. Its folder's name is its family."""

    def __init__(self, file: Path) -> None:
        self.name, self.files, self.source = file.stem, [file.absolute()], file.read_bytes()
        require_names(self.source, ["Model", "get_inputs", "get_init_inputs"], file)
        self.family = file.resolve().parent.name
        level, number = _place_of(file)
        self.facts = {"level": level, "problem_id": file.stem if number is None else str(number)}

    def reference(self, setup: tb.Setup) -> Callable[..., Any]:
        return self.instance(self.module().Model, setup)

    def inputs(self, setup: tb.Setup) -> list[Any]:
        import torch

        module = self.module()
        torch.manual_seed(setup.seed)
        with torch.device(setup.device):
            return [_cast(value, setup) for value in module.get_inputs()]

    def is_close(self, xp: Any, actual: Any, expected: Any, setup: tb.Setup) -> Any:
        return abs(actual - expected) <= TOLERANCES[_dtype(setup)] * (1 + abs(actual))

    def has_form(self, returned: object, setup: tb.Setup) -> bool:
        """KernelBench takes one tensor on the device. It has no problem with several results."""
        import torch

        if isinstance(returned, tuple | list) and len(returned) > 1:
            return all(self.has_form(one, setup) for one in returned)
        return isinstance(returned, torch.Tensor) and returned.device == torch.device(setup.device)

    def instance(self, model: Callable[..., Any], setup: tb.Setup) -> Callable[..., Any]:
        """Make a model. Its weights are another's if it draws them in the same order."""
        import torch

        torch.manual_seed(setup.seed)
        arguments = [_cast(value, setup) for value in self.module().get_init_inputs()]
        torch.manual_seed(setup.seed)
        # It is made on the CPU, as in KernelBench: `torch.Tensor(...)` ignores a default device,
        # so one model would draw from the CPU's generator and another from the GPU's.
        made: Callable[..., Any] = model(*arguments).to(setup.device, getattr(torch, _dtype(setup)))
        return made


class Solution(tb.Solution):
    """One file with a `ModelNew`. Whatever is wrong with it fails its own row, and no other."""

    def __init__(self, file: Path, author: str) -> None:
        in_run = _SAMPLE.fullmatch(file.stem)
        sample = int(in_run[3]) if in_run else None
        self.name = f"sample_{sample}" if in_run else file.stem
        self.files, self.facts = [file.absolute()], {"sample_id": sample, "author": author}
        self.content = os.fsdecode(file.read_bytes())
        self.builds = "cpp_extension" in self.content

    def why_skipped(self, setup: tb.Setup) -> str | None:
        text = self.content.removeprefix("\ufeff")
        reason = toolchain.missing_for_python(text, setup)
        if not reason and self.builds and re.search(r"\bload(_inline)?\(", text):
            return toolchain.missing_for_cpp(text, setup, is_cuda="__global__" in text)
        return reason

    def build(self, task: tb.Task, setup: tb.Setup) -> None:
        assert isinstance(task, Problem), "a format's solutions come with its own tasks"
        import torch

        with extensions.building_ahead() as built:
            extensions.pretend_to_have(setup)
            module, no_memory = self._module(task, setup), replace(setup, device="meta")
            if not built:
                with suppress(Exception), torch.device("meta"):
                    task.instance(module.ModelNew, no_memory)(*task.inputs(no_memory))

    def load(self, task: tb.Task, setup: tb.Setup) -> Callable[..., Any]:
        assert isinstance(task, Problem), "a format's solutions come with its own tasks"
        if self.builds:
            extensions.skip_failed_builds()
        if not hasattr(module := self._module(task, setup), "ModelNew"):
            raise ImportError(f"{self.files[0].name} does not define ModelNew")
        return task.instance(module.ModelNew, setup)

    def _module(self, task: Problem, setup: tb.Setup) -> ModuleType:
        """Run the source among the problem's globals, from a file, which Triton needs."""
        toolchain.use_cache(setup)
        file, source = Path(self.files[0].name).absolute(), os.fsencode(self.content)
        file.write_bytes(source)
        module = sys.modules["solution"] = task.module()
        module.__name__, module.__file__ = "solution", str(file)
        exec(_compiled(source, file), vars(module))
        return module


def _compiled(source: bytes, file: Path) -> CodeType:
    """Compile a solution. If it was saved in a form that is no Python at all, say which."""
    try:
        return compile(source, file, "exec")
    except (SyntaxError, ValueError):
        if b"\0" in source:
            raise SyntaxError(f"{file.name} is not in UTF-8") from None
        if b"```" in source:
            raise SyntaxError(f"{file.name} has a Markdown fence: save only the code") from None
        raise


def _problem_files(path: Path) -> Iterator[Path]:
    """Yield the problems in order. A checkout's scripts, and solutions beside them, are none."""
    if not path.is_dir():
        yield from [path] if path.suffix == ".py" else []
        return
    levels = [*path.glob("level[0-9]*/"), *path.glob("KernelBench/level[0-9]*/")]
    for file in (file for folder in sorted(levels) or [path] for file in _python_files(folder)):
        source = file.read_bytes()
        is_in_level = None not in _place_of(file)
        if b"class ModelNew" not in source and (is_in_level or b"def get_inputs" in source):
            yield file


def _python_files(folder: Path) -> list[Path]:
    """Return those under a folder that are not hidden, with the numbers in their names in order."""

    def order(file: Path) -> list[int | str]:
        return [int(one) if one.isdecimal() else one for one in re.split(r"(\d+)", str(file))]

    return sorted(visible(folder, "*.py"), key=order)


def _place_of(problem: Path) -> tuple[int | None, int | None]:
    """Return a problem's level and its number there, as far as its path tells them."""
    level, number = _LEVEL.fullmatch(problem.resolve().parent.name), _NUMBERED.match(problem.name)
    return int(level[1]) if level else None, int(number[1]) if number else None


def _matched(problems: Sequence[Path], paths: Sequence[Path]) -> dict[Path, list[Solution]]:
    """Return each problem's solutions. Of a run's folder, only those of these problems count."""
    by_place = {_place_of(problem): problem for problem in problems}
    by_name = {problem.name: problem for problem in problems}
    only = problems[0] if len(problems) == 1 else None
    own = {problem.resolve() for problem in problems}
    matched, others = defaultdict[Path, list[Solution]](list), 0
    for path in paths:
        files = [one for one in _python_files(path) if one.resolve() not in own]
        if not path.is_dir() and path.suffix != ".py":
            raise ValueError(f"{path} is no solution of KernelBench's, which is a Python file")
        if path.is_dir() and not files:
            raise ValueError(f"{path} holds no solution of KernelBench's, which is a Python file")
        author = (path if path.is_dir() else path.parent).resolve().name
        for file in files or [path]:
            if in_run := _SAMPLE.fullmatch(file.stem):
                level, number = int(in_run[1]), int(in_run[2])
                problem = by_place.get((level, number)) or by_place.get((None, number))
                problem = problem or (only if (None, None) in by_place else None)
            else:
                problem = only or by_name.get(file.name)
            if problem:
                matched[problem].append(Solution(file, author))
            elif path.is_dir():
                others += 1
            else:
                raise ValueError(f"{file} is for none of these problems. {_NAMING}")
    if not matched:
        raise ValueError(f"no file in {paths[0]} is for one of these problems. {_NAMING}")
    if others:
        log.warning(f"Files that are for none of these problems are left out: {others:,}.")
    return matched


def _dtype(setup: tb.Setup) -> str:
    return str(setup.options.get("dtype") or "float32")


def _cast(value: Any, setup: tb.Setup) -> Any:
    """Give a float tensor the run's precision. Unlike KernelBench, leave integers as they are."""
    import torch

    if not isinstance(value, torch.Tensor):
        return value
    dtype = getattr(torch, _dtype(setup)) if value.is_floating_point() else value.dtype
    return value.to(setup.device, dtype)
