"""What passes between a worker and a solution's process.

A request is a pickle of a method's name and its arguments. A reply is a line of JSON, which is read
against a schema: nothing that a solution could have written is ever unpickled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from tensorbench.api import Options, Setup, Solution, Task, Tensor
from tensorbench.judging.weights import ConstantShapes
from tensorbench.results.outcomes import Count, NotNegative
from tensorbench.verify.operands import Role

LONGEST_TEXT = 1000
"""A reply's texts are cut to this many characters, which hold a compiler's error or a C++ name."""

DECLARATION = "pass --math {}"
"""How a lower precision is declared, for the message that suggests it."""

Text: TypeAlias = Annotated[str, Meta(max_length=LONGEST_TEXT)]


@dataclass(frozen=True)
class Instructions:
    """All that a solution's process is told. It holds no expected value, and no seed of inputs."""

    task: Task
    solution: Solution
    setup: Setup
    options: Options
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    roles: Sequence[Role]
    memory: Sequence[object]
    """The device's handle on each operand."""

    bytes: int
    numbers: Mapping[int, Any]
    """The arguments that are no arrays, by their positions."""

    output_kinds: Sequence[tuple[str, str]]
    """The library of each of the reference's results, and the kind of its dtype."""

    constants: ConstantShapes
    math: Sequence[str]
    resets_state: bool
    """Whether each call must start from what a first call on public inputs has left."""


class KernelRow(Struct):
    name: Text
    calls: Count
    ns: NotNegative


class Reply(Struct):
    """The answer to one request, of which each kind fills a few fields."""

    request: int
    status: Literal["ok", "skipped", "wrong", "failed"] = "ok"
    reason: Text = ""
    seconds: NotNegative | None = None
    method: Text = ""
    single_calls: bool = False
    copying: NotNegative = 0.0
    """The seconds of copying the results, if they are blank or had to be converted."""

    has_form: bool = True
    figures: dict[Text, NotNegative] = {}
    kernels: list[KernelRow] | None = None
    warnings: list[Text] = []
