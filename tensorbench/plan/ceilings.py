"""The extra cases of `--roofline`, which measure what each place can move and compute."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorbench import ops
from tensorbench.api import CPU, Backend, Device, Problem, Value
from tensorbench.api.backend import axes_of, implementation_of, operations_of
from tensorbench.plan.case import SPLIT, Case
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog
from tensorbench.results.key import Key, approximate_parts
from tensorbench.results.roofline import ARITHMETIC, BANDWIDTH, working_set

ROW_MULTIPLE = 16
CPU_ROWS, GPU_ROWS = 768, 65536
"""Of multiply-adds: enough to fill the device, and to hide a launch."""

PRODUCT_SIZE = 4096
PRODUCTS_PER_SPLIT = 3
"""Of float16, for one of float32."""

BUDGET = {"min_time": 0.06, "max_time": 0.12, "stopping_criterion": "stdrel"}


def ceiling_cases(cases: Sequence[Case], catalog: Catalog, targets: Targets) -> list[Case]:
    """Each place is measured by the first backend there that implements `multiplyAdd`."""
    backends = list(catalog.backends.values())
    capable = [one for one in backends if ops.MultiplyAdd.name in operations_of(one)]
    by_kind = {one.device: one for one in reversed(capable) if not targets.why_unavailable(one)}
    probes = {
        probe.key: probe
        for case in cases
        if case.key.backend and not case.skip and (kind := case.key.place.kind) in by_kind
        for probe in _probes(case, by_kind[kind], catalog.devices[kind])
    }
    return list(probes.values())


def _probes(case: Case, backend: Backend, device: Device) -> Iterator[Case]:
    # Timed as the case is, so that the overhead of a method is on both sides.
    options = case.options.replacing(**BUDGET, **device.ceiling_options)
    options, size = replace(options, given=frozenset()), working_set(case.bytes)
    wanted: list[tuple[str, Value, Problem]] = [(BANDWIDTH, size, p) for p in _movers(size)]
    if case.flops:
        wanted += [(ARITHMETIC, case.arithmetic, p) for p in _multipliers(case)]
    declared = dict(case.key.approximations)
    for benchmark, of, problem in wanted:
        if implementation_of(backend, problem):
            axes = axes_of(backend, problem)
            variant = {axis.name: declared.get(axis.name, axis.values[0]) for axis in axes}
            point = ("of", str(of)), ("by", problem.name)
            key = Key(benchmark, point, (), backend.name, case.key.place)
            key = replace(key, approximations=approximate_parts(axes, variant))
            split = of == SPLIT and isinstance(problem, ops.Contraction)
            work = problem.bytes, problem.flops // (PRODUCTS_PER_SPLIT if split else 1)
            # Arithmetic is at its best with no memory to wait for.
            warm = benchmark == ARITHMETIC and case.is_cold
            own = options.replacing(cold=False) if warm else options
            yield Case(key, {"of": of}, own, variant, *work, made=problem)


def _movers(size: int) -> list[Problem]:
    """A copy, a read and a write: the fastest of them is the ceiling."""

    def side(matrices: int) -> int:
        return ROW_MULTIPLE * round(math.sqrt(size / matrices / 4) / ROW_MULTIPLE)

    return [ops.Memcpy(side(2)), ops.FullReduction(side(1)), ops.Broadcasting(side(1))]


def _multipliers(case: Case) -> list[Problem]:
    """A GPU's matrix units outrun its multiply-adds, so a large product is measured there too."""
    dtype = "float16" if case.arithmetic == SPLIT else case.dtype
    on_cpu = case.key.place.kind == CPU
    wide = dtype if dtype == "float64" else "float32"
    chain = ops.MultiplyAdd(CPU_ROWS if on_cpu else GPU_ROWS, wide)
    side = PRODUCT_SIZE
    if not on_cpu and dtype in ("float16", "bfloat16", "float32", "float64"):
        return [chain, ops.Contraction(side, side, side, dtype)]
    if not on_cpu and dtype in ("int8", "float8_e4m3fn"):
        return [chain, ops.Linear(side, side, side, dtype)]
    return [chain]
