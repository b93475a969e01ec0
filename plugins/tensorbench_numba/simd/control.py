"""Control over what the optimiser does with a loop or a branch."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tensorbench_numba.simd.extend import INT64, Code, Value, like_first, nothing, primitive
from tensorbench_numba.target import PAGE


def empty_assembly(code: Code, constraints: str = "") -> None:
    """Emit an assembly statement with no instructions, which LLVM may not move or delete."""
    code.builder.asm(ir.FunctionType(ir.VoidType(), []), "", constraints, [], side_effect=True)


@primitive(nothing)
def clobber_memory(code: Code) -> None:
    """Make LLVM assume that all memory is read and rewritten here. It costs no instruction."""
    empty_assembly(code, "~{memory}")


@primitive(nothing)
def align_stack(code: Code) -> None:
    """Start this function's frame on a page, so that no spilled register straddles two.

    LLVM spills vectors unaligned, and one that straddles can slow a streaming loop fivefold.
    """
    anchor = cgutils.alloca_once(code.builder, INT64)
    anchor.align = PAGE
    keep_alive = ir.FunctionType(ir.VoidType(), [anchor.type])
    code.builder.asm(keep_alive, "", "r", [anchor], side_effect=True)


@primitive(nothing)
def keep_rolled(code: Code) -> None:
    """Stop LLVM from unrolling the enclosing loop, whose tile is already as large as pays."""
    empty_assembly(code)


@primitive(like_first)
def opaque(code: Code, number: Value) -> Any:
    """Return the integer, but hide its value from LLVM, which would unroll a loop up to it."""
    signature = ir.FunctionType(INT64, [INT64])
    return code.builder.asm(signature, "", "=r,0", [number.llvm], side_effect=False)


@primitive(like_first)
def unlikely(code: Code, condition: Value) -> Any:
    """Mark a condition as rare, so the other branch gets the registers and the straight path."""
    boolean = condition.llvm.type
    return code.call("llvm.expect.i1", boolean, condition.llvm, boolean(0))


@primitive(lambda _, tile, _arguments: tile)
def unroll_seams(code: Code, step: Value, tile: Value, arguments: Value) -> Any:
    """Emit `for seam in range(1, tile.rows): tile = step(tile, seam, *arguments)`, unrolled."""
    builder, context = code.builder, code.context
    parameters = (tile.type, types.int64, *arguments.type)
    signature = context.typing_context.resolve_function_type(step.type, parameters, {})
    call = context.get_function(step.type, signature)
    rest = [builder.extract_value(arguments.llvm, i) for i in range(len(arguments.type))]
    result = tile.llvm
    for seam in range(1, tile.type.rows):
        result = call(builder, [result, INT64(seam), *rest])
        context.add_linking_libs(getattr(call, "libs", ()))
    return result
