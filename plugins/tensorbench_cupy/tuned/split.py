"""This module launches the float32 products that are made of three float16 products."""

from dataclasses import dataclass

from tensorbench_cuda import Array, Launch, compute_capability, multiprocessor_count
from tensorbench_cupy.tuned.operands import Product
from tensorbench_cupy.tuned.pieces import TILE, Schedule
from tensorbench_cupy.tuned.program import (
    HOPPER,
    WARPGROUP_THREADS,
    HopperProgram,
    Program,
    ceil_div,
    in_sequence,
    reserve,
    shared_bytes,
)

# These repeat sizes of the kernels, which assert that the numbers of bytes are right.
SECTOR = 8
TILE_BYTES = 4 * 8 * 584
SCALES_BYTES = 128
BARRIERS_BYTES = 128
GRID_BARRIER_BYTES = 128

SPLIT_COST = 1.5
"""This estimates the cost of splitting a tile of x, in products of it with a panel of y. It only
ranks the patches.
"""

SPARE_Y_SLOTS = 2
"""Beside the panels of y that a step multiplies by, up to this many are on their way."""

X_SLOTS = 2
"""A warpgroup holds this many tiles of x. With 3, the first panels of y wait behind more copies."""

MAX_OVERLAPPING_K = 256
"""Up to this k, storing whole sectors is worth computing some columns twice. It is a judgement."""


@dataclass(frozen=True)
class Patch:
    """A patch is the part of the output that a block computes at a time."""

    x_rows: int
    y_rows: int
    overlap: int = 0

    @property
    def threads(self) -> int:
        """A warpgroup multiplies each tile of x, and one more feeds them."""
        return (self.x_rows // TILE + 1) * WARPGROUP_THREADS

    @property
    def constants(self) -> dict[str, int]:
        stride = self.y_rows - self.overlap
        return {"X_ROWS": self.x_rows, "Y_ROWS": self.y_rows, "Y_STRIDE": stride}

    def schedule(self, product: Product) -> Schedule:
        batch, m, n, k = product.sizes
        x_panels = ceil_div(m, self.x_rows)
        y_panels = max(1, ceil_div(n - self.overlap, self.y_rows - self.overlap))
        whole = Schedule(batch, x_panels, y_panels, ceil_div(k, TILE), multiprocessor_count())
        return whole if self.overlap else whole.with_best_cut()


SMALLEST_PATCH = Patch(128, 64)
HOPPER_PATCHES = [SMALLEST_PATCH, Patch(192, 64), Patch(128, 128), Patch(128, 192)]
"""The streaming kernel can use the larger patches only if its feeding warps give up registers."""


def streaming(product: Product) -> Launch:
    """Return a launch that splits the smaller operand first, and the larger as it is read."""
    product = product.tall()

    def duration(patch: Patch) -> float:
        return patch.schedule(product).duration * patch.x_rows * (SPLIT_COST + patch.y_rows / TILE)

    patch = min(HOPPER_PATCHES, key=duration) if compute_capability() == HOPPER else SMALLEST_PATCH
    schedule = patch.schedule(product)
    y_tiles = schedule.batch * schedule.y_panels * schedule.steps * patch.y_rows // TILE
    parts, y_panels = reserve(_parts_bytes(patch, schedule), y_tiles * _panel_bytes(TILE))

    y_room = shared_bytes() - BARRIERS_BYTES - X_SLOTS * patch.x_rows // TILE * TILE_BYTES
    y_slots = min(patch.y_rows // TILE + SPARE_Y_SLOTS, y_room // _panel_bytes(TILE))
    program = _program(
        "split_streaming.cu",
        product,
        patch,
        X_SLOTS=X_SLOTS,
        Y_SLOTS=y_slots,
        PARTS_BYTES=parts.size,
        Y_BYTES=y_panels.size,
    )
    return _bind_pieces(program, "split_streaming", product, patch, parts, y_panels)


def packed(product: Product) -> Launch:
    """Return a launch that splits both operands first. It needs Hopper."""
    product = product.with_row_major_output()
    patch = _wide_patch(product, x_rows=128)
    schedule = patch.schedule(product)
    x_count = schedule.batch * schedule.x_panels * schedule.steps
    y_count = schedule.batch * schedule.y_panels * schedule.steps
    parts, x_panels, y_panels = reserve(
        _parts_bytes(patch, schedule),
        x_count * _panel_bytes(patch.x_rows),
        y_count * _panel_bytes(patch.y_rows),
    )
    program = _program(
        "split_packed.cu",
        product,
        patch,
        PARTS_BYTES=parts.size,
        X_BYTES=x_panels.size,
        Y_BYTES=y_panels.size,
    )
    tiles = (x_count * patch.x_rows + y_count * patch.y_rows) // TILE
    panels = x_panels, y_panels
    return in_sequence(
        program.bind("split_ahead", (tiles,), WARPGROUP_THREADS, product.x, product.y, *panels),
        _bind_pieces(program, "split_packed", product, patch, parts, *panels),
    )


def short(product: Product) -> Launch:
    """Return a launch of a product whose k is at most `TILE`. It needs Hopper."""
    product = product.with_row_major_output()
    patch = _wide_patch(product, x_rows=192)
    schedule = patch.schedule(product)
    columns = schedule.batch * schedule.y_panels
    rows = max(1, min(multiprocessor_count() // columns, schedule.x_panels))
    return _program("split_short.cu", product, patch).bind(
        "split_short",
        (schedule.y_panels, rows, schedule.batch),
        patch.y_rows // TILE * WARPGROUP_THREADS,
        *(product.out, product.x, product.y),
        shared_bytes=shared_bytes(),
    )


def _wide_patch(product: Product, x_rows: int) -> Patch:
    """Return a patch as wide as a warpgroup's registers allow, to be stored by `outlet.cuh`."""
    _, _, n, k = product.sizes
    return Patch(x_rows, 192, overlap=SECTOR if n % SECTOR and k <= MAX_OVERLAPPING_K else 0)


def _program(file: str, product: Product, patch: Patch, **constants: int) -> Program:
    return (HopperProgram if compute_capability() == HOPPER else Program)(
        file,
        product.out.dtype,
        **product.constants,
        **patch.constants,
        **patch.schedule(product).constants,
        **constants,
        SHARED_BYTES=shared_bytes(),
    )


def _bind_pieces(
    program: Program, kernel: str, product: Product, patch: Patch, *scratch: Array
) -> Launch:
    return program.bind(
        kernel,
        (patch.schedule(product).blocks,),
        patch.threads,
        *(product.out, product.x, product.y, *scratch),
        shared_bytes=shared_bytes(),
        cooperative=True,
    )


def _panel_bytes(rows: int) -> int:
    return 4 * rows * TILE + SCALES_BYTES


def _parts_bytes(patch: Patch, schedule: Schedule) -> int:
    pieces = max(1, schedule.cut_patches) * schedule.k_parts
    return GRID_BARRIER_BYTES + 4 * pieces * patch.x_rows * patch.y_rows
