"""A solution of SOL-ExecBench or FlashInfer-Bench: some sources, and a function in one of them."""

import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

import tensorbench as tb
from tensorbench_formats import extensions, schema, toolchain
from tensorbench_formats.workloads import Workload

PORTABLE = {"python", "pytorch"}
"""These languages run on any device, whatever hardware their solution names."""

PYTHON = PORTABLE | {"triton", "tilelang", "cute_dsl", "cutile", "cudnn_frontend"}
CUDA = {"cuda", "cuda_cpp", "cutlass", "cudnn", "cublas"}
CPP = CUDA | {"cpp"}

COMPILED_SUFFIXES = {".cu", ".cpp", ".cc", ".cxx", ".c"}

MODULE = "benchmark_kernel"
"""SOL-ExecBench gives an extension this name, which a solution may spell out."""


class Package(tb.Solution):
    """One solution's file. Making one raises ValueError if its parts do not fit together."""

    def __init__(self, solution: schema.Solution, file: Path) -> None:
        self.name, self.definition = solution.name, solution.definition
        self.files = [file.absolute()]
        self.facts = {"solution": solution.name, "author": solution.author}
        self._spec = spec = solution.spec
        self._languages = {*spec.languages, *filter(None, [spec.language])}
        if not self._languages:
            raise ValueError("its spec names no language")
        self._sources = {_inside(one.path): self._text(one, file) for one in solution.sources}
        entry, self._function = spec.entry_point.split("::")
        self._entry = _inside(entry)
        if self._entry not in self._sources:
            raise ValueError(f"its entry point is in {entry}, which is not among its sources")
        self.content = ascii((spec, self._sources))
        self.builds = bool(self._languages & CPP)
        # The schemas have different defaults, and only SOL-ExecBench's has `languages`.
        self._binding = spec.binding or ("torch" if spec.languages else "tvm-ffi")
        if spec.destination_passing_style:
            self.outputs = "zeroed" if spec.languages else "passed"

    def why_skipped(self, setup: tb.Setup) -> str | None:
        if unknown := sorted(self._languages - PYTHON - CPP):
            return f"its language, {unknown[0]}, is not supported"
        text = "\n".join(self._sources.values())
        if not self.builds:
            reason = toolchain.missing_for_python(text, setup, self._spec.dependencies)
        elif not (reason := toolchain.missing_for_cpp(text, setup, self._is_cuda)):
            lacks_ffi = self._binding == "tvm-ffi" and not toolchain.is_installed("tvm_ffi")
            reason = "it needs apache-tvm-ffi, which is not installed" if lacks_ffi else None
        if reason or self._languages <= PORTABLE:
            return reason
        return toolchain.missing_gpu(self._spec.target_hardware, setup)

    def build(self, task: tb.Task, setup: tb.Setup) -> None:
        with extensions.building_ahead():
            self._extension(setup)

    def load(self, task: tb.Task, setup: tb.Setup) -> Callable[..., Any]:
        assert isinstance(task, Workload), "a format's solutions come with its own tasks"
        module = self._extension(setup) if self.builds else self._imported()
        function: Callable[..., Any] = getattr(module, self._function)
        return task.returning_outputs(function, setup) if self.outputs == "returned" else function

    @property
    def _is_cuda(self) -> bool:
        return bool(self._languages & CUDA) or any(one.suffix == ".cu" for one in self._sources)

    def _text(self, source: schema.Source, file: Path) -> str:
        beside = file.parent / source.path
        if source.content or not (source.content is None or beside.is_file()):
            return source.content
        self.files = [*self.files, beside.absolute()]
        return beside.read_text(encoding="utf-8-sig")

    def _imported(self) -> Any:
        """Import the entry's file so that it finds the others by absolute or relative imports."""
        self._write(folder := Path(MODULE).absolute())
        sys.path[:0] = [str(folder), str(folder.parent)]
        return import_module(".".join([MODULE, *self._entry.with_suffix("").parts]))

    def _extension(self, setup: tb.Setup) -> Any:
        """Build whatever the cache lacks, and return the module."""
        cache = toolchain.use_cache(setup)
        self._write(folder := cache / "sources")
        (built := cache / MODULE).mkdir(exist_ok=True)
        files = [str(folder / one) for one in self._sources if one.suffix in COMPILED_SUFFIXES]
        flags = self._flags()
        common = {
            "extra_cflags": flags.cflags,
            "extra_cuda_cflags": flags.cuda_cflags,
            "extra_ldflags": flags.ld_flags,
            "extra_include_paths": [str(folder), *toolchain.cutlass_includes()],
            "build_directory": str(built),
        }
        if self._binding == "torch":
            from torch.utils import cpp_extension

            return cpp_extension.load(MODULE, files, with_cuda=self._is_cuda, **common)
        import tvm_ffi.cpp

        cuda = [file for file in files if file.endswith(".cu")]
        cpp = [file for file in files if file not in cuda]
        return tvm_ffi.load_module(
            tvm_ffi.cpp.build(MODULE, cpp_files=cpp, cuda_files=cuda, **common)
        )

    def _flags(self) -> schema.CompileOptions:
        """Return its own flags, or else those that its format would build it with."""
        libraries = ["-lcuda", "-lcublas"] if self._is_cuda and self._binding != "torch" else []
        flags = self._spec.compile_options or schema.CompileOptions([], [], libraries)
        stubs = f"-L{toolchain.cuda_home() / 'lib64/stubs'}"  # The driver's may have no `.so`.
        return msgspec.structs.replace(flags, ld_flags=[*flags.ld_flags, stubs])

    def _write(self, folder: Path) -> None:
        """Write the sources that differ. One that was written anew would be compiled anew."""
        for path, text in self._sources.items():
            file, data = folder / path, text.encode()
            if not file.exists() or file.read_bytes() != data:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)


def _inside(path: str) -> PurePosixPath:
    if (pure := PurePosixPath(path)).is_absolute() or ".." in pure.parts:
        raise ValueError(f"its source {path} is outside its own folder")
    return pure
