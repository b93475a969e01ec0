"""Made-up records, for the tests of results and reports."""

from dataclasses import replace

from support import installed, options
from tensorbench.results.key import Place, key_from_name
from tensorbench.results.outcomes import Measured, Round
from tensorbench.results.record import Record, Results

GPU = {
    "kind": "cuda", "index": 0, "name": "GPU", "compute_capability": [9, 0],
    "sm_clock_hz": 1_980_000_000, "memory_clock_hz": 3_201_000_000, "memory_bus_bits": 6016,
}  # fmt: skip
MACHINE = {
    "warnings": [],
    "hostname": "here", "cpu": "CPU", "cores": 2, "memory": 2**30, "platform": "Linux", "blas": [],
    "devices": [GPU], "versions": {"tensorbench": "1"}, "pyperf": {"hostname": "here"},
}  # fmt: skip


def key(problem, backend, place, variant=""):
    named, own = key_from_name(problem), key_from_name(variant).point
    tf32 = tuple(part for part in (*named.point, *own) if part == ("math", "tf32"))
    return replace(named, variant=own, backend=backend, place=place, approximations=tf32)


def record(
    problem="memcpy/640", backend="numba", *rounds_ns, threads=1, flops=0, variant="", **measured
):
    """A record with one round for each list of samples."""
    made = Record(key(problem, backend, Place(threads=threads), variant), {}, 2**20, flops)
    for samples in rounds_ns:
        one = Round.from_samples([ns * 1e-9 for ns in samples], 4, "criterion", {})
        made = made.after(Measured(one, "wall", **measured))
    return made


def gpu_record(n, ns, kind="cuda", backend="cupy"):
    """Two rounds of three cold samples around `ns`."""
    figures = {"host_ns": 20_000, "batch_ns": ns / 2, "batch_launches": 1000, "sm_clock_hz": 1.98e9}
    samples = [ns * scale * 1e-9 for scale in (0.99, 1, 1.01)]
    one = Round.from_samples(samples, 1, "criterion", figures)
    named = key(f"memcpy/{n}", backend, Place(kind, device=0))
    return Record(named, {"N": n}, 2**20, 0, status="ok", rounds=(one, one))


def results(*records):
    settings = {**options(), "arguments": [], "started": "2026-01-01T00:00:00+00:00"}
    return Results([MACHINE], settings, records, list(installed().metrics.values()))
