"""Runs the baseline in its own types, so that large results seldom need all of it in float64."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from functools import partial

import numpy as np

from tensorbench.api import Array, Unsupported, binary_size, results_of, traits
from tensorbench.api.dtypes import accumulator_roundoff
from tensorbench.api.pieces import bands, bits_of
from tensorbench.api.problem import FLOAT64, default_growth
from tensorbench.functions.arguments import Arguments
from tensorbench.functions.problem import FunctionProblem
from tensorbench.verify.checker import Checker
from tensorbench.verify.float8 import as_numbers, copy_of
from tensorbench.verify.operand import any_of
from tensorbench.verify.operands import Filling
from tensorbench.verify.reference import Reference
from tensorbench.verify.screening import Estimate

RUNS = 64
"""A run of rows is this share of the whole, so that twenty float64 copies of it are still less."""

LAST_PLACES = 2
"""A 16-bit result may be this many units in the last place off, well within its derived bound."""

WIDE_INPUTS = 2
"""The whole reference holds each input this many times in float64: as it is, and perturbed."""

WIDE_RESULTS = 5
"""It holds each result, its bound, its sensitivity, and a perturbed run's result with its copy."""


class BaselineScreen:
    """The `Screen` of a user's functions. All `rivals` share what is computed in float64."""

    def __init__(
        self, arguments: Arguments, checker: Checker, problem: FunctionProblem, rivals: int
    ) -> None:
        assert problem.baseline, "there is something to compare with"
        self._baseline, self._problem, self._rivals = problem.baseline, problem, rivals
        self._arguments, self._operands = arguments, checker.operands
        self._device, self._xp = checker.device, checker.device.xp
        # Half of the least bound leaves the other half for the baseline's own error.
        growth = default_growth(problem) / 2
        self._roundings = [growth * accumulator_roundoff(t.dtype) for t in results_of(problem)]
        self.shares: list[float] = []
        self.last_places: list[float] = []
        for tensor, rounding in zip(results_of(problem), self._roundings, strict=True):
            stored = traits(tensor.dtype)
            may_differ = stored.is_float and not (problem.has_tolerances or tensor.inplace)
            self.shares.append(rounding if may_differ and not stored.is_narrow else 0.0)
            is_half = may_differ and tensor.dtype.itemsize == 2
            self.last_places.append(LAST_PLACES * 2 * stored.roundoff if is_half else 0.0)
        self._latest: Reference | None = None
        self._estimates: dict[bool, Sequence[Estimate]] = {}
        """Those of the latest filling alone, by whether they are the more precise ones."""
        self._sliced: Collection[int] | None = None
        """The inputs whose rows are those of the results. It is None until that has been tried."""
        self._runs: dict[Reference, Sequence[slice]] = {}

    def estimates(self, filling: Filling) -> Iterator[Sequence[Estimate]]:
        if filling.reference is not self._latest:
            self._latest, self._estimates = filling.reference, {}
        for precise in (False, True) if any(self.shares) else (False,):
            if precise not in self._estimates:
                self._estimates[precise] = self._estimate(filling, precise)
            if self._estimates[precise]:
                yield self._estimates[precise]

    def runs_of_rows(self, filling: Filling) -> Sequence[slice]:
        reference = filling.reference
        if reference not in self._runs:
            if self._sliced is None:
                self._sliced = self._inputs_with_rows(filling)
                if self._sliced:
                    self._problem.inputs_of_rows = partial(_rows_of, self._sliced)
            self._runs[reference] = self._independent_runs(filling) if self._sliced else []
            self._operands.repair(filling)
        has_room = self._device.free_memory() > self._wide_bytes(inputs=0)
        if self._rivals > 1 and has_room:
            reference.keep_rows()
        return self._runs[reference]

    def release_estimates(self) -> None:
        if self._rivals <= 1:
            self._estimates = {}

    def make_room(self, filling: Filling) -> None:
        needed = self._wide_bytes(WIDE_INPUTS)
        self._arguments.arrays.make_room(needed)
        if self._device.free_memory() < needed:
            self._estimates = {}
            for other in self._runs.keys() - {filling.reference}:
                other.forget()
        if not filling.reference.is_computed and (free := self._device.free_memory()) < needed:
            raise Unsupported(
                f"checking its result in float64 needs {binary_size(needed)}, and "
                f"{binary_size(free)} of memory is free; check= would need less"
            )

    def _wide_bytes(self, inputs: int) -> int:
        problem = self._problem
        elements = inputs * sum(tensor.size for tensor in problem.inputs)
        return FLOAT64 * (elements + WIDE_RESULTS * sum(t.size for t in results_of(problem)))

    def _estimate(self, filling: Filling, precise: bool) -> Sequence[Estimate]:
        """Return the baseline's results, or none if it gives none or can be no more precise."""
        libraries = self._arguments.libraries
        device = self._device.name
        contexts = [one.at_full_precision(device) for one in libraries] if precise else []
        if precise and not any(contexts):
            return []
        try:
            self._arguments.arrays.make_room(self._problem.checking_bytes())
            with ExitStack() as stack:
                for context in filter(None, contexts):
                    stack.enter_context(context)
                results = self._call(filling.reference.originals, to_keep=True)
        except Exception:
            return []  # The reference then meets the same error, and it is reported from there.
        finally:
            self._operands.repair(filling)
        if [one.shape for one in results] != [t.shape for t in results_of(self._problem)]:
            return []
        if precise and (usual := self._estimates.get(False)):
            pairs = zip(results, usual, strict=True)
            if not any(one.compare(self._xp, result, None, 0.0).misfit for result, one in pairs):
                return []  # It used no lower precision, so one copy is enough.
        return [Estimate.of(self._xp, one) for one in results]

    def _inputs_with_rows(self, filling: Filling) -> Collection[int]:
        """Return the inputs whose length the baseline follows, if it has any such.

        It is tried on one row more, and not on fewer, since compiled code may not look at lengths.
        Nor is it tried with integers, which may be indices of rows that a run would not hold.
        """
        inputs, lengths = self._arguments.inputs, {t.shape[:1] for t in results_of(self._problem)}
        has_indices = any(
            one.values.dtype.kind in "iu" and one.values.itemsize > 1 for one in inputs
        )
        if len(lengths) > 1 or has_indices or any(len(one.views) > 1 for one in inputs):
            return []
        alike = [at for at, one in enumerate(inputs) if one.values.shape[:1] in lengths - {()}]
        if not alike or len(self._even_runs(alike)) == 1:
            return []
        # A library raises if one of them is a matrix that only happens to have as many rows.
        for sliced in dict.fromkeys([tuple(alike), (alike[0],)]):
            try:
                return sliced if self._takes_another_row(filling, sliced) else []
            except Exception:
                continue
        return []

    def _takes_another_row(self, filling: Filling, sliced: Sequence[int]) -> bool:
        """Return whether a copy of the middle row, put after the last, gets that row's results."""
        xp, arrays = self._xp, list(filling.reference.originals)
        self._estimates = {}  # They are cheap to make again, and as large as this call's results.
        count = len(arrays[sliced[0]])
        middle = slice(count // 2, count // 2 + 1)
        for at in sliced:
            bits = bits_of(arrays[at])
            arrays[at] = xp.concatenate([bits, bits[middle]]).view(arrays[at].dtype)
        results = self._call(arrays)
        shapes = [(count + 1, *tensor.shape[1:]) for tensor in results_of(self._problem)]
        if [one.shape for one in results] != shapes:
            return False
        rows = [Estimate.of(xp, one[middle]) for one in results]
        is_set = any(any_of(as_numbers(xp, row.values) != 0) for row in rows)
        return is_set and self._agree([one[count:] for one in results], rows, None)

    def _independent_runs(self, filling: Filling) -> Sequence[slice]:
        """Return the runs of rows, if each alone gives the results that it has in the whole."""
        assert self._sliced, "the inputs with rows are known"
        runs = self._even_runs(self._sliced)
        try:
            whole = next(self.estimates(filling))
            for rows in runs:
                arrays = _rows_of(self._sliced, rows, *filling.reference.originals)
                if not self._agree(self._call(arrays), whole, rows):
                    return []
        except Exception:
            return []
        return runs

    def _even_runs(self, sliced: Collection[int]) -> list[slice]:
        tensors = [*(self._problem.inputs[at] for at in sliced), *self._problem.outputs]
        largest = max(tensors, key=lambda tensor: tensor.size)
        elements = max(self._device.band_elements, largest.size // RUNS)
        return list(bands(largest.shape, elements))

    def _agree(
        self, results: Sequence[Array], estimates: Sequence[Estimate], rows: slice | None
    ) -> bool:
        """Return whether they differ by no more than another order of summation explains."""
        for result, one, rounding in zip(results, estimates, self._roundings, strict=True):
            stored = traits(result.dtype)
            share = rounding + 2 * stored.roundoff if stored.is_float else 0.0
            if result.shape != one.values[rows or ...].shape:
                return False
            with np.errstate(all="ignore"):
                if one.compare(self._xp, result, rows, share).misfit > 1:
                    return False
        return True

    def _call(self, inputs: Sequence[Array], to_keep: bool = False) -> list[Array]:
        """Return the baseline's results. Only the inputs that it may overwrite are copied."""
        pairs = zip(inputs, self._arguments.inputs, strict=True)
        arrays = [copy_of(self._xp, a) if one.inplace or one.is_gradient else a for a, one in pairs]
        return self._baseline.results_on(arrays, to_keep=to_keep)


def _rows_of(sliced: Collection[int], rows: slice, *inputs: Array) -> list[Array]:
    return [array[rows] if at in sliced else array for at, array in enumerate(inputs)]
