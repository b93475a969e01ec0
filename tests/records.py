"""Made-up records, for the tests of results and reports."""

from support import options
from tensorbench.plan.case import Case, Target
from tensorbench.results.record import Measured, Record, Results, Round


def record(problem="memcpy/640", backend="numba", *rounds_ns, threads=1, flops=0, **measured):
    """A record with one round for each list of samples."""
    target = Target(backend, threads=threads)
    benchmark = problem.partition("/")[0]
    case = Case(
        problem + target.name_part, benchmark, problem, {}, options(), target, {}, 2**20, flops
    )
    made = Record.of(case)
    for samples in rounds_ns:
        one = Round.of([ns * 1e-9 for ns in samples], 4, "criterion", {})
        made = made.after(Measured(one, "wall", **measured))
    return made


def results(*records):
    return Results([{"pyperf": {"hostname": "here"}}], {}, records)
