"""This module loads CUPTI, and calls its functions.

Its users switch off what they switched on, but never call cuptiFinalize: after that, the range
profiler cannot be initialised again in the process.
"""

import ctypes
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import tensorbench as tb
from tensorbench_cuda.install import HOW_TO_INSTALL


class CuptiError(RuntimeError):
    pass


@cache
def load() -> ctypes.CDLL:
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path)
    except DynamicLibNotFoundError:
        raise tb.Unsupported(f"CUPTI is missing; to install: {HOW_TO_INSTALL}") from None


@cache
def load_counter_libraries() -> None:
    """Load the libraries beside CUPTI, which opens them by bare name and would not find them."""
    for name in ("libnvperf_host.so", "libnvperf_target.so"):
        if (path := Path(load()._name).with_name(name)).is_file():
            ctypes.CDLL(str(path))


def checked(function: str, *arguments: object) -> None:
    """Call one of CUPTI's functions, and raise CuptiError if it fails."""
    if status := getattr(load(), function)(*arguments):
        name = c_char_p()
        load().cuptiGetResultString(status, byref(name))
        raise CuptiError(f"{function} failed: {(name.value or b'?').decode()}")


def call(function: str, **fields: Any) -> Any:
    """Pass the fields as the function's `_Params` struct, and return it for its outputs.

    They are ctypes values, in the header's order, after the two that every such struct begins with.
    """
    types: list[tuple[str, type]] = [(name, type(value)) for name, value in fields.items()]
    layout = _layout(tuple(types))
    # CUPTI tells a struct's version by its size, which leaves out the padding at the end.
    last = getattr(layout, next(reversed(fields), "pPriv"))
    parameters = layout(structSize=last.offset + last.size, **fields)
    checked(function, byref(parameters))
    return parameters


@cache
def _layout(fields: tuple[tuple[str, type], ...]) -> Any:
    every_field = [("structSize", c_size_t), ("pPriv", c_void_p), *fields]
    return type("Params", (ctypes.Structure,), {"_fields_": every_field})
