"""One problem in a worker: its reference, its secret inputs, and the operands that it shares.

The reference and each solution go through the one sequence in turn, on one checker. So every right
answer is computed once.
"""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from tensorbench.api import Array, Options, Setup, Solution, Task, WrongResult
from tensorbench.functions.arguments import Arguments, BoundArguments
from tensorbench.functions.constants import Constant, listed
from tensorbench.functions.given import Given
from tensorbench.functions.holdings import Function
from tensorbench.functions.inspection import CheckSettings, inspect_functions
from tensorbench.functions.problem import Work
from tensorbench.functions.run import FunctionRun
from tensorbench.functions.state import State
from tensorbench.judging.differences import errors, is_accepted
from tensorbench.judging.faults import RANDOM_REFERENCE, Fault, Probe
from tensorbench.judging.inputs import FRESH, SEED_BITS, USUAL, Inputs, public_inputs
from tensorbench.judging.messages import DECLARATION, Instructions
from tensorbench.judging.plan import Itself
from tensorbench.judging.timing import Timed, timed
from tensorbench.judging.weights import ConstantShapes, constants_of, with_other_constants
from tensorbench.measure.arrays import Arrays
from tensorbench.measure.candidate import Settings
from tensorbench.measure.workload import Report
from tensorbench.results.outcomes import Measured
from tensorbench.verify.float8 import copy_of
from tensorbench.verify.operands import Role

MAY_NOT_OVERWRITE = "the reference leaves it as it is"
KEEPS_STATE = "it keeps a state, and each call starts from the one that a first call has left"


class PreparedTask:
    """A task that is ready for its solutions. Making it raises if the reference cannot run."""

    def __init__(
        self, task: Task, setup: Setup, options: Options, arrays: Arrays, report: Report
    ) -> None:
        self.task, self.arrays, self.device = task, arrays, arrays.device
        self.setup = setup = replace(setup, seed=secrets.randbits(SEED_BITS))
        self._options, self._report = options.replacing(kernels=True), report
        task.prepare(setup)
        self.inputs = Inputs(task, setup, arrays)
        self._function: Function
        self._constants: ConstantShapes
        self._probe_the_problem()
        if self._constants:
            del self._function  # Its weights may be large.
            make = partial(task.reference, setup)
            self._function = with_other_constants(make, self._constants, setup.seed, arrays)
        self._make_checker()
        self.resets_state = bool(self._arguments.state.remarks(self._function))
        """Whether a call changes the next one's result, unless the module's state is put back."""
        if self.resets_state:
            # What a solution sets up in its first call would otherwise be part of every time.
            self._arguments.state.start_over()
            arrays.wait(self._function(*public_inputs(task, setup)))
            self._make_checker()
        self.reference = self._time_even_if_unstable()

    @property
    def seeds(self) -> dict[str, int]:
        return {"weights": self.setup.seed, "inputs": self.inputs.seed}

    @property
    def solutions_options(self) -> Options:
        """The options by which a solution is timed as the reference was."""
        options = self._options
        if timing := self.device.common_timing({self.reference.method}):
            options = options.replacing(timing=timing)
        return options

    def settings(self, report: Report) -> Settings:
        new_values = self.inputs.new_values()
        return Settings(self._options, report=report, has_rivals=True, new_values=new_values)

    def instructions(self, solution: Solution, setup: Setup) -> Instructions:
        problem = self.checker.problem
        return Instructions(
            self.task,
            solution,
            setup,
            self.solutions_options,
            problem.inputs,
            problem.outputs,
            self._roles,
            self._memory,
            problem.bytes,
            self._numbers,
            self._output_kinds[len(self._output_kinds) - len(problem.outputs) :],
            self._constants,
            self.math_of(solution),
            self.resets_state,
        )

    def as_the_format_sees(self, call: Callable[[], object], own_weights: bool) -> dict[str, Any]:
        """Make a call on the first values, and return the facts that the format itself would."""
        expected = self._expected_with_own_weights if own_weights else self._expected
        compared = self.device.xp, self._results_of(call), expected
        found = errors(*compared)
        return {
            "format_accepts": not found.largest or is_accepted(self.task, self.setup, *compared),
            "max_absolute_error": found.largest,
            "mean_absolute_error": found.mean,
            "max_relative_error": found.largest_relative,
        }

    def noted(self, measured: Measured, facts: Mapping[str, Any]) -> Measured:
        """Add what is known of the problem to a round. Any fault leaves that unchecked."""
        measured, faults = self.problem.noted(measured), [fault.text for fault in self.faults]
        if self.problem.is_screened and not measured.error:
            # It has the reference's bits, and how far those are from the right answer is unknown.
            measured = replace(measured, error=None, bound_used=None)
        return replace(
            measured,
            bytes=self.problem.bytes,
            warnings=(*measured.warnings, *([KEEPS_STATE] if self.resets_state else [])),
            facts={**measured.facts, **facts, **({"problem_faults": faults} if faults else {})},
            unchecked=", and ".join(faults) or measured.unchecked,
        )

    def math_of(self, solution: Solution) -> list[str]:
        """Return the lower precision that `--math` allows a solution, if it allows any."""
        declared = {} if isinstance(solution, Itself) else dict(self._options["math"])
        return list(filter(None, [declared.get(solution.name, declared.get(None))]))

    @property
    def _compares(self) -> bool:
        return all(fault.can_compare for fault in self.faults)

    def _probe_the_problem(self) -> None:
        """Call the reference on its own weights, to find its faults and the inputs that suit it."""
        self._function = reference = self.task.reference(self.setup)
        constants = [Constant(*one) for one in constants_of(reference, self.arrays)]
        probe = Probe(self.task, self.setup, reference, self.inputs, self.arrays)
        self.faults, self._output_kinds = probe.faults(), probe.output_kinds
        self.variants = [one for one in probe.usable_variants() if one != FRESH]
        constants = constants if self._compares else []
        self.varied = listed(constants)
        """The names of the weights that are given other values, if there are any."""
        self._constants = {
            (one.weight.values.size, one.value): one.weight.values.shape for one in constants
        }
        self._overwritten = probe.overwritten
        probe.state.start_over()

    def _time_even_if_unstable(self) -> Timed:
        """Time the reference. If it fails its own check, note that, and time it unchecked."""
        try:
            return self._time_the_reference()
        except WrongResult as wrong:
            if not self._compares:
                raise
            self.faults.append(Fault(f"the reference is unstable: it fails its own check, {wrong}"))
        self._arguments.state.start_over()
        self._make_checker()
        return self._time_the_reference()

    def _time_the_reference(self) -> Timed:
        self._expected = self._first_results(self._function)
        kernel = self._bound.kernel(self._function)
        found = timed(kernel, self.checker, self.settings(self._report))
        for variant in list(self.variants):
            try:
                found.check(self.inputs, variant)
            except WrongResult:  # Its own rounding swamps the result there.
                self.variants.remove(variant)
        kernel.returned = None
        if (reason := found.rounds[0].unchecked) and not self.faults:
            self.faults.append(Fault(f"the reference is unstable: {reason}", can_compare=True))
        return found

    def _make_checker(self) -> None:
        # These are large, so they are freed before the next are made.
        for large in "checker", "problem", "_arguments", "_bound":
            vars(self).pop(large, None)
        values, arrays = self.inputs.draw(USUAL), self.arrays
        self._numbers = {at: v for at, v in enumerate(values) if isinstance(v, int | float | str)}
        given = Given(values, {}, self._overwritten, arrays)
        self._arguments = Arguments(given, State([self._function], given, arrays), arrays)
        arguments, checks = self._arguments, CheckSettings(None, None, None, None, given.inplace)
        rivals = dict.fromkeys(("reference", "solution"), self._function)
        found = inspect_functions(rivals, arguments, checks)
        if unfit := found.unfit.get("reference"):
            raise ValueError(unfit.reason)
        if self._compares and (found.is_random or not found.reference):
            self.faults.append(Fault(found.unchecked or RANDOM_REFERENCE))
        if not self._compares:
            found = replace(found, reference=None, remarks=())
        self._roles: list[Role] = []
        self._memory: list[object] = []
        # The checker keeps its float64 results only where several rivals will want them.
        stand_ins = {name: partial(function) for name, function in rivals.items()}
        run = FunctionRun(stand_ins, checks, self._options)
        self.problem, self.checker = run.checker(arguments, found, Work(None, None), self._shared)
        self.checker.rules = replace(self.checker.rules, advice="", declaration=DECLARATION)
        self._bound = BoundArguments(arguments, self.checker.operands)

    def _shared(self, role: Role) -> Role:
        self._roles.append(role := role._replace(advice=MAY_NOT_OVERWRITE, allocate=None))
        return role._replace(allocate=self._share)

    def _share(self, nbytes: int) -> Array:
        array, handle = self.device.share(nbytes)
        self._memory.append(handle)
        return array

    @cached_property
    def _expected_with_own_weights(self) -> list[Array]:
        return self._first_results(self.task.reference(self.setup))

    def _first_results(self, reference: Function) -> list[Array]:
        kernel = self._bound.kernel(reference)

        def call() -> None:
            kernel.call()
            kernel.collect()

        return [copy_of(self.device.xp, one) for one in self._results_of(call)]

    def _results_of(self, call: Callable[[], object]) -> Sequence[Array]:
        operands = self.checker.operands
        operands.rearm()
        self.checker.load_shared(0, self.checker.rules.passes(())[0])
        operands.restore()
        operands.reset_outputs()
        self.device.synchronize()
        call()
        self.device.synchronize()
        return [operand.array for operand in operands.results]
