"""The JSON of FlashInfer-Bench, with what SOL-ExecBench adds to it. Unknown keys are ignored."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

Name: TypeAlias = Annotated[str, Meta(min_length=1)]
Size: TypeAlias = Annotated[int, Meta(ge=0)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Kind = TypeVar("Kind")

Dtype: TypeAlias = Literal[
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float4_e2m1",
    "float4_e2m1fn_x2",
    "int64",
    "int32",
    "int16",
    "int8",
    "bool",
]


class Constant(Struct, tag="const"):
    value: Size


class Variable(Struct, tag="var"):
    pass


class Expression(Struct, tag="expr"):
    expression: str


class Tensor(Struct):
    dtype: Dtype
    shape: list[str | Size] | None = None
    """The names of its axes, or their sizes. A Python scalar has None."""

    description: str | None = None


class Definition(Struct):
    """An operation. The order of its inputs and outputs is that of a call's arguments."""

    name: Name
    axes: dict[str, Constant | Variable | Expression]
    inputs: dict[str, Tensor]
    outputs: Annotated[dict[str, Tensor], Meta(min_length=1)]
    reference: str
    op_type: str | None = None
    custom_inputs_entrypoint: str | None = None


class Random(Struct, tag="random"):
    pass


class Scalar(Struct, tag="scalar"):
    value: bool | int | float


class Stored(Struct, tag="safetensors"):
    path: Name
    tensor_key: Name


class Custom(Struct, tag="custom"):
    pass


class Tolerance(Struct):
    """SOL-ExecBench's tolerance, with its defaults."""

    max_atol: float = 1e-2
    max_rtol: float = 1e-2
    required_matched_ratio: Share | None = None
    required_match_ratio: Share = 0.99
    """Many of its own workloads spell the key so."""

    max_error_cap: float | None = None


class Workload(Struct):
    """The sizes of one problem, and where its inputs come from. One not listed is random."""

    uuid: Name
    axes: dict[str, Size]
    inputs: dict[str, Random | Scalar | Stored | Custom] = {}
    tolerance: Tolerance | None = None


class Trace(Struct):
    definition: Name
    workload: Workload


class Source(Struct):
    path: Name
    content: str | None = None
    """If this is empty, the source is the file of that path beside the solution's."""


class CompileOptions(Struct):
    """SOL-ExecBench's flags, with its defaults."""

    cflags: list[str] = []
    cuda_cflags: list[str] = msgspec.field(default_factory=lambda: ["-O3", "--use_fast_math"])
    ld_flags: list[str] = msgspec.field(default_factory=lambda: ["-lcuda"])


class Spec(Struct):
    entry_point: Annotated[str, Meta(pattern="^[^:]+::[^:]+$")]
    language: str | None = None
    """FlashInfer-Bench names one language, and SOL-ExecBench a list of `languages`."""

    languages: list[str] = []
    target_hardware: list[str] = []
    dependencies: list[str] = []
    destination_passing_style: bool = True
    binding: Literal["torch", "tvm-ffi"] | None = None
    compile_options: CompileOptions | None = None


class Solution(Struct):
    name: Name
    definition: Name
    spec: Spec
    sources: list[Source]
    author: str | None = None


def document(file: Path) -> Any:
    """Return the JSON in a file."""
    return _parsed(_text(file), file)


def lines(file: Path) -> Iterator[tuple[Any, str]]:
    """Yield the JSON on each line of a file that is not blank, and a name for that line."""
    for number, line in enumerate(_text(file).split("\n"), 1):
        if line.strip():
            yield _parsed(line, where := f"{file}:{number}"), where


def checked(data: Any, kind: type[Kind], where: Path | str) -> Kind:
    """Return JSON as that kind, or raise a ValueError that names the file and the key."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        raise ValueError(f"{where} is no {kind.__name__.lower()}: {error}") from None


def _text(file: Path) -> str:
    data = file.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError as error:
        raise ValueError(f"{file} is not Unicode text: {error}") from None


def _parsed(text: str, where: Path | str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{where} is not valid JSON: {error}") from None
