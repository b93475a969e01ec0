"""Made-up records, for the tests of results and reports."""

from dataclasses import replace

from support import options
from tensorbench.plan.case import Case, Target
from tensorbench.results.record import Measured, Record, Results, Round

GPU = {
    "kind": "cuda", "index": 0, "name": "GPU", "compute_capability": [9, 0],
    "sm_clock_hz": 1_980_000_000, "memory_clock_hz": 3_201_000_000, "memory_bus_bits": 6016,
}  # fmt: skip
MACHINE = {
    "warnings": [],
    "hostname": "here", "cpu": "CPU", "cores": 2, "memory": 2**30, "platform": "Linux", "blas": [],
    "devices": [GPU], "versions": {"tensorbench": "1"}, "pyperf": {"hostname": "here"},
}  # fmt: skip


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


def gpu_record(n, ns):
    """Two rounds of three cold samples around `ns`."""
    target, problem = Target("cupy", "cuda", device=0), f"memcpy/{n}"
    case = Case(problem + target.name_part, "memcpy", problem, {"N": n}, options(), target)
    figures = {"host_ns": 20_000, "batch_ns": ns / 2, "batch_launches": 1000, "sm_clock_hz": 1.98e9}
    one = Round.of([ns * scale * 1e-9 for scale in (0.99, 1, 1.01)], 1, "criterion", figures)
    return replace(Record.of(case), bytes=2**20, status="ok", rounds=(one, one))


def results(*records):
    settings = {**options(), "arguments": [], "started": "2026-01-01T00:00:00+00:00"}
    return Results([MACHINE], settings, records)
