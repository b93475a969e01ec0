"""What the kernels know about the processor: its vectors, its register tiles and its caches."""

import os
from dataclasses import dataclass
from pathlib import Path

import llvmlite.binding as llvm
from numba.core import codegen, config

OVERRIDE_VARIABLE = "TENSORBENCH_NUMBA_ISA"
CACHE_LINE = 64
KIB = 1024
MIB = 1024 * KIB
PAGE = 4 * KIB


@dataclass(frozen=True)
class Shape:
    """The size of a register tile, as a number of rows and of vectors in each row."""

    rows: int
    vectors: int


@dataclass(frozen=True)
class InstructionSet:
    """A vector width, and the tiles that fit the register file, best first."""

    name: str
    features: frozenset[str]
    vector_bytes: int
    contraction_tiles: tuple[Shape, ...]
    convolution_tiles: tuple[Shape, ...]
    # The tile for dot products holds a vector of partial sums for each pair of rows.
    dot_tile: Shape
    # These contraction tiles have so few rows that only L1 delivers their vectors fast enough.
    flat_tiles: tuple[Shape, ...] = ()
    # A filter of one column loads no more rows at once than an L1 set has ways.
    column_filter_tile: Shape = Shape(2, 4)
    # This tile has more vectors than the multiply-add units have pipeline stages in all, so none of
    # them waits.
    multiply_add_tile: Shape = Shape(1, 12)
    # AVX2 has masked stores too, but AMD's take tens of cycles.
    fast_masked_stores: bool = False
    # Intel's dividers are half as wide as an AVX-512 vector.
    slow_square_root: bool = False

    def lanes(self, itemsize: int) -> int:
        """Return how many elements of this size fill a vector."""
        return self.vector_bytes // itemsize

    def columns(self, shape: Shape, itemsize: int) -> int:
        """Return the width of a tile, in elements of this size."""
        return shape.vectors * self.lanes(itemsize)


VECTOR = Shape(1, 1)

# Each tile's sums leave a few registers for its operands. AVX-512 and NEON have 32 vector
# registers, and the others 16.
AVX512 = InstructionSet(
    name="avx512",
    features=frozenset({"avx512f"}),
    vector_bytes=64,
    contraction_tiles=(Shape(6, 4), Shape(8, 3), Shape(4, 5), Shape(8, 1), Shape(12, 1)),
    convolution_tiles=(Shape(4, 4), Shape(7, 3), Shape(1, 8), Shape(1, 4)),
    dot_tile=Shape(4, 6),
    flat_tiles=(Shape(3, 7),),
    fast_masked_stores=True,
    slow_square_root=True,
)
AVX2 = InstructionSet(
    name="avx2",
    features=frozenset({"avx2", "fma"}),
    vector_bytes=32,
    contraction_tiles=(Shape(6, 2), Shape(4, 3), Shape(8, 1)),
    convolution_tiles=(Shape(4, 3), Shape(6, 2), Shape(1, 8)),
    dot_tile=Shape(4, 3),
)
NEON = InstructionSet(
    name="neon",
    features=frozenset({"neon"}),
    vector_bytes=16,
    contraction_tiles=(Shape(5, 4), Shape(4, 4), Shape(8, 1)),
    convolution_tiles=(Shape(4, 4), Shape(1, 8)),
    dot_tile=Shape(4, 5),
    multiply_add_tile=Shape(1, 24),
)
GENERIC = InstructionSet(
    name="generic",
    features=frozenset(),
    vector_bytes=16,
    contraction_tiles=(Shape(4, 2), Shape(8, 1)),
    convolution_tiles=(Shape(4, 2), Shape(1, 8)),
    dot_tile=Shape(4, 2),
)
INSTRUCTION_SETS = {isa.name: isa for isa in (AVX512, AVX2, NEON, GENERIC)}


def choose_instruction_set(features: str, override: str | None = None) -> InstructionSet:
    """Return the widest set that LLVM's feature string ("+avx2,-avx512f,...") allows."""
    if override:
        if override not in INSTRUCTION_SETS:
            choices = ", ".join(INSTRUCTION_SETS)
            raise ValueError(f"{OVERRIDE_VARIABLE} is {override!r}; choose from {choices}")
        return INSTRUCTION_SETS[override]
    enabled = {feature[1:] for feature in features.split(",") if feature.startswith("+")}
    return next(isa for isa in INSTRUCTION_SETS.values() if isa.features <= enabled)


def _target_features() -> str:
    """Return the features that Numba compiles for, which NUMBA_CPU_* variables can narrow."""
    features: str | None = config.CPU_FEATURES
    if features is None:
        features = str(codegen.get_host_cpu_features())
    # LLVM may list no features on macOS, but every 64-bit Arm has NEON.
    return f"{features},+neon" if TRIPLE.startswith(("aarch64", "arm64")) else features


def _cache_bytes(level: int, default: int) -> int:
    """Return the size of a data cache, or `default` if the operating system does not tell it."""
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        try:
            found, kind, size = ((cache / name).read_text() for name in ("level", "type", "size"))
            if int(found) == level and kind.strip() != "Instruction":
                return int(size.strip().removesuffix("K")) * KIB
        except (OSError, ValueError):
            continue
    return default


TRIPLE: str = llvm.get_process_triple()
FEATURES = _target_features()
ISA = choose_instruction_set(FEATURES, os.environ.get(OVERRIDE_VARIABLE))
# This is false if the override names a set whose own instructions the processor may lack.
ISA_IS_NATIVE = choose_instruction_set(FEATURES) == ISA
HAS_AVX512 = ISA_IS_NATIVE and ISA == AVX512
HAS_AMX = HAS_AVX512 and "+amx-bf16" in FEATURES and TRIPLE.endswith("linux-gnu")
# One core of an Intel server reads and writes L3 hardly faster than memory. Only AMD has SSE4a.
SLOW_L3 = "+avx512f" in FEATURES and "+sse4a" not in FEATURES
# Zen 5 is AMD's first core with AVX-VNNI.
ZEN_5_OR_LATER = all(f"+{feature}" in FEATURES for feature in ("avx512f", "sse4a", "avxvnni"))
# Both kinds copy with `rep movsb` without first reading the lines that it fills.
FAST_STRING_COPY = SLOW_L3 or ZEN_5_OR_LATER
# The defaults are ordinary sizes for a processor of today.
L1_BYTES = _cache_bytes(1, default=32 * KIB)
L2_BYTES = _cache_bytes(2, default=1 * MIB)
L3_BYTES = _cache_bytes(3, default=16 * MIB)
