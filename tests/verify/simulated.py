"""Sends a kernel through the sequence in this process, on a clock that only the kernel advances.

There are two ways in, which take the same arguments: a worker's round, and `tb.timeit`.
"""

from dataclasses import replace

import numpy as np

import support
import tensorbench as tb
from support import installed, options
from tensorbench.api.backend import Implementation
from tensorbench.measure.arrays import Arrays
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.plan.case import Case
from tensorbench.results.key import Key
from tensorbench.verify.checker import Checker
from tensorbench.verify.operand import poison
from tensorbench.verify.rules import Rules
from tensorbench.workers.case_round import CaseRound
from tensorbench.workers.round import OpRound

WORK, CALL = 200e-6, 5e-6
"""The seconds of a product, and of a call that does none."""


class Entry(support.Clock):
    """`run(problem, set_up, *flags)` returns the case's record, or raises WrongResult.

    `set_up` takes the problem's arrays and returns the kernel.
    """

    def __init__(self, monkeypatch):
        super().__init__()
        self.device = self.give_to_timeit(monkeypatch)

    def product(self, a, b, out=None):
        self.spend(WORK)
        return np.matmul(a, b, out=out)

    def costing_a_call(self, kernel):
        if isinstance(kernel, tb.Approximate):
            return replace(kernel, kernel=self.costing_a_call(kernel.kernel))
        if isinstance(kernel, tb.Loop):
            return tb.Loop(self.costing_a_call(kernel.fn))
        if isinstance(kernel, tb.Returning):
            return tb.Returning(self.costing_a_call(kernel.run))

        def call(*arguments):
            self.spend(CALL)
            return kernel(*arguments)

        return call


class Command(Entry):
    name = "command"

    def run(self, problem, set_up, *flags, earlier=None):
        """With `earlier`, the seconds of a call in the first round, it is the second."""
        case = Case(Key(problem.name, backend="mine"), {}, options("--max-time", "1e-9", *flags))
        job = CaseRound(case, int(bool(earlier)), earlier and earlier * 1e9)
        implementation = Implementation(
            lambda _, *arrays: self.costing_a_call(set_up(*arrays)), threaded=False
        )
        arrays = Arrays(installed().libraries.values(), self.device)
        one = OpRound(implementation, self.device, StdRel, job, lambda _: None, arrays, {}, {})
        rules = Rules(problem, (), case.options["rtol"], case.options["atol"])
        measured = one.run(Checker(problem, self.device, 0, rules))
        return replace(case.new_record(), rounds_planned=1).after(measured)


class Timeit(Entry):
    """The kernel becomes a function that keeps its own output buffer, and returns it."""

    name = "timeit"
    budget = 0.25

    def run(self, problem, set_up, *flags):
        tensors = [*problem.inputs, *(problem.outputs if problem.reads_output else ())]
        outputs = () if problem.reads_output else problem.outputs
        inplace = [at for at, one in enumerate(tensors) if one.inplace or at >= len(problem.inputs)]
        kernels = {}

        def mine(*arrays):
            if (key := tuple(map(id, arrays))) not in kernels:
                buffers = [np.full(one.shape, poison(one.dtype)) for one in outputs]
                kernels[key] = self.costing_a_call(set_up(*arrays, *buffers)), buffers, arrays
            kernel, buffers, _ = kernels[key]
            if isinstance(kernel, tb.Returning):
                return kernel.run()
            kernel()
            return tuple(buffers)

        def reference(*arrays):
            if problem.dtype.kind in "iu" and arrays[0].dtype.kind in "iu":
                wide = [array.astype(np.int64) for array in arrays]  # As a problem's are.
                return problem.reference(np, *wide).astype(problem.dtype)
            right = problem.reference(np, *arrays)
            right = right if isinstance(right, tuple) else (right,)
            for at, values in zip(inplace, right, strict=False):
                arrays[at][...] = values
            return right[len(inplace) :]

        rng, given = np.random.default_rng(0), options(*flags)
        arguments = [t.distribution.draw(rng, t.shape, t.dtype).astype(t.dtype) for t in tensors]
        keywords = {name: given[name] for name in ("rtol", "atol")} | {"cold": bool(given["cold"])}
        # An honest rival goes first, as a user's baseline does.
        functions = {"honest": self.costing_a_call(self._honest(reference)), "mine": mine}
        honest, record = tb.timeit(
            functions,
            *arguments,
            reference=reference,
            inplace=inplace,
            flops=problem.flops,
            budget=self.budget,
            **keywords,
        ).cases
        if record.status == "wrong":
            raise tb.WrongResult(record.reason)
        assert (honest.status, record.status) == ("ok", "ok"), (honest.reason, record.reason)
        return record

    def _honest(self, reference):
        return lambda *arrays: (self.spend(WORK), reference(*arrays))[1]


def seconds_of(record):
    return record.ns_per_op / 1e9


def problem_of(reference, inputs, output=None, **members):
    problem = tb.Problem()
    vars(problem).update(name="mine", inputs=inputs, **members)
    problem.reference = lambda xp, *arrays: reference(*arrays)
    if output:
        problem.output = output
    return problem


def product_problem(**members):
    square = tb.Tensor((12, 12))
    return problem_of(np.matmul, [square, square], square, **members)
