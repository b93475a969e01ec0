"""Atomics, the clock and calls to native functions, for compiled code."""

import time
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

from tensorbench_numba.simd.extend import INT32, INT64, Code, Value, integer, nothing, primitive
from tensorbench_numba.target import TRIPLE

# A pointer to 64-bit integers, in compiled code.
Words: TypeAlias = Any


@primitive(integer)
def atomic_add(code: Code, words: Value, index: Value, amount: Value) -> Any:
    """Add to `words[index]` and return its new value."""
    word = code.builder.gep(words.llvm, [index.llvm])
    return code.builder.add(
        code.builder.atomic_rmw("add", word, amount.llvm, "seq_cst"), amount.llvm
    )


@primitive(integer)
def atomic_load(code: Code, words: Value, index: Value) -> Any:
    """Return `words[index]`, read atomically."""
    return code.builder.load_atomic(code.builder.gep(words.llvm, [index.llvm]), "seq_cst", align=8)


@primitive(nothing)
def atomic_store(code: Code, words: Value, index: Value, value: Value) -> None:
    """Set `words[index]`. A thread that reads the value also sees all that was written before."""
    word = code.builder.gep(words.llvm, [index.llvm])
    code.builder.store_atomic(value.llvm, word, "release", align=8)


@primitive(integer)
def address_of(code: Code, words: Value, index: Value) -> Any:
    """Return the address of `words[index]`."""
    return code.builder.ptrtoint(code.builder.gep(words.llvm, [index.llvm]), INT64)


@primitive(nothing)
def call_address(code: Code, address: Value, *arguments: Value) -> None:
    """Call the C function at `address`, and ignore its result."""
    values = [argument.llvm for argument in arguments]
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    code.builder.call(code.builder.inttoptr(address.llvm, signature.as_pointer()), values)


@primitive(nothing)
def pause(code: Code) -> None:
    """Tell the processor that this is a spin loop."""
    if TRIPLE.startswith("x86_64"):
        code.call("llvm.x86.sse2.pause", ir.VoidType())


@primitive(nothing)
def yield_processor(code: Code) -> None:
    """Let another thread run on this processor, if one is waiting for it."""
    code.call("sched_yield", INT32)


@primitive(integer)
def monotonic_ns(code: Code) -> Any:
    """Return the time of the monotonic clock, in nanoseconds."""
    builder = code.builder
    timespec = cgutils.alloca_once(builder, ir.ArrayType(INT64, 2))
    code.call("clock_gettime", INT32, INT32(time.CLOCK_MONOTONIC), timespec)
    seconds, nanoseconds = (builder.extract_value(builder.load(timespec), i) for i in range(2))
    return builder.add(builder.mul(seconds, INT64(10**9)), nanoseconds)
