"""This module finds the convolutions in an XLA log or an HLO module."""

import re
from collections.abc import Hashable, Iterator
from itertools import chain, pairwise

import tensorbench as tb
from tensorbench_shapes.entries import Entry, with_unique_labels
from tensorbench_shapes.hlo.instruction import CALL, END_OF_OPERANDS, EXPECTED, SHAPE, parse_hlo
from tensorbench_shapes.inputs import error_context, read_text
from tensorbench_shapes.layer import Layer, benchmark_name, describe
from tensorbench_shapes.options import hlo_files

SKIPPED_LABEL = "conv_hlo"
PADDED_INPUT = "on an input that includes the uneven padding"

MAX_CONTEXT = 2**18
"""At most this many characters on either side of an opcode belong to its instruction. Both sides
together stay under `instruction.MAX_CHARACTERS`.
"""

DEFINITION = re.compile(r"(?<![\w.-])(?P<name>[\w.-]++) = (?=\(*+[a-z]\w*+\[)")
BOUNDARY = re.compile(f"{DEFINITION.pattern}|{CALL.pattern}")
"""An instruction ends before the next match of this, not with its line, so it may be wrapped."""

BRACKET_OR_GAP = re.compile(r"[(){}\[\]]|(?<!,) (?!,)")
BARE_OPERAND = re.compile(r"(^|,)\s*+%?([\w.-]++)\s*+(?=,|$)")
LAST_OPERAND = re.compile(rf"(?<![\w.-])([\w.-]++){END_OF_OPERANDS.pattern}")
OTHER_TARGET = re.compile(r'custom_call_target=\\?"(?![\w$]*conv(?!ert))', re.IGNORECASE)


def read_hlo(source: str) -> list[Entry]:
    """Return each distinct convolution in a text, or in the file that the text names."""
    is_file = bool(hlo_files(source))
    place = source if is_file else "--hlo"
    with error_context(place):
        if not is_file and len(source.split()) == 1 and "(" not in source:
            raise ValueError(f"there is no file {source}")
        text = read_text(source) if is_file else source
        return with_unique_labels(_entries(text))


def _entries(text: str) -> Iterator[Entry]:
    """Yield the convolutions without repeats.

    A log may cut a line short, so a malformed one is a skip. It is an error only if no line can be
    read.
    """
    seen: set[Hashable] = set()
    errors: list[str] = []
    for number, instruction, reversed_filter in _convolutions(text):
        try:
            layer = parse_hlo(instruction, reversed_filter)
        except tb.Unsupported as reason:
            key: Hashable = _operands_and_window(instruction), str(reason)
            entry = Entry(SKIPPED_LABEL, tb.Unsupported(f"line {number}: {reason}"))
        except ValueError as error:
            errors.append(f"line {number}: {error}")
            yield Entry(SKIPPED_LABEL, tb.Unsupported(errors[-1]))
            continue
        else:
            differences = (PADDED_INPUT,) if layer.includes_padding else ()
            key = _identity(layer), differences
            label = benchmark_name(layer.direction, describe(layer))
            entry = Entry(label, layer, differences=differences)
        if key not in seen:
            seen.add(key)
            yield entry
    if not seen:
        raise ValueError(errors[0] if errors else _why_none(text))


def _why_none(text: str) -> str:
    if "stablehlo." in text:
        return 'it is StableHLO; JAX gives HLO with lower(...).as_text("hlo")'
    return f"it has no convolution: {EXPECTED}"


def _identity(layer: Layer) -> Hashable:
    return describe(layer), layer.direction, layer.x, layer.w, layer.y, layer.flipped, layer.alpha


def _operands_and_window(instruction: str) -> str:
    """Return the text that tells apart two convolutions that could not be made into layers."""
    return CALL.split(instruction, maxsplit=1)[-1].partition("dim_labels")[0]


def _convolutions(text: str) -> Iterator[tuple[int, str, bool]]:
    """Yield each convolution's line number, its text, and whether its filter is reversed.

    In that text, each operand's name is replaced by its shape.
    """
    shapes: dict[str, str] = {}
    reverses: dict[str, bool] = {}
    number, previous_end = 1, 0
    for boundary, following in pairwise(chain(BOUNDARY.finditer(text), [None])):
        assert boundary
        head = text[previous_end : boundary.end()]
        tail = text[boundary.end() : following.start() if following else None]
        number, previous_end = number + head.count("\n"), boundary.end()
        if name := boundary["name"]:
            shape = SHAPE.match(tail)
            shapes[name] = shape[0] if shape else ""
            reverses[name] = shape is not None and tail.startswith(" reverse(", shape.end())
        elif not OTHER_TARGET.search(tail := _to_last_attribute(tail[:MAX_CONTEXT])):
            last = LAST_OPERAND.search(tail)
            reversed_filter = last is not None and reverses.get(last[1], False)
            yield number, head[-MAX_CONTEXT:] + _with_shapes(tail, shapes), reversed_filter


def _to_last_attribute(tail: str) -> str:
    """Cut off the log's own text, which starts at a space outside brackets and beside no comma."""
    tail, depth = " ".join(tail.split()), 1
    for mark in BRACKET_OR_GAP.finditer(tail):
        depth += (mark[0] in "({[") - (mark[0] in ")}]")
        if mark[0] == " " and depth <= 0:
            return tail[: mark.start()]
    return tail


def _with_shapes(tail: str, shapes: dict[str, str]) -> str:
    """Replace the operands' names by the shapes with which earlier lines defined them."""
    end = END_OF_OPERANDS.search(tail)
    if end is None or SHAPE.match(tail):
        return tail
    operands, attributes = tail[: end.start()], tail[end.start() :]
    return BARE_OPERAND.sub(lambda bare: bare[1] + shapes.get(bare[2], ""), operands) + attributes
