"""What runs in a solution's own process: it loads the solution, and calls and times it on request.

The solution can change any of this, so the worker checks every result and bounds every time.
"""

import os
import pickle
import re
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import msgspec

from tensorbench.api import (
    Approximate,
    Array,
    Returning,
    Setup,
    Solution,
    Task,
    Tensor,
    Timer,
    WrongResult,
)
from tensorbench.api.pieces import bits_of
from tensorbench.functions.arguments import Arguments
from tensorbench.functions.given import Given
from tensorbench.functions.inspection import OnlyInputs
from tensorbench.functions.state import State
from tensorbench.judging.inputs import public_inputs
from tensorbench.judging.messages import DECLARATION, LONGEST_TEXT, Instructions, KernelRow, Reply
from tensorbench.judging.weights import with_other_constants
from tensorbench.measure.arrays import Arrays, from_real
from tensorbench.measure.candidate import Candidate, Settings
from tensorbench.measure.failures import outcome_of
from tensorbench.measure.kernels import BoundKernel
from tensorbench.registry.catalog import Catalog
from tensorbench.results.key import Place
from tensorbench.verify.checker import Checker
from tensorbench.verify.rules import Rules

BUILD_NICENESS = 19
"""A build gets the lowest priority, so that it takes only the cores that timing leaves idle."""

Fields = dict[str, Any]


def serve(catalog: Catalog, channel: socket.socket) -> None:
    """Answer the worker's requests until it ends this process."""
    child, requests = Child(catalog), channel.makefile("rb")
    while requests.peek(1):
        number, method, arguments = pickle.load(requests)
        try:
            reply = Reply(number, **(getattr(child, method)(*arguments) or {}))
        except BaseException as error:  # Even `sys.exit()` is only the solution's failure.
            outcome = outcome_of(error)
            status: Any = outcome.status
            reply = Reply(number, status, _text(_compilers_error(error) or outcome.reason))
        for stream in sys.stdout, sys.stderr:
            with suppress(Exception):
                stream.flush()
        channel.sendall(msgspec.json.encode(reply) + b"\n")


class Child:
    """The methods that a worker may ask for, in the order in which it does."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._for_life, self._timing = ExitStack(), ExitStack()
        self._timer: Timer | None = None
        self._harness: list[tuple[str, Any, str, object]] = []

    def build(self, task: Task, solution: Solution, setup: Setup) -> None:
        os.nice(BUILD_NICENESS)
        solution.build(task, setup)

    def open(self, place: Place, task: Task, setup: Setup) -> None:
        """Start the device, which can be done while another solution is loaded."""
        self._device = self._catalog.devices[place.kind]
        self._for_life.enter_context(self._device.borrowed(place.device or 0))
        self._arrays = Arrays(self._catalog.libraries.values(), self._device)
        task.prepare(setup)

    def attach(self, instructions: Instructions) -> Fields:
        """Map the operands, and get ready to time a kernel that does nothing."""
        self._told = told = instructions
        device, handles = self._device, iter(told.memory)
        problem = OnlyInputs(told.inputs)
        problem.outputs, problem.bytes = told.outputs, told.bytes
        roles = [r._replace(allocate=lambda _: device.attach(next(handles))) for r in told.roles]
        self._checker = Checker(problem, device, 0, Rules(problem, declaration=DECLARATION), roles)
        operands = self._checker.operands
        self._arguments = self._around([operand.array for operand in operands.inputs])
        if told.solution.outputs == "returned":
            blank = [device.xp.zeros_like(output.array) for output in operands.outputs]
            self._use(BoundKernel(Returning(lambda: blank), operands, self._arrays))
        else:
            self._use(BoundKernel(lambda: None, operands, self._arrays))
        if told.solution.outputs == "zeroed":
            operands.also_restore(self._zero_outputs)
        return self.warm_up()

    def load(self) -> None:
        told, operands = self._told, self._checker.operands
        self._use(BoundKernel(lambda: None, operands, self._arrays))  # This frees the blanks.
        self._arrays.make_room(told.bytes)
        self._harness = list(self._functions_of_harness())
        make = partial(told.solution.load, told.task, told.setup)
        function = with_other_constants(make, told.constants, told.setup.seed, self._arrays)
        outputs = [] if told.solution.outputs == "returned" else self._passed_outputs()
        if told.resets_state:
            self._arrays.wait(function(*public_inputs(told.task, told.setup), *outputs))
            self._state = State([function], Given([], {}, (), self._arrays), self._arrays)
        call = partial(function, *self._arguments, *outputs)
        is_returned = told.solution.outputs == "returned"
        kernel = Approximate(Returning(call), told.math) if is_returned else call
        self._use(BoundKernel(kernel, operands, self._arrays))
        self._device.synchronize()

    def load_with_own_weights(self) -> None:
        """Load the solution anew, as its format would."""
        self._told = replace(self._told, constants={}, resets_state=False)
        self.load()

    def call(self, calls: int) -> Fields:
        """Make calls, and leave the results in the outputs. Once warm, all calls are timed ones."""
        seconds = None
        if self._timer:
            seconds = self._timer.seconds(calls)
        else:
            self._checker.operands.restore()
            self._device.synchronize()
            self._kernel.call()
        self._device.synchronize()
        returned, start = self._kernel.returned, self._device.host_clock.now()
        self._kernel.collect()
        self._device.synchronize()
        copying = self._device.host_clock.now() - start
        return {
            "seconds": seconds,
            "method": self._timer.method if self._timer else "",
            "copying": 0.0 if self._harness and self._is_like_outputs(returned) else copying,
        }

    def describe_result(self) -> Fields:
        """Say whether the format would take the latest result at all, whatever its values."""
        told, returned = self._told, self._kernel.returned
        has_types = all(one.dtype == to.dtype or not one.ndim for one, to in self._paired(returned))
        is_passed = told.solution.outputs != "returned"
        return {"has_form": is_passed or (has_types and told.task.has_form(returned, told.setup))}

    def reset_state(self) -> None:
        self._state.start_over()
        self._device.synchronize()

    def warm_up(self) -> Fields:
        self.refuse_tampering()
        self._timing.close()
        self._device.warm_up(self._workload)
        self._timer = timer = self._timing.enter_context(self._device.timer(self._workload))
        return {"method": timer.method, "single_calls": timer.single_calls}

    def figures(self, seconds: float) -> Fields:
        self.refuse_tampering()
        found: Fields = dict(self._device.measure_figures(self._workload, seconds))
        rows = found.pop("kernels", None)
        return {
            "figures": {k: float(v) for k, v in found.items() if not isinstance(v, Sequence)},
            "kernels": rows and [KernelRow(_text(r["name"]), r["calls"], r["ns"]) for r in rows],
            "warnings": list(map(_text, self._workload.warnings)),
        }

    def _use(self, kernel: BoundKernel) -> None:
        self._timing.close()
        self._kernel, self._timer = kernel, None
        self._workload = Candidate(kernel, self._checker, Settings(self._told.options)).workload

    def _around(self, arrays: Sequence[Any]) -> list[Any]:
        """Return the arguments around these arrays. Inputs of a public seed give their form."""
        told, libraries = self._told, self._arrays
        drawn = public_inputs(told.task, told.setup)
        given = Given([told.numbers.get(*one) for one in enumerate(drawn)], {}, (), libraries)
        arguments = Arguments(given, State([len], given, libraries), libraries)
        return list(arguments.around(arrays))

    def _passed_outputs(self) -> list[Any]:
        outputs = zip(self._checker.operands.outputs, self._told.output_kinds, strict=True)
        return [
            self._catalog.libraries[library].wrap(from_real(output.array, kind), None)
            for output, (library, kind) in outputs
        ]

    def _is_like_outputs(self, returned: object) -> bool:
        """Return whether the results have the outputs' layouts and types, as for a plain copy."""
        return all(a.flags.c_contiguous and a.dtype == to.dtype for a, to in self._paired(returned))

    def _paired(self, returned: object) -> Iterator[tuple[Array, Tensor]]:
        """Pair the results with the outputs. Any overwritten inputs come first, and get none."""
        results = map(self._arrays.on_device, reversed(self._arrays.leaves(returned)))
        return zip(results, reversed(self._told.outputs), strict=False)

    def _zero_outputs(self) -> None:
        for output in self._checker.operands.outputs:
            bits_of(output.array)[...] = 0

    def _functions_of_harness(self) -> Iterator[tuple[str, Any, str, object]]:
        """Yield the functions and methods that time a call, each with its owner and its name."""
        packages = ("tensorbench", *(() if self._device.is_host else [self._device.xp.__name__]))
        for path, module in list(sys.modules.items()):
            # Looking into a lazy module would import it, and one of CuPy's takes half a second.
            if not path.startswith(packages) or type(module) is not ModuleType:
                continue
            owners: dict[str, Any] = {path: module}
            for name, value in vars(module).items():
                if isinstance(value, type) and value.__module__ == path:
                    owners[f"{path}.{name}"] = value
            for prefix, owner in owners.items():
                for name, value in vars(owner).items():
                    if callable(value) or isinstance(value, property):
                        yield prefix, vars(owner), name, value

    def refuse_tampering(self) -> None:
        """Catch the plain ways to patch the timer. Subtler ones are left to the worker's clock."""
        for prefix, attributes, name, value in self._harness:
            if attributes.get(name) is not value:
                raise WrongResult(f"it replaced {prefix}.{name}, which is part of the harness")


def _compilers_error(error: BaseException) -> str | None:
    """Return the first error in a build's log, whose start is only a long command line."""
    found = re.search(r"^(?:\S*/)?(\S+[(:]\d+\S* (?:fatal )?error\b.*)", str(error), re.MULTILINE)
    return found and f"it does not build: {found[1]}"


def _text(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()[:LONGEST_TEXT]
