"""This module reads nvidia_libs_test's files of convolution tests and benchmarks."""

import copy
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import tensorbench as tb
from tensorbench_shapes.configs.schema import DATA_TYPES, FORMATS, SCHEMA
from tensorbench_shapes.entries import Entry, with_unique_labels
from tensorbench_shapes.inputs import error_context, read_text
from tensorbench_shapes.layer import DIRECTION_NAMES, Algorithm, Layer, benchmark_name
from tensorbench_shapes.textproto import Message, enum_name

DISABLED = "DISABLED_"
SIGNED = tb.Uniform(-1, 1)

MAX_CONFIG_BYTES = 4096
"""This limits a parsed config, because every overlay copies its reference with its label. A real
config takes about a hundred bytes.
"""


def read_benchmarks(path: str | Path) -> list[Entry]:
    """Return an entry for each `convolution_benchmark` of the file."""
    with error_context(path):
        text = read_text(path)
        if re.search(r"^[ \t]*convolution_test\b", text, re.MULTILINE):
            raise ValueError("it holds tests, which are for: tensorbench check --proto_path")
        configs = SCHEMA.parse("Benchmarks", text).convolution_benchmark
        if not configs:
            raise ValueError("it holds no convolution_benchmark")
        return with_unique_labels(
            _entry(config, config.label or f"entry{number}", SIGNED)
            for number, config in enumerate(configs, 1)
        )


def read_tests(path: str | Path) -> list[Entry]:
    """Return an entry for each test's reference, followed by one for each of its overlays."""
    with error_context(path):
        tests = SCHEMA.parse("Tests", read_text(path)).convolution_test
        if not tests:
            raise ValueError("it holds no convolution_test")
        return with_unique_labels(
            entry for number, test in enumerate(tests, 1) for entry in _entries_of(test, number)
        )


def _entries_of(test: Message, number: int) -> Iterator[Entry]:
    label = test.reference.label or f"entry{number}"
    low = test.values_lower_bound
    high = test.values_upper_bound if test.HasField("values_upper_bound") else 1.0
    if not (low <= high and math.isfinite(high - low)):
        raise ValueError(f"{label}: the bounds {low:g} and {high:g} are not a finite range")
    values = tb.Uniform(low, high)
    yield _entry(test.reference, label, values)
    for index, overlay in enumerate(test.test, 1):
        config = _overlaid(test.reference, overlay)
        entry = _entry(config, f"{label}_{overlay.label or f'test{index}'}", values)
        yield entry._replace(enabled=False) if overlay.label.startswith(DISABLED) else entry


def _overlaid(reference: Message, overlay: Message) -> Message:
    """Return the reference with the overlay's fields merged in.

    This is protobuf's merge, except that a list replaces a list, and that strides and a format
    replace one another.
    """
    merged = copy.deepcopy(reference)
    for part in ("input", "filter", "output", "convolution"):
        for field, _ in getattr(overlay, part).ListFields():
            is_layout = field.name in ("format", "stride")
            for name in ("format", "stride") if is_layout else (field.name,):
                getattr(merged, part).ClearField(name)
    merged.MergeFrom(overlay)
    return merged


def _entry(config: Message, label: str, values: tb.Uniform) -> Entry:
    problem: tb.Problem | tb.Unsupported
    with error_context(label):
        if config.ByteSize() > MAX_CONFIG_BYTES:
            raise ValueError(f"its label and lists take more than {MAX_CONFIG_BYTES} bytes")
        direction, algorithm = _algorithm(config)
        try:
            problem = _layer(config, direction, algorithm, values)
        except tb.Unsupported as reason:
            problem = reason
    return Entry(benchmark_name(direction, label), problem, not label.startswith(DISABLED))


def _algorithm(config: Message) -> tuple[str, Algorithm]:
    """Return the config's direction, and the algorithm that it asks for."""
    field = config.WhichOneof("choice")
    if field is None:
        raise ValueError(
            "it needs fwd_algo, bwd_data_algo, bwd_filter_algo, all_algos or find_algo"
        )
    for direction, name in DIRECTION_NAMES.items():
        if enum_name(config, field).startswith(f"CONVOLUTION_{name}"):
            if field == "all_algos":
                return direction, "all"
            return direction, "find" if field == "find_algo" else getattr(config, field)
    raise ValueError(f"{field} needs a direction")


def _layer(config: Message, direction: str, algorithm: Algorithm, values: tb.Uniform) -> Layer:
    convolution = config.convolution
    x, w = (_tensor(name, getattr(config, name), values) for name in ("input", "filter"))

    def filled(given: Sequence[int], default: int) -> list[int]:
        return [*given, *[default] * (len(x.shape) - 2 - len(given))]

    def layer(y: tb.Tensor | None) -> Layer:
        has_compute_type = convolution.HasField("compute_mode")
        default_math = enum_name(convolution, "math_type") == "DEFAULT_MATH"
        return Layer(
            x,
            w,
            direction,
            y=y,
            padding=filled(convolution.pad, 0),
            stride=filled(convolution.filter_stride, 1),
            dilation=filled(convolution.dilation, 1),
            groups=convolution.group_count or 1,
            flipped=enum_name(convolution, "mode") == "CONVOLUTION",
            alpha=1 - config.one_minus_alpha,
            beta=config.beta,
            compute_type=_dtype(convolution, "compute_mode") if has_compute_type else None,
            math="default" if default_math else "tensor_op",
            algorithm=algorithm,
            workspace_limit=config.workspace_limit if config.HasField("workspace_limit") else None,
        )

    output = copy.deepcopy(config.output)
    if not output.dimension:
        output.dimension.extend(layer(None).y.shape)
    if not output.HasField("data_type"):
        output.data_type = config.input.data_type
    if not (output.HasField("format") or output.stride):
        output.format = config.input.format
    return layer(_tensor("output", output, values))


def _tensor(name: str, tensor: Message, values: tb.Uniform) -> tb.Tensor:
    with error_context(name):
        if not 3 <= len(tensor.dimension) <= 5:
            raise ValueError(f"it needs 3 to 5 dimensions, and has {len(tensor.dimension)}")
        if not tensor.HasField("data_type"):
            raise ValueError("it needs a data_type")
        if tensor.HasField("format") == bool(tensor.stride):
            raise ValueError("it needs either a format or strides")
        packed = tb.Tensor(tensor.dimension, _dtype(tensor, "data_type"), values)
        if tensor.stride:
            return replace(packed, strides=tuple(tensor.stride))
        if (format_name := enum_name(tensor, "format")) not in FORMATS:
            raise tb.Unsupported(f"tensorbench does not run the format {format_name}")
        return replace(packed, strides=Layer.strides_of(packed.shape, FORMATS[format_name]))


def _dtype(message: Message, field: str) -> str:
    if (name := enum_name(message, field)) not in DATA_TYPES:
        raise tb.Unsupported(f"tensorbench does not run the type {name}")
    return DATA_TYPES[name]
