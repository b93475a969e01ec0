"""This module finds and loads cuDNN, and turns its statuses into exceptions."""

import ctypes
import os
import weakref
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import tensorbench as tb
from tensorbench_cuda import current_device

FILE_NAME = "libcudnn.so.9"

_NOT_SUPPORTED = range(3000, 4000)
"""cuDNN 9 numbers every kind of CUDNN_STATUS_NOT_SUPPORTED in this range."""

_MAX_MESSAGE_BYTES = 2048
"""A longer message from cuDNN is cut off. This is far more than a row's reason can show."""


class CudnnError(RuntimeError):
    """This error means that cuDNN failed, and did not merely decline."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Owned:
    """This owns an object of cuDNN's, and destroys it in the end. `call` takes it as a pointer."""

    def __init__(self, functions: str, *arguments: int) -> None:
        """Create it. `functions` names its two functions, with `{}` for Create and Destroy."""
        self._as_parameter_ = pointer = c_void_p()
        create, destroy = (functions.format(verb) for verb in ("Create", "Destroy"))
        call(create, *arguments, byref(pointer))
        weakref.finalize(self, getattr(_library(), destroy), pointer).atexit = False


class Address:
    """This passes a CuPy array to `call`. Unlike a bare pointer, it keeps the array alive."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._as_parameter_ = c_void_p(array.data.ptr)


def call(function: str, *arguments: Any) -> None:
    """Call a function of cuDNN. Raise tb.Unsupported if it declines, and CudnnError if it fails."""
    if status := getattr(_library(), function)(*arguments):
        reason = _explain(status)
        if status in _NOT_SUPPORTED:
            raise tb.Unsupported(reason)
        raise CudnnError(f"{function} failed: {reason}", status)


def take_last_message() -> str:
    """Return cuDNN's last error message on one line, and clear it."""
    message = ctypes.create_string_buffer(_MAX_MESSAGE_BYTES)
    _library().cudnnGetLastErrorString(message, c_size_t(len(message)))
    return " ".join(message.value.decode(errors="replace").split())


def cudnn_path() -> str:
    """Return the path of the library in use, which loads the rest of cuDNN from its folder."""
    for variable in ("CUDNN_PATH", "CUDA_PATH"):
        if root := os.environ.get(variable):
            for directory in ("lib64", "lib", "."):
                if (path := Path(root, directory, FILE_NAME)).is_file():
                    return str(path)

    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return str(load_nvidia_dynamic_lib("cudnn").abs_path)
    except DynamicLibNotFoundError:
        raise tb.Unsupported(
            f"{FILE_NAME} is not under CUDNN_PATH or CUDA_PATH, nor installed"
        ) from None


def cudnn_version() -> tuple[int, int, int]:
    """Return the major, minor and patch versions."""
    number = _library().cudnnGetVersion()
    return number // 10_000, number // 100 % 100, number % 100


def handle_on(stream: int) -> c_void_p:
    """Return the handle that enqueues work on this stream of the current device."""
    return _handle(current_device(), stream)


@cache
def _handle(device: int, stream: int) -> c_void_p:
    """Create a handle. It is never destroyed, since that would wait for the GPU."""
    handle = c_void_p()
    call("cudnnCreate", byref(handle))
    call("cudnnSetStream", handle, c_void_p(stream))
    return handle


@cache
def _library() -> ctypes.CDLL:
    path = cudnn_path()
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise tb.Unsupported(f"cuDNN cannot be loaded: {error}") from None
    library.cudnnGetVersion.restype = c_size_t
    library.cudnnGetErrorString.restype = c_char_p
    return library


def _explain(status: int) -> str:
    name: str = _library().cudnnGetErrorString(c_int(status)).decode()
    message = take_last_message()
    return f"{name}: {message}" if message else name
