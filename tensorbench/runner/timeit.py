"""`tensorbench.timeit` and `sweep`: a user's own functions, on the user's own arguments."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

from tensorbench.api import CPU, Unsupported
from tensorbench.api import axes as axis_values
from tensorbench.functions.arguments import Arguments, Function
from tensorbench.functions.both_passes import COTANGENTS
from tensorbench.functions.differentiation import with_cotangents
from tensorbench.functions.figures import BACKWARD, PEAK
from tensorbench.functions.given import Given, Position, split
from tensorbench.functions.inspection import CheckSettings
from tensorbench.functions.keywords import (
    Count,
    Functions,
    Keywords,
    by_name,
    check_settings,
    count_at,
    kwargs_at,
    math_by_name,
    plain,
    points_of,
    require,
    require_number,
    require_rotatable,
)
from tensorbench.functions.problem import Work
from tensorbench.functions.run import FunctionRun
from tensorbench.functions.state import State
from tensorbench.functions.tolerances import Tolerance
from tensorbench.host import resources
from tensorbench.measure.arrays import Arrays, Libraries
from tensorbench.plan.request import make_request
from tensorbench.report.render.notebook import progress_bar
from tensorbench.results import revisions
from tensorbench.results.key import Key, Place
from tensorbench.results.record import Record
from tensorbench.results.sweeps import described
from tensorbench.runner import machine
from tensorbench.runner.plugins import load_catalog
from tensorbench.runner.results import Results
from tensorbench.runner.thread_limits import ONE_AT_A_TIME, limited_cpus, limited_pools

_catalog = cache(load_catalog)


def timeit(
    functions: Functions,
    *arguments: Any,
    kwargs: Keywords = None,
    reference: Function | None = None,
    math: str | Mapping[Any, str | None] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    check: Callable[..., object] | bool | None = None,
    inplace: Position | Iterable[Position] = (),
    backward: bool = False,
    flops: Count = None,
    bytes: Count = None,
    threads: int | None = None,
    cold: bool = False,
    budget: float | None = None,
    name: str = "timeit",
    label: str | None = None,
) -> Results:
    """Check and time functions on these arguments, in this process and in turns.

    `functions` is a callable, a list, or a dict from names to callables. NumPy, CuPy, PyTorch and
    JAX arrays are copied, in any container, so yours never change. Modules are used as they are,
    and their state is put back. A wrong or raising function is a row of the results.

    kwargs: the functions' keyword arguments, which are treated as the others are.
    reference: gives the right answer, from float64 copies if it takes them. By default it is the
        first function, which is then the baseline. One function alone is unchecked.
    math: "tf32", "float16", "bfloat16" or "float8", or a dict of those by function. A function may
        then round so, and return that type.
    rtol, atol: replace the derived bound by `allclose`'s. Each may be a tuple or a dict in the form
        of the result, with None for the derived bound.
    check: `check(output, expected)` replaces the comparison, and gets the call's `arguments` if it
        has a parameter of that name. False leaves the rows unchecked.
    inplace: the positions or keywords of the arguments that the functions overwrite.
    backward: for PyTorch and JAX, checks the gradients too, and times both passes.
    flops, bytes: the work of one call. By default there are no FLOPs, and the bytes count each
        array argument, each result and each of the first function's weights once.
    threads: limits the pools of BLAS, OpenMP, Numba and PyTorch, and on Linux the CPUs too.
    cold: on the CPU, rotates the arrays through more memory than the caches hold.
    budget: the seconds to spend on the whole comparison.
    name, label: the benchmark's name, and the revision's, in a results file.
    """
    return sweep(
        functions,
        lambda: arguments,
        {},
        kwargs=kwargs,
        reference=reference,
        math=math,
        rtol=rtol,
        atol=atol,
        check=check,
        inplace=inplace,
        backward=backward,
        flops=flops,
        bytes=bytes,
        threads=threads,
        cold=cold,
        budget=budget,
        name=name,
        label=label,
    )


def sweep(
    functions: Functions,
    make_arguments: Callable[..., Sequence[Any]],
    axes: Mapping[str, Iterable[Any]],
    *,
    kwargs: Keywords = None,
    reference: Function | None = None,
    math: str | Mapping[Any, str | None] | None = None,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    check: Callable[..., object] | bool | None = None,
    inplace: Position | Iterable[Position] = (),
    backward: bool = False,
    flops: Count = None,
    bytes: Count = None,
    threads: int | None = None,
    cold: bool = False,
    budget: float | None = None,
    name: str = "timeit",
    label: str | None = None,
) -> Results:
    """Do what `timeit` does on the tuple `make_arguments(**point)`, at every point of `axes`.

    `kwargs`, `flops` and `bytes` may be functions of the point. If it is interrupted or raises, the
    exception's `results` holds the points that were finished.
    """
    points = points_of(axes)
    require("make_arguments", make_arguments, callable(make_arguments), "a function")
    require_number("budget", budget, 1e-9)
    require_number("threads", threads, 1, whole=True)
    threads = threads and int(threads)  # The thread pools take no NumPy integer.
    require("backward", backward, isinstance(backward, bool), "True or False")
    require("cold", cold, isinstance(cold, bool), "True or False")
    settings = check_settings(reference, rtol, atol, check, inplace)
    named = by_name(functions)
    settings = replace(settings, math=math_by_name(math, named))
    with ONE_AT_A_TIME, ExitStack() as stack:
        now = _catalog().devices[CPU].host_clock.now
        started = now()
        job = _Sweep(axis_values.label(name), named, settings, threads, cold, backward)
        stack.enter_context(job.keeping_results(label))
        stack.enter_context(limited_pools(_catalog(), threads))
        show = stack.enter_context(progress_bar(len(points)))
        for done, point in enumerate(points):
            given = make_arguments(**point)
            require("make_arguments' result", given, isinstance(given, tuple | list), "a tuple")
            work = Work(count_at("flops", flops, point), count_at("bytes", bytes, point))
            share = budget and (started + budget - now()) / (len(points) - done)
            job.measure(point, given, kwargs_at(kwargs, point), work, share, partial(show, done))
    return job.results(label)


class _Sweep:
    """Measures the points of a sweep one at a time, and gathers their records."""

    def __init__(
        self,
        name: str,
        functions: Mapping[str, Function],
        settings: CheckSettings,
        threads: int | None,
        cold: bool,
        backward: bool,
    ) -> None:
        self._name, self._functions, self._backward = name, functions, backward
        self._inplace, self._threads, self._cold = settings.inplace, threads, cold
        self._catalog = _catalog()
        self._libraries = Libraries(self._catalog.libraries.values())
        self._request = make_request("run", [], [], [], self._catalog)
        # An answer is wanted in seconds, so a device spends on its figures what --quick would.
        quick = {o.name: o.quick for o in self._catalog.options.values() if o.quick is not None}
        options = self._request.options.replacing(**quick, cold=cold)
        self._run = FunctionRun(
            functions, settings, options, partial(limited_cpus, self._catalog, threads)
        )
        self._records: list[Record] = []
        self._seen: Counter[str] = Counter()
        self._devices: dict[Place, dict[str, Any]] = {}

    @contextmanager
    def keeping_results(self, label: str | None) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self._records:
                vars(error)["results"] = self.results(label)
                error.add_note("The finished points are in this exception's `results`.")
            raise

    def measure(
        self,
        point: Mapping[str, Any],
        positional: Sequence[Any],
        kwargs: Mapping[str, Any],
        work: Work,
        budget: float | None,
        progress: Callable[[float], object],
    ) -> None:
        """Check and time the functions at one point, and add a record for each."""
        run = self._run
        if self._backward:
            inplace = [position for position in self._inplace if position != COTANGENTS]
            given = Given(positional, kwargs, inplace, self._libraries)
            with self._on_device(run, given) as (_, arguments):
                run, cotangents = run.with_backward(arguments)
            del arguments  # It holds a copy of the weights.
            kwargs = with_cotangents(kwargs, cotangents)
        given = Given(positional, kwargs, self._inplace, self._libraries)
        with self._on_device(run, given) as (place, arguments):
            rotates = self._cold and arguments.arrays.device.is_host
            if rotates:
                require_rotatable(arguments)
            try:
                outcomes, nbytes = run.measure(arguments, work, budget, progress)
            except Unsupported as reason:
                raise ValueError(str(reason)) from None
        axes = {axis: plain(value) for axis, value in point.items()}
        parts = tuple((axis, axis_values.label(value)) for axis, value in axes.items())
        stem = Key(self._name, parts, place=place, keyword_n=True)
        self._seen[stem.problem] += 1
        for name in self._functions:
            key = replace(stem, backend=name, repeat=self._seen[stem.problem])
            record = Record(
                key,
                axes,
                nbytes,
                work.flops or 0,
                family=self._name,
                one_process=True,
                estimator="trimmed mean",
            )
            # Each case says so, since a test run's file joins calls of both kinds.
            record = replace(record, settings={"cold": True}) if rotates else record
            self._records.append(reduce(Record.after, outcomes[name], record))

    def results(self, label: str | None) -> Results:
        packages = [name for name in self._catalog.libraries if name in sys.modules]
        idle = dict.fromkeys(
            resources.usable_cpus(), 0.0
        )  # Measuring the load would take too long.
        here = machine.describe(packages, idle, list(self._devices.values()))
        here["revision"] = revisions.current(label)
        metrics = [BACKWARD, PEAK, *self._catalog.metrics.values()]
        return Results([here], self._request.settings(), described(self._records), metrics)

    @contextmanager
    def _on_device(self, run: FunctionRun, given: Given) -> Iterator[tuple[Place, Arguments]]:
        """Borrow the device of the arguments, and put the functions' state back afterwards."""
        with State(run.everything_called, given, self._libraries) as state:
            place = self._place(given, state)
            device = self._catalog.devices[place.kind]
            with device.borrowed(place.device or 0):
                arrays = Arrays(self._catalog.libraries.values(), device)
                yield place, Arguments(given, state, arrays)

    def _place(self, given: Given, state: State) -> Place:
        """Return where the arrays are: the arguments, or else the weights, or else the results."""
        for weight in state.all_weights():
            if weight.library.device(weight.array)[0] not in self._catalog.devices:
                what = weight.library.why_refused(weight.array) or "on an unknown device"
                raise TypeError(f"the weight {weight.name} is {what}, which cannot be timed")
        places = (
            self._devices_of(one.value for one in given.arrays)
            or self._devices_of(weight.array for weight in state.all_weights())
            or self._devices_of(self._first_results(given, state))
        )
        others = sorted(places - {(CPU, 0)})
        if len(others) > 1:
            listed = ", ".join(f"{kind}:{index}" for kind, index in others)
            raise ValueError(f"the arguments are on several devices: {listed}")
        if not others:
            return Place(threads=self._true_threads() or len(resources.usable_cpus()))
        ((kind, index),) = others
        if kind not in self._catalog.devices:
            raise ValueError(f"no plugin supplies the device of the arguments, {kind}")
        if (place := Place(kind, device=index)) not in self._devices:
            try:
                found = self._catalog.devices[kind].discover()[index]
            except Unsupported as reason:
                raise ValueError(str(reason)) from None
            self._devices[place] = {"kind": kind, "index": index, **found}
        return place

    def _true_threads(self) -> int | None:
        """Return the limit that was asked for, unless a loaded library could escape it."""
        libraries = self._catalog.libraries.values()
        has_own_pool = any(one.asynchronous and one.name in sys.modules for one in libraries)
        return self._threads if resources.CAN_PIN or not has_own_pool else None

    def _first_results(self, given: Given, state: State) -> list[Any]:
        """Return the results of the first function that gives any. No argument is an array."""
        positional, kwargs = split(given.rebuilt({}))
        for function in self._functions.values():
            try:
                return self._libraries.leaves(function(*positional, **kwargs))
            except Exception:
                continue  # It is called again when it is checked, and its row then has the error.
            finally:
                state.start_over()
        return []

    def _devices_of(self, values: Iterable[Any]) -> set[tuple[str, int]]:
        return {one.device(v) for v in values if (one := self._libraries.library_of(v))}
