"""What a format tells `tensorbench judge`: its problems, and the solutions of each.

The command's own process only reads files. It never runs a problem or a solution, and loads no
array library. Tasks and solutions are pickled for the processes that do.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

from tensorbench.api.axes import Value
from tensorbench.api.errors import Unsupported
from tensorbench.api.problem import Array, ArrayModule


@dataclass(frozen=True)
class Setup:
    """Where, and from which seed, a task or a solution is to make something."""

    device: str
    """The device as PyTorch spells it: `cpu`, or such as `cuda:0`."""

    description: Mapping[str, Any] = field(default_factory=dict)
    """What the device's `discover` said of it. For the CPU, it is empty."""

    options: Mapping[str, Any] = field(default_factory=dict)
    """The options of the run, such as `dtype`."""

    seed: int = 0
    """A reference and its solutions get the same. That of the inputs is another, and secret."""

    cache: Path | None = None
    """A solution's folder for what it builds, which is kept for any with the same `content`."""


class Task(ABC):
    """One problem of a format, at one size. Its code is trusted."""

    name: str
    """The `benchmark` of its cases."""

    axes: Mapping[str, Value] = MappingProxyType({})
    family: str | None = None

    facts: Mapping[str, Any] = MappingProxyType({})
    """Plain data that each of its cases gets among its `facts`, as for an export."""

    files: Sequence[Path] = ()
    """The files that it was read from. No output replaces them, and `--resume` sees their edits."""

    modules: Sequence[str] = ("torch",)
    """What to import before the solutions' processes are forked. None of it may use a GPU."""

    fixed: Collection[int] = ()
    """The positions of the inputs that must not be negated or rescaled, such as a mask."""

    matched_share: float = 1.0
    """The share of the elements that the format's own check needs to be close."""

    @abstractmethod
    def reference(self, setup: Setup) -> Callable[..., Any]:
        """Return the function or module that gives the right answer, or raise Unsupported."""

    @abstractmethod
    def inputs(self, setup: Setup) -> Sequence[Any]:
        """Draw the arguments of a call on the device. Only their values may depend on the seed."""

    @abstractmethod
    def is_close(self, xp: ArrayModule, actual: Array, expected: Array, setup: Setup) -> Array:
        """Return which elements the format's own check accepts. Both are flat, and in float64."""

    def has_form(self, returned: object, setup: Setup) -> bool:
        """Return whether the format's own check could compare such a result, as by its class."""
        return True

    def compiled(self, setup: Setup) -> Callable[..., Any]:
        """Return the reference under its library's compiler, for `--compiled`."""
        raise Unsupported("its format has no compiler")

    def prepare(self, setup: Setup) -> None:  # noqa: B027
        """Set up a process for this task, as by turning autograd off. No solution is loaded yet."""


class Solution(ABC):
    """One solution of a task. Only `why_skipped` is called outside a process of its own."""

    name: str
    """The `backend` of its case."""

    content: str
    """All of its source, and whatever else shapes its build."""

    facts: Mapping[str, Any] = MappingProxyType({})
    files: Sequence[Path] = ()

    outputs: Literal["returned", "passed", "zeroed"] = "returned"
    """Whether it returns its results, or gets arrays for them after its inputs, perhaps zeroed."""

    builds: bool = False
    """Whether `build` has work to do, which is then done ahead, on idle cores."""

    def why_skipped(self, setup: Setup) -> str | None:
        """Say why it cannot run here, as when its language or its GPU is not at hand."""
        return None

    def build(self, task: Task, setup: Setup) -> None:  # noqa: B027
        """Fill `setup.cache`, without using a GPU. Raise only if `load` would fail as well."""

    @abstractmethod
    def load(self, task: Task, setup: Setup) -> Callable[..., Any]:
        """Return its function or module, and build whatever `setup.cache` still lacks.

        The working folder is its own, and empty. Unsupported makes the case a skip.
        """


class Format(ABC):
    """A way to keep problems and solutions in files, offered through `tensorbench_formats`."""

    name: str

    @abstractmethod
    def read(
        self, problems: Path, solutions: Sequence[Path]
    ) -> Sequence[tuple[Task, Sequence[Solution]]] | None:
        """Return each task with its solutions, or None if `problems` is not of this format.

        A ValueError becomes the user's one line of error.
        """
