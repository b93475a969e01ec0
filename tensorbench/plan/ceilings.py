"""The extra cases of `--roofline`, which measure what each place can move and compute."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tensorbench import ops
from tensorbench.api import Backend, Device, Options, Problem, Value
from tensorbench.api.backend import axes_of, implementation_of, operations_of
from tensorbench.api.dtypes import as_dtype
from tensorbench.plan.case import Case
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog
from tensorbench.results.key import Key, approximate_parts
from tensorbench.results.roofline import ARITHMETIC, BANDWIDTH, working_set

ROW_MULTIPLE = 16
"""The side of a probe's matrix is a multiple of this, so that rows fill 64-byte cache lines."""

PRODUCT_SIZE = 4096
"""The side of the product that measures matrix units. It is chosen large enough to fill them."""

SAMPLING = {"min_time": 0.06, "max_time": 0.12, "stopping_criterion": "stdrel"}
"""A probe is sampled briefly, because a run has many and only the best sample of each counts."""


def ceiling_cases(cases: Sequence[Case], catalog: Catalog, targets: Targets) -> list[Case]:
    """Return the probes. The first backend that implements `multiplyAdd` measures each device."""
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
    """Yield the cases that measure the two ceilings above one case."""

    def probe(benchmark: str, of: Value, problem: Problem, flops: int, options: Options) -> Case:
        axes, declared = axes_of(backend, problem), dict(case.key.approximations)
        variant = {axis.name: declared.get(axis.name, axis.values[0]) for axis in axes}
        point = ("of", str(of)), ("by", problem.name)
        key = Key(benchmark, point, (), backend.name, case.key.place)
        key = replace(key, approximations=approximate_parts(axes, variant))
        return Case(key, {"of": of}, options, variant, problem.bytes, flops, problem=problem)

    # A probe is timed as the case is, so that the overhead of a method is on both sides.
    options = case.options.replacing(**SAMPLING, **device.ceiling_options)
    options, size = replace(options, given=frozenset()), working_set(case.bytes)
    for problem in _bandwidth_problems(size):
        if implementation_of(backend, problem):
            yield probe(BANDWIDTH, size, problem, problem.flops, options)
    # Arithmetic is at its best with no memory to wait for.
    warm = options.replacing(cold=False)
    for problem, flops in _arithmetic_problems(case, device) if case.flops else ():
        if implementation_of(backend, problem):
            yield probe(ARITHMETIC, case.arithmetic, problem, flops, warm)


def _bandwidth_problems(size: int) -> list[Problem]:
    """Return a copy, a read and a write of so many bytes. The fastest of them is the ceiling."""

    def side(matrices: int) -> int:
        elements = size / matrices / np.dtype(np.float32).itemsize
        return ROW_MULTIPLE * round(math.sqrt(elements) / ROW_MULTIPLE)

    return [ops.Memcpy(side(2)), ops.FullReduction(side(1)), ops.Broadcasting(side(1))]


def _arithmetic_problems(case: Case, device: Device) -> Iterator[tuple[Problem, int]]:
    """Yield the problems that measure a case's arithmetic, each with the FLOPs that it counts as.

    Matrix units outrun multiply-adds, so a large product is measured too where a device has them.
    """
    dtype, products = case.dtype, 1
    if case.emulation and not case.key.methods:
        _, dtype, products = case.emulation
        if dtype not in device.matrix_dtypes:
            return  # Multiply-adds alone would give a ceiling that the case can pass.
    chain = ops.MultiplyAdd(device.multiply_add_rows, dtype if dtype == "float64" else "float32")
    yield chain, chain.flops
    if dtype in device.matrix_dtypes:
        # Only `linear` takes 8-bit inputs.
        operation = ops.Linear if as_dtype(dtype).itemsize == 1 else ops.Contraction
        product = operation(PRODUCT_SIZE, PRODUCT_SIZE, PRODUCT_SIZE, dtype)
        yield product, product.flops // products
