"""Runs a round of a kernel in this process, on a clock that only the kernel advances."""

from dataclasses import replace

import numpy as np

import tensorbench as tb
from support import installed, options
from tensorbench.api.backend import Implementation
from tensorbench.cpu import device as cpu
from tensorbench.measure import audit, turns
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.kernels import Arrays
from tensorbench.plan.case import Case
from tensorbench.results.key import Key
from tensorbench.verify import checker
from tensorbench.verify.rules import Rules
from tensorbench.workers import round as op_round
from tensorbench.workers.case_round import CaseRound

WORK, CALL = 200e-6, 5e-6
"""Seconds, for a product and for a call that does none."""


class Clock:
    def __init__(self, monkeypatch):
        self.now = 0.0
        for module in checker, cpu, op_round, turns:
            monkeypatch.setattr(module, "perf_counter", lambda: self.now)
        monkeypatch.setattr(audit, "_context_switches", lambda: 0)

    def spend(self, seconds):
        self.now += seconds

    def product(self, a, b, out=None):
        self.spend(WORK)
        return np.matmul(a, b, out=out)

    def run(self, problem, set_up, *arguments, round_index=0, earlier=None):
        """What the round measured. `set_up` takes the arrays. Raises WrongResult."""

        def with_the_cost_of_a_call(_, *arrays):
            kernel = set_up(*arrays)
            if isinstance(kernel, tb.Loop):
                return tb.Loop(self.costing_a_call(kernel.fn))
            if isinstance(kernel, tb.Returning):
                return tb.Returning(self.costing_a_call(kernel.run))
            return self.costing_a_call(kernel) if callable(kernel) else kernel

        device, given = cpu.Cpu(), options("--max-time", "1e-9", *arguments)
        job = CaseRound(Case(Key(problem.name), {}, given), round_index, earlier and earlier * 1e9)
        implementation = Implementation(with_the_cost_of_a_call, threaded=False)
        arrays = Arrays(installed().libraries.values(), device)
        one = op_round.OpRound(implementation, device, StdRel, job, lambda _: None, arrays, {}, {})
        rules = Rules(problem, (), given["rtol"], given["atol"])
        return replace(one.run(checker.Checker(problem, device, 0, rules)), notes=one.notes)

    def costing_a_call(self, function):
        def call(*arguments):
            self.spend(CALL)
            return function(*arguments)

        return call


def seconds_of(measured):
    return measured.round.median_ns / 1e9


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
