"""This module reads a layer that is typed after `--conv`, with PyTorch's names and defaults."""

import re
from typing import Any

from tensorbench_shapes.dtypes import FLOATS, parse_dtype
from tensorbench_shapes.entries import Entry
from tensorbench_shapes.inputs import error_context, parse_integer
from tensorbench_shapes.layer import DIRECTION_NAMES, Layer, benchmark_name, describe

MAX_CHARACTERS = 1000
"""A spec with every key takes about 150 characters, and splitting one takes quadratic time."""

KEYS = ("x", "w", "padding", "stride", "dilation", "groups", "dtype", "layout", "direction")
KEY_ALIASES = {"input": "x", "weight": "w", "memory_format": "layout"}

LAYOUTS = {
    **dict.fromkeys(["nchw", "ncdhw", "contiguous_format"], "nchw"),
    **dict.fromkeys(["nhwc", "ndhwc", "channels_last", "channels_last_3d"], "nhwc"),
}
DIRECTIONS = {
    **{direction: direction for direction in DIRECTION_NAMES},
    **{name.lower(): direction for direction, name in DIRECTION_NAMES.items()},
    **dict(zip(("fprop", "dgrad", "wgrad"), DIRECTION_NAMES, strict=True)),
}


def read_spec(spec: str) -> list[Entry]:
    """Return the layer of a spec such as `x=32x64x56x56,w=64x64x3x3,padding=1`.

    There is an entry for each of the three directions, unless the spec names one.
    """
    with error_context(repr(spec)):
        fields = _fields(spec)
        x, w = parse_numbers("x", fields["x"]), parse_numbers("w", fields["w"])
        keywords: dict[str, Any] = {
            key: _one_or_each(key, fields[key]) for key in ("stride", "dilation") if key in fields
        }
        if not (groups := fields.get("groups", "1")).isdecimal():
            raise ValueError(f"groups is a whole number, not {groups!r}")
        padding = parse_padding(fields.get("padding", "0"), w[2:], **keywords)
        return _entries(x, w, fields, padding=padding, groups=parse_integer(groups), **keywords)


def _entries(x: list[int], w: list[int], words: dict[str, str], **geometry: Any) -> list[Entry]:
    dtype = parse_dtype(words.get("dtype", "float32"))
    if dtype not in FLOATS:
        raise ValueError(f"dtype is one of {', '.join(FLOATS)}, not {words['dtype']!r}")
    layout = _choose("layout", words.get("layout", "nchw"), LAYOUTS)
    one = words.get("direction")
    directions = [_choose("direction", one, DIRECTIONS)] if one else DIRECTION_NAMES
    layers = [Layer(x, w, each, dtype=dtype, layout=layout, **geometry) for each in directions]
    return [Entry(benchmark_name(each.direction, describe(each)), each) for each in layers]


def _choose(key: str, word: str, meanings: dict[str, str]) -> str:
    """Return what a word means for the key, or raise ValueError with the words that it takes."""
    if meaning := meanings.get(word.lower().removeprefix("torch.")):
        return meaning
    raise ValueError(f"{key} is one of {', '.join(dict.fromkeys(meanings.values()))}, not {word!r}")


def _fields(spec: str) -> dict[str, str]:
    """Split a spec into its keys and values. A comma inside brackets belongs to a value."""
    if len(spec) > MAX_CHARACTERS:
        raise ValueError(f"it is longer than {MAX_CHARACTERS} characters")
    fields: dict[str, str] = {}
    for field in re.split(r",(?![^(\[]*[)\]])", spec.lower().strip(", ")):
        key, equals, value = (part.strip(" '\"") for part in field.partition("="))
        key = KEY_ALIASES.get(key, key)
        if key not in KEYS or not equals:
            raise ValueError(f"expected KEY=VALUE with one of {', '.join(KEYS)}, not {field!r}")
        if key in fields:
            raise ValueError(f"{key} is given twice")
        fields[key] = value
    if missing := [key for key in ("x", "w") if key not in fields]:
        raise ValueError(f"it needs {' and '.join(missing)}, as in x=32x64x56x56,w=64x64x3x3")
    return fields


def parse_numbers(key: str, text: str) -> list[int]:
    """Return the numbers of `2x1` or `(2, 1)`. `key` names the value in an error."""
    parts = [part.strip() for part in re.split("[x,]", text.strip("()[],"))]
    if not all(part.isdecimal() for part in parts):
        raise ValueError(f"{key} takes whole numbers joined by x, not {text!r}")
    return [parse_integer(part) for part in parts]


def _one_or_each(key: str, text: str) -> int | list[int]:
    numbers = parse_numbers(key, text)
    return numbers[0] if len(numbers) == 1 else numbers


def parse_padding(
    text: str, filter_shape: list[int], stride: int | list[int] = 1, dilation: int | list[int] = 1
) -> int | list[int]:
    """Return the padding that numbers, `valid` or `same` stand for, as PyTorch reads them."""
    if text != "same":
        return 0 if text == "valid" else _one_or_each("padding", text)
    if stride not in (1, [1] * len(filter_shape)):
        raise ValueError("padding=same needs a stride of 1")
    steps = [dilation] * len(filter_shape) if isinstance(dilation, int) else dilation
    totals = [(n - 1) * step for n, step in zip(filter_shape, steps, strict=False)]
    if any(total % 2 for total in totals):
        raise ValueError("padding=same would be uneven for this filter; give a number")
    return [total // 2 for total in totals]
