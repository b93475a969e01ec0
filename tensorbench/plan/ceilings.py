"""The extra cases of `--roofline`, which measure what each place can move and compute."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorbench import ops
from tensorbench.backend import Backend, axes_of, implementation_of
from tensorbench.catalog import Catalog
from tensorbench.device import CPU
from tensorbench.ops.problem import Problem
from tensorbench.options import Options
from tensorbench.plan.case import Case
from tensorbench.plan.targets import Targets

BANDWIDTH, ARITHMETIC = "bandwidth-ceiling", "arithmetic-ceiling"

SMALLEST_WORKING_SET = 2**14
STEPS_PER_OCTAVE = 2
ROW_MULTIPLE = 16
MULTIPLY_ADD_ROWS = {True: 768, False: 65536}
"""On the CPU and elsewhere: enough to fill the device, and to hide a launch."""

PRODUCT_SIZE = 4096
BUDGET = {"min_time": 0.06, "max_time": 0.12, "no_batch": True, "stopping_criterion": "stdrel"}


def working_set(nbytes: int) -> int:
    """The nearest size at which bandwidth is measured."""
    steps = round(STEPS_PER_OCTAVE * math.log2(max(nbytes, SMALLEST_WORKING_SET)))
    return round(2 ** (steps / STEPS_PER_OCTAVE))


def arithmetic(case: Case) -> str:
    return "tf32" if case.axes.get("math") == "tf32" else case.dtype


def ceiling_cases(cases: Sequence[Case], catalog: Catalog, targets: Targets) -> list[Case]:
    """Each place is measured by the first backend there that implements `multiplyAdd`."""
    capable = [
        backend
        for backend in reversed(catalog.backends.values())
        if implementation_of(backend, ops.MultiplyAdd.name) and not targets.why_unavailable(backend)
    ]
    by_kind = {backend.device: backend for backend in capable}
    probes = {
        probe.name: probe
        for case in cases
        if case.target.backend and not case.skip and case.target.kind in by_kind
        for probe in _probes(case, by_kind[case.target.kind])
    }
    return list(probes.values())


def _probes(case: Case, backend: Backend) -> Iterator[Case]:
    # Timed as the case is, so that the overhead of a method is on both sides.
    options = Options({**case.options, **BUDGET}, budgets=case.options.budgets)
    target = replace(case.target, backend=backend.name)
    size, kind = working_set(case.bytes), arithmetic(case)
    wanted: list[tuple[str, int | str, Problem]] = [
        (BANDWIDTH, size, problem) for problem in _movers(size)
    ]
    if case.flops:
        wanted += [(ARITHMETIC, kind, p) for p in _multipliers(case.dtype, target.kind == CPU)]
    for benchmark, of, problem in wanted:
        if implementation_of(backend, problem.name):
            variant = {axis.name: axis.values[0] for axis in axes_of(backend, problem.name)}
            if kind == "tf32" and "math" in variant:
                variant["math"] = "tf32"
            stem = f"{benchmark}/of:{of}/by:{problem.name}"
            yield Case(
                stem + target.name_part, benchmark, stem, {"of": of}, options, target, variant,
                problem.bytes, problem.flops, made=problem,
            )  # fmt: skip


def _movers(size: int) -> list[Problem]:
    """A copy, a read and a write: the fastest of them is the ceiling."""

    def side(matrices: int) -> int:
        return ROW_MULTIPLE * round(math.sqrt(size / matrices / 4) / ROW_MULTIPLE)

    return [ops.Memcpy(side(2)), ops.FullReduction(side(1)), ops.Broadcasting(side(1))]


def _multipliers(dtype: str, on_cpu: bool) -> list[Problem]:
    """A GPU's matrix units outrun its multiply-adds, so a large product is measured there too."""
    chain = ops.MultiplyAdd(MULTIPLY_ADD_ROWS[on_cpu], dtype if dtype == "float64" else "float32")
    if on_cpu or dtype not in ("float16", "bfloat16", "float32", "float64"):
        return [chain]
    side = PRODUCT_SIZE
    return [chain, ops.Contraction(side, side, side, dtype.replace("bfloat", "float"))]
