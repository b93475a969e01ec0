"""A backend: a named set of implementations that run on one kind of device."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from tensorbench.api.axes import Axis, Value, label
from tensorbench.api.origin import modules_being_imported
from tensorbench.api.problem import Problem


@dataclass(frozen=True)
class Loop:
    """A kernel that loops natively: `fn(iterations)` does the operation that many times."""

    fn: Callable[[int], object]


@dataclass(frozen=True)
class Returning:
    """A kernel whose `run()` returns its outputs and leaves `out` alone. No copy is timed.

    They are NumPy, CuPy, PyTorch or JAX arrays, and asynchronous work on them is waited for.
    """

    run: Callable[[], object]


@dataclass(frozen=True)
class Approximate:
    """A kernel that admits to methods which err more than a plain sum, and so get wider bounds.

    A sum has bounds for "tf32", "fft", "winograd", "half-accumulation" and "half-reduction", and
    any problem for its `approximations`. The row names them.
    """

    kernel: Callable[[], object] | Loop | Returning
    methods: Sequence[str]


METHODS = ("tf32", "fft", "winograd", "half-accumulation", "half-reduction")
"""The methods that a kernel may declare on any problem."""

Kernel: TypeAlias = Callable[[], object] | Loop | Returning | Approximate
"""What an implementation returns. A plain callable does the operation once."""

Expander: TypeAlias = Callable[[Any, Mapping[str, Value], Mapping[str, Any]], Iterable[Value]]
SetUp = TypeVar("SetUp", bound=Callable[..., Kernel])


def methods_of(kernel: Kernel) -> Sequence[str]:
    """Return the approximate methods that a kernel declares."""
    return kernel.methods if isinstance(kernel, Approximate) else ()


@dataclass(frozen=True)
class Implementation:
    """A backend's set-up for one operation, and whether its kernel can use several threads."""

    set_up: Callable[..., Kernel]
    threaded: bool


class Emulation(NamedTuple):
    """A way to compute one product, with no loss of accuracy, from several of a narrower type."""

    name: str
    dtype: str
    products: int


class Backend:
    """Implementations of operations, offered through the `tensorbench_backends` hook.

    A file given to `-p` needs no hook: without one, it offers the backends at its top level.

    `default=False` makes it run only when `--backend` names it. `requires` lists the top-level
    modules it needs, and `install` says how to get them. `precompile=True` says that its
    set-ups keep what they compile on disk, so that other processes may run them ahead, in parallel.
    """

    def __init__(
        self,
        name: str,
        device: str = "cpu",
        *,
        default: bool = True,
        requires: Iterable[str] = (),
        install: str | None = None,
        precompile: bool = False,
    ) -> None:
        if not name or label(name) != name or "," in name:
            raise ValueError(f"a backend's name cannot hold '/', ':', ',' or blanks: {name!r}")
        self.name = name
        self.device = device
        self.default = default
        self._requires = tuple(requires)
        self._install = install
        self._precompile = precompile
        self._implementations: dict[str | type[Problem], Implementation] = {}
        self._axes: list[tuple[Axis, frozenset[str | type[Problem]] | None]] = []
        self._expanders: dict[tuple[str, Value], Expander] = {}
        self._emulations: dict[tuple[str, Value], Emulation] = {}
        self._authors = modules_being_imported()[:1]

    def implements(
        self, name: str | type[Problem], *, threaded: bool = False
    ) -> Callable[[SetUp], SetUp]:
        """Register `set_up(problem, *inputs, *outputs)`, which returns the kernel to time.

        `name` is an operation's name, or its class. With a class, the kernel never gets another
        plugin's problem of the same name.
        """

        def register(set_up: SetUp) -> SetUp:
            if name in self._implementations:
                raise ValueError(f"the backend {self.name} implements {_name_of(name)} twice")
            self._implementations[name] = Implementation(set_up, threaded)
            self._authors += modules_being_imported()[:1]
            return set_up

        return register

    def axis(
        self,
        name: str,
        values: Iterable[Value],
        *,
        default: Value | None = None,
        operations: Iterable[str | type[Problem]] | None = None,
        expand: Mapping[Value, Expander] | None = None,
        methods: Iterable[str] = (),
        emulates: Mapping[str, tuple[str, int]] | None = None,
    ) -> Self:
        """Multiply this backend's cases, of the given operations or all, by an axis.

        A value in `expand`, such as "all", stands for those that `function(problem, axes,
        options)` gives. That runs before the plan is frozen, in a process with the device open.
        A value in `methods` declares that method, as `Approximate` does, and its cases compete
        only with those that declare the same.

        `emulates={"split": ("float16", 3)}` says that with the value "split", one product is
        computed from three of float16. `--roofline` then uses a third of that type's ceiling.
        """
        self._expanders.update({(name, value): f for value, f in (expand or {}).items()})
        scope = None if operations is None else frozenset(operations)
        self._axes.append((Axis.declare(name, values, default, methods), scope))
        for value, (dtype, products) in (emulates or {}).items():
            self._emulations[name, value] = Emulation(value, dtype, products)
        return self

    def unavailable(self, options: Mapping[str, Any]) -> str | None:
        """Return why the backend cannot run here, or None if it can. An override must be cheap."""
        missing = [module for module in self._requires if find_spec(module) is None]
        if not missing:
            return None
        install = self._install or f"pip install {' '.join(missing)}"
        return f"it needs {' and '.join(missing)}; to install: {install}"

    def discover(self) -> Mapping[str, str]:
        """Return the versions of its libraries, for the header.

        An override runs in a short-lived process, so it may load the libraries. It raises
        Unsupported if the backend cannot run after all.
        """
        return {}


def is_written_in(backend: Backend, module: str) -> bool:
    """Return whether a module or package made the backend or gave it a kernel."""
    return any(f"{author.name}.".startswith(f"{module}.") for author in backend._authors)


def expanders_of(backend: Backend) -> Mapping[tuple[str, Value], Expander]:
    """Return the functions that expand a value such as `algo=all`, by axis and value."""
    return backend._expanders


def emulation_of(backend: Backend, variant: Mapping[str, Value]) -> Emulation | None:
    """Return the emulation that these values of the backend's axes select, if any."""
    return next(filter(None, map(backend._emulations.get, variant.items())), None)


def implementation_of(
    backend: Backend, problem: Problem, by_name: bool = True
) -> Implementation | None:
    """Return the implementation for the problem's class, or else, if `by_name`, for its name."""
    keys = [key for key in _keys_of(problem) if by_name or not isinstance(key, str)]
    found = (backend._implementations[key] for key in keys if key in backend._implementations)
    return next(found, None)


def _keys_of(problem: Problem) -> list[Any]:
    """Return what can stand for a problem's operation: its classes of that name, then the name."""
    classes = [one for one in type(problem).__mro__ if getattr(one, "name", None) == problem.name]
    return [*classes, problem.name]


def _name_of(operation: str | type[Problem]) -> str:
    return operation if isinstance(operation, str) else operation.name


def operations_of(backend: Backend) -> list[str]:
    """Return the names of the operations that a backend implements."""
    return list(dict.fromkeys(map(_name_of, backend._implementations)))


def precompiles(backend: Backend) -> bool:
    """Return whether a backend's set-ups may be run ahead, to fill its cache on disk."""
    return backend._precompile


def requirements_of(backend: Backend) -> tuple[str, ...]:
    """Return the top-level modules that a backend needs."""
    return backend._requires


def axes_of(backend: Backend, problem: Problem | None = None) -> list[Axis]:
    """Return the backend's axes that apply to the problem, or all of them without one."""
    keys = [] if problem is None else _keys_of(problem)
    return [
        axis
        for axis, scope in backend._axes
        if scope is None or not keys or scope.intersection(keys)
    ]
