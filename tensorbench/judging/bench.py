"""One problem in a worker: its reference, its secret inputs, and the operands that it shares.

The reference and each solution go through the one sequence in turn, on one checker. So every right
answer is computed once.
"""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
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
from tensorbench.judging.messages import DECLARATION, Brief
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


class Bench:
    """A task that is set up, judged and timed. Making it raises if the reference cannot run."""

    def __init__(
        self, task: Task, setup: Setup, options: Options, arrays: Arrays, report: Report
    ) -> None:
        self.task, self.arrays, self.device = task, arrays, arrays.device
        self.setup = setup = replace(setup, seed=secrets.randbits(SEED_BITS))
        self._options, self._report = options.replacing(kernels=True), report
        task.prepare(setup)
        self.inputs = Inputs(task, setup, arrays)
        self._function: Function
        self._shapes: ConstantShapes
        overwritten = self._judge_the_problem()
        if self._shapes:
            del self._function  # Its weights may be large.
            make = partial(task.reference, setup)
            self._function = with_other_constants(make, self._shapes, setup.seed, arrays)
        self._make_checker(overwritten)
        self.resets_state = bool(self._arguments.state.remarks(self._function))
        """Whether a call changes the next one's result, unless the module's state is put back."""
        if self.resets_state:
            # What a solution sets up in its first call would otherwise be part of every time.
            self._arguments.state.start_over()
            arrays.wait(self._function(*public_inputs(task, setup)))
            self._make_checker(overwritten)
        try:
            self.reference = self._time_the_reference()
        except WrongResult as wrong:
            if not self._compares:
                raise
            self.faults.append(Fault(f"the reference is unstable: it fails its own check, {wrong}"))
        else:
            return
        self._arguments.state.start_over()
        self._make_checker(overwritten)
        self.reference = self._time_the_reference()

    @property
    def seeds(self) -> dict[str, int]:
        return {"weights": self.setup.seed, "inputs": self.inputs.seed}

    @property
    def other_weights(self) -> str:
        """What a wrong solution is told of the weights, if any were varied."""
        return f"; the judge gave other values to {self._varied}" if self._varied else ""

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

    def brief(self, solution: Solution, setup: Setup) -> Brief:
        problem = self.checker.problem
        return Brief(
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
            self._shapes,
            self.math_of(solution),
            self.resets_state,
        )

    def first_call(self, call: Callable[[], object]) -> dict[str, Any]:
        """Make a call on the first values, and return the facts that the format itself would."""
        compared = self.device.xp, self._results_of(call), self._expected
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

    def _judge_the_problem(self) -> list[int]:
        """Probe the reference on its own weights. Return the arguments that it overwrites."""
        self._function = reference = self.task.reference(self.setup)
        constants = [Constant(*one) for one in constants_of(reference, self.arrays)]
        probe = Probe(self.task, self.setup, reference, self.inputs, self.arrays)
        self.faults, self._output_kinds = probe.faults(), probe.output_kinds
        self.variants = [one for one in probe.usable_variants() if one != FRESH]
        constants = constants if self._compares else []
        self._varied = listed(constants)
        self._shapes = {
            (one.weight.values.size, one.value): one.weight.values.shape for one in constants
        }
        probe.state.start_over()
        return probe.overwritten

    def _time_the_reference(self) -> Timed:
        kernel = BoundArguments(self._arguments, self.checker.operands).kernel(self._function)

        def call() -> None:
            kernel.call()
            kernel.collect()
            kernel.returned = None

        self._expected = [copy_of(self.device.xp, one) for one in self._results_of(call)]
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

    def _make_checker(self, overwritten: Sequence[int]) -> None:
        for large in "checker", "problem", "_arguments":  # They are freed before the next are made.
            vars(self).pop(large, None)
        values, arrays = self.inputs.draw(USUAL), self.arrays
        self._numbers = {at: v for at, v in enumerate(values) if isinstance(v, int | float | str)}
        given = Given(values, {}, overwritten, arrays)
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

    def _shared(self, role: Role) -> Role:
        self._roles.append(role := role._replace(advice=MAY_NOT_OVERWRITE, allocate=None))
        return role._replace(allocate=self._share)

    def _share(self, nbytes: int) -> Array:
        array, handle = self.device.share(nbytes)
        self._memory.append(handle)
        return array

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
