"""This module reads a table's row as a convolution layer."""

from dataclasses import replace
from typing import Any

import tensorbench as tb
from tensorbench_shapes.dtypes import FLOATS
from tensorbench_shapes.entries import Entry
from tensorbench_shapes.layer import DIRECTION_NAMES, Layer, benchmark_name, describe
from tensorbench_shapes.spec import DIRECTIONS, LAYOUTS, parse_numbers, parse_padding
from tensorbench_shapes.tables.row import Row

MODES = {
    **dict.fromkeys(["cross", "cross_correlation", "correlation"], "cross"),
    **dict.fromkeys(["conv", "convolution"], "convolution"),
}


def layers_of(row: Row) -> list[Entry]:
    """Return an entry for each direction in which the row is to run."""
    inference = row.text("set").lower().startswith("inference")
    direction = row.choice("direction", DIRECTIONS, "forward" if inference else "")
    directions = [direction] if direction else list(DIRECTION_NAMES)
    prefix = row.prefix
    try:
        layers = _layers(row, directions)
    except tb.Unsupported as reason:
        label = f"{prefix}line{row.line}"
        return [Entry(benchmark_name(each, label), reason) for each in directions]
    return [Entry(benchmark_name(each.direction, prefix + describe(each)), each) for each in layers]


def _layers(row: Row, directions: list[str]) -> list[Layer]:
    axes = _axes(row)
    batch, channels, filters = map(row.integer, "nck")
    filter_shape = _by_axis(row, "filter", axes, None, together="filter_size")
    geometry = _geometry(row, axes, filter_shape)
    groups = geometry["groups"]
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels cannot be split into {groups} groups")
    x_shape = [batch, channels, *map(row.integer, axes)]
    if 0 in x_shape:
        raise tb.Unsupported("its input is empty")
    x = _tensor(row, x_shape, "x_type", "dtype", "out_type")
    w = _tensor(
        row, [filters, channels // groups, *filter_shape], "w_type", "x_type", "dtype", "out_type"
    )
    y_shape = Layer(x, w, **geometry).y.shape
    y = _tensor(row, list(y_shape), "out_type", "x_type", "dtype")
    for axis, size in zip(axes, y_shape[2:], strict=True):
        if row.integer(f"out_{axis}", size) != size:
            raise row.unsupported(f"out_{axis}", f"the other columns give {size}")
    compute_type = _float(row, "compute_type") if "compute_type" in row.cells else None
    row.refuse_unread()
    return [Layer(x, w, each, y=y, compute_type=compute_type, **geometry) for each in directions]


def _axes(row: Row) -> str:
    """Return the letters of the row's spatial axes, which are `hw` or `dhw`."""
    depth = row.integer("d", 1)
    if "d" in row.cells and ("filter_d" in row.cells or (depth > 1 and "filter_size" in row.cells)):
        return "dhw"
    if depth != 1:
        raise ValueError(
            f"the column {row.headings['d']} is a depth, but there is no filter depth; "
            "add filter_d, or remove it"
        )
    flat = {"filter_d": 1, "pad_d": 0, "stride_d": 1, "dilation_d": 1, "out_d": 1}
    for column, value in flat.items():
        if row.integer(column, value) not in (0, value):
            raise ValueError(f"the column {row.headings[column]} needs a depth, in a column d")
    return "hw"


def _geometry(row: Row, axes: str, filter_shape: list[int]) -> dict[str, Any]:
    stride, dilation = (_by_axis(row, name, axes, 1) for name in ("stride", "dilation"))
    if (word := row.text("pad").lower()) in ("same", "valid"):
        try:
            padding = parse_padding(word, filter_shape, stride, dilation)
        except ValueError as error:
            raise tb.Unsupported(str(error)) from None
    else:
        padding = _by_axis(row, "pad", axes, 0)
    return {
        "padding": padding,
        "stride": stride,
        "dilation": dilation,
        "groups": row.integer("groups", 1),
        "flipped": row.choice("conv_mode", MODES) == "convolution",
        "alpha": row.number("alpha", 1),
        "beta": row.number("beta", 0),
    }


def _by_axis(row: Row, name: str, axes: str, default: int | None, together: str = "") -> list[int]:
    """Return a setting's value along each axis.

    It comes from the axis's own column, or else from the one for all axes, which is called
    `together` and may hold `2`, `2x1` or `(2, 1)`.
    """
    together = together or name
    cell = row.text(together).lower()
    shared: list[int | None] = [default]
    if "x" in cell or cell.startswith(("(", "[")):
        shared = [*parse_numbers(row.headings[together], cell)]
    elif cell:
        shared = [row.integer(together)]
    if len(shared) == 1:
        shared *= len(axes)
    if len(shared) != len(axes):
        raise ValueError(
            f"{row.headings[together]} needs one number or {len(axes)}, not {cell:.40}"
        )
    return [row.integer(f"{name}_{axis}", one) for axis, one in zip(axes, shared, strict=True)]


def _tensor(row: Row, shape: list[int], *columns: str) -> tb.Tensor:
    order = row.operand(*columns)[1]
    if order and order not in LAYOUTS:
        raise tb.Unsupported(f"tensorbench does not run the layout {order:.40}")
    if row.text("layout", "nchw").lower().removeprefix("torch.") not in LAYOUTS:
        raise row.unsupported("layout")
    layout = LAYOUTS.get(order) or row.choice("layout", LAYOUTS, "nchw")
    packed = tb.Tensor(shape, _float(row, *columns))
    return replace(packed, strides=Layer.strides_of(packed.shape, layout))


def _float(row: Row, *columns: str) -> str:
    dtype = row.operand(*columns)[0]
    if dtype not in FLOATS:
        raise tb.Unsupported(f"tensorbench does not run a layer in {dtype}")
    return dtype
