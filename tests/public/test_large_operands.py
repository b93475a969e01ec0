"""Large operands: what checking them costs, and that the savings change no verdict."""

import cProfile
import gc
import pstats
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import tensorbench as tb
from support import check
from tensorbench import ops
from tensorbench.functions import problem

ROWS, COLUMNS = 2048, 256


@pytest.fixture(autouse=True)
def _everything_here_is_large(monkeypatch, ticking_clock):
    monkeypatch.setattr(problem, "LARGE", 2**16)


def values(*shape, dtype=np.float32):
    return np.random.default_rng(0).random(shape or (ROWS, COLUMNS), np.float32).astype(dtype)


def timeit(baseline, *arguments, **rivals):
    return tb.timeit({"baseline": baseline, **rivals}, *arguments, budget=1e-3)


def third(x):
    return x / x.dtype.type(3)


def times_a_third(x):
    return x * x.dtype.type(1 / 3)


def lost_tail(x):
    out = third(x)
    out[-3:] = 0
    return out


class Watched:
    """A function that counts the elements that it is given in float64."""

    def __init__(self, function):
        self.function, self.wide = function, []

    def __call__(self, x):
        if x.dtype == np.float64:
            self.wide.append(x.size)
        return self.function(x)


@pytest.mark.parametrize(
    ("rival", "shape", "dtype", "status"),
    [
        (third, (2**22,), np.float32, "ok"),
        (times_a_third, (2**11, 2**11), np.float32, "ok"),
        (lambda x: x * 0.34, (2**22,), np.float32, "wrong"),
        pytest.param(times_a_third, (2**23,), ml_dtypes.bfloat16, "ok", marks=pytest.mark.slow),
    ],
)
def test_the_peak_is_at_most_three_times_the_operands(rival, shape, dtype, status):
    timeit(third, values(9), rival=rival)  # What it imports is no operand.
    x = values(*shape, dtype=dtype)
    tracemalloc.start()
    try:
        results = timeit(third, x, rival=rival)
        peak = x.nbytes + tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert results["rival"].status == status
    assert peak <= 3 * (2 * x.nbytes)


@pytest.mark.parametrize("factor", [1 / 3, 0.3334, 0.34])
def test_nothing_large_waits_for_a_collection_afterwards(factor):
    timeit(third, values(9), rival=lambda x: x * factor)  # What it imports stays.
    x = values()
    gc.disable()
    tracemalloc.start()
    try:
        timeit(third, x, rival=lambda x: x * factor)
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < x.nbytes / 2


def test_a_list_of_arrays_costs_linear_work():
    def calls(count):
        profile, arrays = cProfile.Profile(), [values(3) for _ in range(count)]
        results = profile.runcall(
            timeit, lambda xs: [*map(third, xs)], arrays, rival=lambda xs: [*map(times_a_third, xs)]
        )
        results.raise_for_status()
        return pstats.Stats(profile).total_calls

    calls(2)  # Imports would count in the next.
    assert calls(160) < 4.2 * calls(40)


def test_the_command_keeps_one_copy_of_the_inputs_of_an_elementwise_problem():
    problem, backend = ops.CoeffWiseOp(1024), tb.Backend("mine")

    @backend.implements(problem.name)
    def set_up(problem, a, b, out):
        answer = problem.reference

        def kernel():
            for row in range(0, len(out), 16):
                out[row : row + 16] = answer(np, a[row : row + 16], b[row : row + 16])

        return kernel

    tracemalloc.start()
    try:
        check(backend, problem)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert problem.bytes + problem.checking_bytes() < 2 * problem.bytes
    assert peak < 3 * problem.bytes


def test_rows_that_are_computed_from_the_inputs_get_them_in_float64():
    class Shifted(tb.Problem):
        name, inputs, output = "shifted", [tb.Tensor((8, 8))], tb.Tensor((8, 8))

        def inputs_of_rows(self, rows, x):
            return [x[rows] + 4096]

        def reference(self, xp, shifted):
            return shifted - 4096

    backend = tb.Backend("mine")
    backend.implements("shifted")(lambda problem, x, out: lambda: np.copyto(out, x))
    assert check(backend, Shifted())[0].error < 1e-9


def test_a_result_that_agrees_with_the_baseline_needs_no_float64():
    results = timeit(baseline := Watched(third), values(), rival=times_a_third)
    assert results["rival"].status == "ok"
    assert results["rival"].checked
    assert not baseline.wide


def test_only_the_rows_that_disagree_are_computed_in_float64():
    results = timeit(baseline := Watched(third), values(), rival=lost_tail)
    assert "0.146% of the elements are wrong, in every column of rows 2045 to 2047" in (
        results["rival"].reason
    )
    assert max(baseline.wide) == 2**15


def test_a_result_that_is_wrong_all_over_is_not_recomputed_all_over():
    results = timeit(baseline := Watched(third), values() + 1, rival=lambda x: x * 0.34)
    assert "100% of the elements are wrong" in results["rival"].reason
    assert max(baseline.wide) == 2**15


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_other_libraries_are_computed_by_rows_too(library):
    module, wide = pytest.importorskip(library), []

    def baseline(x):
        wide.extend([len(x)] if "float64" in str(x.dtype) else [])
        return x / 3

    results = timeit(baseline, module.asarray(values()), off=lambda x: x * 0.34)
    assert results["off"].status == "wrong"
    assert set(wide) == {2**15 // COLUMNS}


def test_16_bit_rows_that_differ_only_in_the_last_place_are_not_all_recomputed():
    def one_off(x):
        out = times_a_third(x)
        out[5, 5] *= 1.25
        return out

    x, baseline = values(dtype=ml_dtypes.bfloat16), Watched(third)
    assert timeit(baseline, x, rival=times_a_third)["rival"].status == "ok"
    assert sum(baseline.wide) < 2 * x.size
    assert "out[5, 5] is" in timeit(third, x, one_off=one_off)["one_off"].reason


def cancelling(x):
    return (x + 4096) - 4096


@pytest.mark.parametrize("rivals", [1, 3])
def test_rivals_share_the_float64_answer(rivals):
    def count(rivals):
        baseline = Watched(cancelling)
        exact = {f"exact{number}": lambda x: x.copy() for number in range(rivals)}
        timeit(baseline, values(), **exact).raise_for_status()
        return sum(baseline.wide)

    assert 0 < count(rivals) <= 1.1 * count(2)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x - x.mean(axis=0),
        lambda x: x / x.sum() * x.size,
        lambda x: x * len(x) / ROWS,
        lambda x: x.cumsum(axis=0) / ROWS,
        lambda x: x[::-1] + 0,
        lambda x: x.reshape(ROWS, COLUMNS) + 0,
        lambda x: x.T + 0,
    ],
)
def test_rows_that_depend_on_each_other_are_computed_together(formula):
    def exact(x):
        return formula(x.astype(np.float64)).astype(x.dtype)

    baseline = Watched(lambda x: cancelling(formula(x)))
    results = timeit(baseline, values(), exact=exact, off=lambda x: exact(x) * 1.02)
    assert (results["exact"].status, results["off"].status) == ("ok", "wrong")
    assert set(baseline.wide) == {ROWS * COLUMNS}


def test_a_square_weight_is_not_taken_for_rows():
    shapes = set()

    def product(x, w):
        shapes.add((x.shape, w.shape) if x.dtype == np.float64 else None)
        return x @ w

    results = timeit(product, values(512, 512), values(512, 512), off=lambda x, w: x @ w * 1.02)
    assert results["off"].status == "wrong"
    assert shapes == {None, ((64, 512), (512, 512))}


def test_code_that_ignores_lengths_never_gets_a_shorter_array():
    lengths = []

    def fixed(x):
        lengths.append(len(x))
        out = np.zeros_like(x)
        out[:ROWS] = third(x[:ROWS])
        return out

    assert timeit(fixed, values(), rival=lost_tail)["rival"].status == "wrong"
    assert min(lengths) == ROWS


def test_a_masks_fill_does_not_widen_the_agreement():
    def masked(x):
        return np.where(np.arange(COLUMNS) > 10, x.dtype.type(-1e9), x)

    def off(x):
        return masked(x * 1.02)

    assert timeit(masked, values(), off=off)["off"].status == "wrong"


def test_functions_that_share_an_output_buffer_are_told_apart():
    out = values()
    results = timeit(lambda x: np.add(x, 1, out=out), values(), two=lambda x: np.add(x, 2, out=out))
    assert (results["baseline"].status, results["two"].status) == ("ok", "wrong")


def test_a_baseline_that_changes_its_input_is_the_only_one_blamed():
    def careless(x):
        out = third(x)
        x[700, 7] = 5
        return out

    results = timeit(careless, values(), rival=times_a_third)
    assert "changed its input: arguments[0][700, 7] went from" in results["baseline"].reason
    assert results["rival"].status == "ok"


def test_an_update_in_place_that_does_nothing_is_wrong():
    def step(w, g):
        w -= 1e-3 * g

    functions = {"step": step, "same": lambda w, g: step(w, g), "idle": lambda w, g: None}
    results = tb.timeit(functions, values(), values(), inplace=[0], budget=1e-3)
    assert [record.status for record in results] == ["ok", "ok", "wrong"]


def test_a_reference_that_does_not_fit_is_refused_with_its_size(monkeypatch):
    def centred(x):
        return x - x.mean(axis=0)

    x = values()
    monkeypatch.setattr("tensorbench.cpu.device.free_memory", lambda: 6 * x.nbytes)
    results = timeit(centred, x, same=lambda x: centred(x), off=lambda x: centred(x) * 1.02)
    assert [record.status for record in results] == ["ok", "ok", "skipped"]
    assert "in float64 needs 28 MiB, and 12 MiB of memory is free" in results["off"].reason
