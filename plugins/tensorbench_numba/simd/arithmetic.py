"""Lane-by-lane arithmetic on tiles. A number that meets a tile takes the tile's type."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import types

from tensorbench_numba.simd.extend import INT32, Code, Value, like_first, overload, primitive
from tensorbench_numba.simd.tile import TileType, assemble, registers
from tensorbench_numba.target import AVX2, AVX512, HAS_AVX512, ISA, ISA_IS_NATIVE

# The instruction for floats, for signed integers and for unsigned integers or booleans.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
}
_COMPARISONS = {operator.lt: "<", operator.gt: ">", operator.ge: ">=", operator.eq: "=="}


def _tile_among(*arguments: Any) -> Any:
    return next((argument for argument in arguments if isinstance(argument, TileType)), None)


def _mask_among(*arguments: Any) -> TileType | None:
    tile = _tile_among(*arguments)
    return None if tile is None else TileType(types.boolean, tile.shape, tile.lanes)


def _lanewise(code: Code, instruction: Callable[..., Any], *operands: Value) -> Any:
    tile = _tile_among(*(operand.type for operand in operands))
    return assemble(code, map(instruction, *(registers(code, each, tile) for each in operands)))


def _define_operator(name: str) -> None:
    def emit(code: Code, left: Value, right: Value) -> Any:
        dtype = code.result_type.dtype
        kind = 0 if isinstance(dtype, types.Float) else 1 if getattr(dtype, "signed", False) else 2
        return _lanewise(code, getattr(code.builder, str(_INSTRUCTIONS[name][kind])), left, right)

    for key in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        overload(key, _tile_among, emit, [TileType, types.Any], [types.Number, TileType])


def _define_comparison(key: Any) -> None:
    def emit(code: Code, left: Value, right: Value) -> Any:
        is_float = isinstance(left.type.dtype, types.Float)
        compare = code.builder.fcmp_ordered if is_float else code.builder.icmp_signed
        return _lanewise(code, partial(compare, _COMPARISONS[key]), left, right)

    overload(key, _mask_among, emit, [TileType, types.Any])


for _name in _INSTRUCTIONS:
    _define_operator(_name)
for _key in _COMPARISONS:
    _define_comparison(_key)


def _intrinsic(code: Code, name: str) -> Callable[..., Any]:
    tile = code.result_type
    return partial(code.call, f"llvm.{name}.{tile.suffix}", tile.register)


@primitive(_tile_among)
def fma(code: Code, left: Value, right: Value, addend: Value) -> Any:
    """Return `left * right + addend`, fused where the processor can."""
    return _lanewise(code, _intrinsic(code, "fmuladd"), left, right, addend)


@primitive(like_first)
def fma_pairs(code: Code, total: Value, left: Value, right: Value) -> Any:
    """Add the product of vector i of `left` and vector j of `right` to vector j of row i."""
    lefts, rights = zip(*product(registers(code, left), registers(code, right)), strict=True)
    return assemble(code, map(_intrinsic(code, "fmuladd"), lefts, rights, registers(code, total)))


def larger(builder: Any, first: Any, second: Any) -> Any:
    """Emit the larger of two floats, in the form that is one instruction on x86."""
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@primitive(_tile_among)
def maximum(code: Code, first: Value, second: Value) -> Any:
    """Return the larger float in each lane. If either is NaN, the result is the second."""
    return _lanewise(code, partial(larger, code.builder), first, second)


@primitive(like_first)
def least_unsigned(code: Code, first: Value, second: Value) -> Any:
    """Return the smaller integer in each lane, reading both as unsigned."""
    return _lanewise(code, _intrinsic(code, "umin"), first, second)


@primitive(like_first)
def divider_sqrt(code: Code, tile: Value) -> Any:
    """Return the square root, by the processor's own instruction."""
    return _lanewise(code, _intrinsic(code, "sqrt"), tile)


@primitive(like_first)
def rsqrt_estimate(code: Code, tile: Value, fallback: Value) -> Any:
    """Return the processor's estimate of 1/sqrt, to 11 bits or more, or else `fallback`."""
    register = tile.type.register

    def avx2(vector: Any) -> Any:
        return code.call("llvm.x86.avx.rsqrt.ps.256", register, vector)

    def avx512(vector: Any) -> Any:
        all_lanes = ir.IntType(tile.type.lanes)(-1)
        return code.call("llvm.x86.avx512.rsqrt14.ps.512", register, vector, vector, all_lanes)

    instruction = {AVX2: avx2, AVX512: avx512}.get(ISA)
    if instruction and ISA_IS_NATIVE and tile.type.dtype == types.float32:
        return _lanewise(code, instruction, tile)
    return fallback.llvm


@primitive(like_first)
def ldexp(code: Code, tile: Value, exponent: Value, fallback: Value) -> Any:
    """Return `tile * 2 ** exponent` if that is one instruction, or else `fallback`.

    The exponents are floats that hold whole numbers.
    """
    if not HAS_AVX512:
        return fallback.llvm
    name = f"llvm.x86.avx512.mask.scalef.p{'s' if tile.type.dtype == types.float32 else 'd'}.512"
    all_lanes, current_rounding = ir.IntType(tile.type.lanes)(-1), INT32(4)

    def scale(vector: Any, power: Any) -> Any:
        return code.call(name, vector.type, vector, power, vector, all_lanes, current_rounding)

    return _lanewise(code, scale, tile, exponent)


@primitive(like_first)
def polynomial(code: Code, x: Value, coefficients: Value) -> Any:
    """Evaluate a polynomial by Horner's rule. The constant coefficient comes first."""
    terms = [
        registers(
            code, Value(types.float64, code.builder.extract_value(coefficients.llvm, i)), x.type
        )[0]
        for i in reversed(range(len(coefficients.type)))
    ]
    multiply_add = _intrinsic(code, "fmuladd")

    def evaluate(vector: Any) -> Any:
        return reduce(lambda total, term: multiply_add(total, vector, term), terms)

    return _lanewise(code, evaluate, x)


@primitive(lambda _, *choices: _tile_among(*choices))
def where(code: Code, mask: Value, chosen: Value, otherwise: Value) -> Any:
    """Return `chosen` in the lanes where the mask is true, and `otherwise` in the rest."""
    choices = (registers(code, choice, code.result_type) for choice in (chosen, otherwise))
    return assemble(code, map(code.builder.select, registers(code, mask), *choices))


@primitive(lambda _: types.boolean)
def all_lanes(code: Code, mask: Value) -> Any:
    """Return whether a comparison held in all lanes."""
    combined = reduce(code.builder.and_, registers(code, mask))
    return code.call(f"llvm.vector.reduce.and.v{mask.type.lanes}i1", ir.IntType(1), combined)


def _reinterpret(code: Code, tile: Value) -> Any:
    return _lanewise(code, partial(code.builder.bitcast, typ=code.result_type.register), tile)


@primitive(lambda tile: TileType.for_target(types.Integer(f"int{tile.dtype.bitwidth}"), tile.shape))
def to_bits(code: Code, tile: Value) -> Any:
    """Return the tile's bits as signed integers."""
    return _reinterpret(code, tile)


@primitive(like_first)
def from_bits(code: Code, _like: Value, bits: Value) -> Any:
    """Return the bits as elements of the same type as those of `like`."""
    return _reinterpret(code, bits)


@primitive(lambda tile, single, double: single if tile.dtype.bitwidth == 32 else double)
def by_precision(_: Code, tile: Value, single: Value, double: Value) -> Any:
    """Choose `single` for a float32 tile and `double` for a float64 tile, while compiling."""
    return (single if tile.type.dtype.bitwidth == 32 else double).llvm
