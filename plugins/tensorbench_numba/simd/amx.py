"""Intel's matrix unit, AMX: eight tile registers, and products of bfloat16 tiles.

A tile register has 16 rows of 16 words. In a sum, a word is a float32. In a factor, it is a pair of
bfloat16 numbers, and the product of two words is the sum of the products of their halves.

Where the processor has no AMX, the same five operations are emitted as ordinary vector code on
registers that lie in memory. That form is slow, and exists so that the kernels can be tested.
"""

import ctypes
import functools
from itertools import product
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils

from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.simd.extend import INT32, INT64, Code, Value, nothing, primitive
from tensorbench_numba.simd.matrix import View
from tensorbench_numba.simd.tile import splat
from tensorbench_numba.target import HAS_AMX

REGISTERS = 8
SIDE = 16
ROW_BYTES = 4 * SIDE
# The registers hold a square of two by two sums, and two tiles of each factor.
SUMS = ((0, 1), (2, 3))
LEFT, RIGHT = (4, 5), (6, 7)
SQUARE = 2 * SIDE
# A float32 is the sum of three bfloat16 parts, of which part 0 is the largest.
PARTS = 3
# A split square is a column of tiles: the two halves of part 0, then those of parts 1 and 2.
SPLIT_ROWS = PARTS * 2 * SIDE
# These are the products of a left and a right part that matter in float32. Each differs from the
# one before in one factor only, so the other stays in its registers.
PRODUCTS = ((0, 2), (0, 1), (1, 1), (1, 0), (2, 0), (0, 0))

# Linux lends a process the tile registers only on request: arch_prctl(ARCH_REQ_XCOMP_PERM, ...).
_ARCH_PRCTL = 158
_REQUEST_PERMISSION = 0x1023
_TILE_DATA = 18


@functools.cache
def is_available() -> bool:
    """Return whether the processor has AMX and the operating system lets this process use it."""
    return HAS_AMX and ctypes.CDLL(None).syscall(_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA) == 0


def new_unit() -> Array:
    """Return the first argument of this module's primitives, of which each thread needs its own.

    Its first row is the configuration that `ldtilecfg` reads. The rest are the portable registers.
    """
    unit = aligned_zeros((1 + REGISTERS * SIDE, SIDE), np.dtype(np.float32))
    configuration = unit[0].view(np.uint8)
    configuration[0] = 1  # This is the only palette that there is.
    configuration[16:].view(np.uint16)[:REGISTERS] = ROW_BYTES
    configuration[48 : 48 + REGISTERS] = SIDE
    return unit


class _NativeUnit:
    """Emits the tile operations as the processor's own instructions."""

    def __init__(self, code: Code, unit: Value) -> None:
        binding.initialize_native_asmparser()
        self._builder, self._unit = code.builder, View(code, unit)

    def _emit(self, instruction: str, *operands: Any) -> None:
        signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        constraints = ",".join([*"r" * len(operands), "~{memory}"])
        self._builder.asm(signature, instruction, constraints, operands, side_effect=True)

    def configure(self) -> None:
        self._emit("ldtilecfg ($0)", self._unit.data)

    def zero(self, register: int) -> None:
        self._emit(f"tilezero %tmm{register}")

    def load(self, register: int, address: Any, reused: bool) -> None:
        instruction = "tileloadd" if reused else "tileloaddt1"
        self._emit(f"{instruction} ($0,$1,1), %tmm{register}", address, INT64(ROW_BYTES))

    def store(self, register: int, address: Any, stride: Any) -> None:
        self._emit(f"tilestored %tmm{register}, ($0,$1,4)", address, stride)

    def multiply(self, total: int, left: int, right: int) -> None:
        self._emit(f"tdpbf16ps %tmm{right}, %tmm{left}, %tmm{total}")


class _PortableUnit:
    """Emits the tile operations as vector code, which flushes subnormal numbers as AMX does."""

    _WORDS = ir.VectorType(INT32, SIDE)
    _FLOATS = ir.VectorType(ir.FloatType(), SIDE)

    def __init__(self, code: Code, unit: Value) -> None:
        self._builder, self._unit = code.builder, View(code, unit)

    def _rows(self) -> Any:
        return cgutils.for_range(self._builder, INT64(SIDE))

    def _row(self, register: int, row: Any) -> Any:
        return self._unit.address(self._builder.add(row, INT64(1 + register * SIDE)), INT64(0))

    def _read(self, address: Any) -> Any:
        return self._builder.load(self._builder.bitcast(address, self._WORDS.as_pointer()), align=4)

    def _write(self, address: Any, words: Any) -> None:
        self._builder.store(words, self._builder.bitcast(address, self._WORDS.as_pointer()), 4)

    def _flushed(self, words: Any) -> Any:
        builder, zeros = self._builder, self._WORDS(None)
        exponents = builder.and_(words, self._WORDS(0x7F800000))
        return builder.select(builder.icmp_unsigned("==", exponents, zeros), zeros, words)

    def _halves(self, words: Any) -> list[Any]:
        builder = self._builder
        halves = builder.shl(words, self._WORDS(16)), builder.and_(words, self._WORDS(-0x10000))
        return [builder.bitcast(self._flushed(half), self._FLOATS) for half in halves]

    def configure(self) -> None:
        for register in range(REGISTERS):
            self.zero(register)

    def zero(self, register: int) -> None:
        with self._rows() as row:
            self._write(self._row(register, row.index), self._WORDS(None))

    def load(self, register: int, address: Any, reused: bool) -> None:
        with self._rows() as row:
            source = self._builder.gep(address, [self._builder.mul(row.index, INT64(SIDE))])
            self._write(self._row(register, row.index), self._read(source))

    def store(self, register: int, address: Any, stride: Any) -> None:
        with self._rows() as row:
            target = self._builder.gep(address, [self._builder.mul(row.index, stride)])
            self._write(target, self._read(self._row(register, row.index)))

    def multiply(self, total: int, left: int, right: int) -> None:
        builder = self._builder
        with self._rows() as row, self._rows() as step:
            word = builder.extract_element(self._read(self._row(left, row.index)), step.index)
            lefts = self._halves(splat(builder, word, SIDE))
            rights = self._halves(self._read(self._row(right, step.index)))
            target = self._row(total, row.index)
            sums = builder.bitcast(self._read(target), self._FLOATS)
            sums = builder.fadd(sums, builder.fadd(*map(builder.fmul, lefts, rights)))
            self._write(target, self._flushed(builder.bitcast(sums, self._WORDS)))


_Unit = _NativeUnit if HAS_AMX else _PortableUnit


@primitive(nothing)
def configure(code: Code, unit: Value) -> None:
    """Give this thread's registers their size. Other libraries may have set another."""
    _Unit(code, unit).configure()


@primitive(nothing)
def zero_sums(code: Code, unit: Value) -> None:
    """Set the square of sums to zero."""
    registers = _Unit(code, unit)
    for row, column in product(range(2), repeat=2):
        registers.zero(SUMS[row][column])


@primitive(nothing)
def store_sums(code: Code, unit: Value, matrix: Value) -> None:
    """Store the square of sums, which must lie wholly inside the matrix."""
    registers, view = _Unit(code, unit), View(code, matrix)
    for row, column in product(range(2), repeat=2):
        corner = view.address(INT64(row * SIDE), INT64(column * SIDE))
        registers.store(SUMS[row][column], corner, view.stride)


@primitive(nothing)
def add_product(code: Code, unit: Value, left: Value, right: Value) -> None:
    """Add the product of two split squares to the sums. Only `left` is worth keeping in L1."""
    registers = _Unit(code, unit)
    held: dict[int, int] = {}

    def fetch(factor: Value, register: int, part: int, half: int) -> None:
        if held.get(register) != part:
            held[register] = part
            address = View(code, factor).address(INT64(0), INT64((2 * part + half) * SIDE * SIDE))
            registers.load(register, address, reused=factor is left)

    for left_part, right_part in PRODUCTS:
        # Tile registers are not renamed, so a load waits for the last product that read its
        # register. Taking the new factor's halves in turn lets one load while the other multiplies.
        keeps_left = held.get(LEFT[0]) == left_part
        for new, kept in product(range(2), repeat=2):
            row, column = (kept, new) if keeps_left else (new, kept)
            fetch(left, LEFT[row], left_part, row)
            fetch(right, RIGHT[column], right_part, column)
            registers.multiply(SUMS[row][column], LEFT[row], RIGHT[column])
