"""This module turns a `.cu` file and its compile-time constants into a launch."""

import hashlib
import os
import re
from functools import partial
from importlib.resources import files
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

import tensorbench as tb
from tensorbench_cuda import Array, Launch, free_memory

PACK_BYTES = 16
"""This is the widest load or store that a thread can make."""

HOPPER = (9, 0)
WARP = 32
WARPGROUP_THREADS = 4 * WARP
BUSY_THREADS_PER_MULTIPROCESSOR = 1024
"""With this many threads, a multiprocessor is taken to be busy. It is a judgement: half of the 2048
that one of Hopper's can hold.
"""

_ELEMENT_TYPES = {
    "bfloat16": "BFloat16",
    "float16": "Half",
    "float32": "float",
    "float64": "double",
}
_STANDARD = "--std=c++17"
_HOPPER_OPTIONS = (_STANDARD, "-ftz=true", "-arch=sm_90a")
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class Program:
    """A program is one file of `kernels/`, for one element type. The constants become macros."""

    def __init__(self, file: str, dtype: np.dtype[Any], **constants: int) -> None:
        if dtype.name not in _ELEMENT_TYPES:
            raise tb.Unsupported(f"the kernels take {', '.join(_ELEMENT_TYPES)}, not {dtype.name}")
        macros = {"ELEMENT": _ELEMENT_TYPES[dtype.name], **constants}
        definitions = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        self._source = definitions + _with_headers(file)

    def bind(
        self,
        kernel: str,
        blocks: tuple[int, ...],
        threads: int,
        *arguments: Array | float,
        shared_bytes: int = 0,
        cooperative: bool = False,
    ) -> Launch:
        """Compile the kernel and fix its arguments. Numbers arrive as `Index` or `double`.

        The blocks of a cooperative launch all run at once, so they may wait for each other.
        """
        typed = tuple(np.int64(value) if isinstance(value, int) else value for value in arguments)
        function = self._module().get_function(kernel)
        function.max_dynamic_shared_size_bytes = shared_bytes
        options = {"shared_mem": shared_bytes, "enable_cooperative_groups": cooperative}
        return partial(function.kernel, blocks, (threads,), typed, **options)

    def _module(self) -> Any:
        import cupy

        return cupy.RawModule(code=self._source, options=(_STANDARD,))


class HopperProgram(Program):
    """This program is compiled for sm_90a, which has Hopper's instructions and CuPy lacks."""

    def _module(self) -> Any:
        import cupy

        # CuPy's cache folder keeps it, since every round's worker would spend seconds compiling.
        folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
        key = repr((cupy.cuda.nvrtc.getVersion(), _HOPPER_OPTIONS, self._source))
        path = folder / f"tensorbench-{hashlib.sha256(key.encode()).hexdigest()}.cubin"
        if not path.exists():
            cubin = _compile_for_hopper(self._source)
            folder.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=folder, delete=False) as unfinished:
                unfinished.write(cubin)
            os.replace(unfinished.name, path)
        return cupy.RawModule(path=str(path))


def _compile_for_hopper(source: str) -> bytes:
    import cupy

    nvrtc = cupy.cuda.nvrtc
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, _HOPPER_OPTIONS)
        return bytes(nvrtc.getCUBIN(program))
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)


def _with_headers(file: str) -> str:
    """Return a file with its headers pasted in, because CuPy's cache is keyed by the text."""
    text = (files(__package__) / "kernels" / file).read_text(encoding="utf-8")
    return _INCLUDE.sub(lambda include: _with_headers(include[1]), text)


def in_sequence(*launches: Launch) -> Launch:
    return lambda: [launch() for launch in launches]


def reserve(*sizes: int) -> list[Array]:
    """Return zeroed scratch arrays of these many bytes, unless they would crowd out the checks."""
    import cupy

    if sum(sizes) > free_memory() // 2:
        raise tb.Unsupported("the operands' float16 copies would not fit in memory")
    return [cupy.zeros(size, np.uint8) for size in sizes]


def shared_bytes() -> int:
    """Return the most shared memory that a block may ask for."""
    import cupy

    return int(cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"])


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


def block_size(useful_threads: int, max_threads: int) -> int:
    return min(round_up(useful_threads, WARP), max_threads)


def pack_length(dtype: np.dtype[Any]) -> int:
    """Return how many elements the widest load or store moves."""
    return PACK_BYTES // dtype.itemsize
