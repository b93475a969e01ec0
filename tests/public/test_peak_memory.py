"""`peak_bytes`: the most that a call allocates, by each library's own count."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import tensorbench as tb

pytestmark = pytest.mark.usefixtures("ticking_clock")

SIZE = 2**16
BYTES = 4 * SIZE
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def peaks(functions, *arguments, **keywords):
    results = tb.timeit(functions, *arguments, budget=0.01, **keywords)
    results.raise_for_status()
    return {case.backend: case.figures.get("peak_bytes") for case in results}


def one_array(x):
    return x * 4


def three_arrays(x):
    first, second = x * 1, x * 3
    return first + second


def one_after_another(x):
    for _ in range(2):
        x = x * 2
    return x


FUNCTIONS = [one_array, three_arrays, one_after_another]
EXPECTED = {"one_array": BYTES, "three_arrays": 3 * BYTES, "one_after_another": 2 * BYTES}


def test_numpys_arrays_count_while_they_live():
    assert peaks(FUNCTIONS, np.arange(SIZE, dtype="f4")) == pytest.approx(EXPECTED, rel=0.02)
    assert not tracemalloc.is_tracing()


def test_work_in_place_allocates_next_to_nothing():
    (peak,) = peaks(lambda x: np.negative(x, out=x), np.ones(SIZE, "f4"), inplace=[0]).values()
    assert peak < BYTES / 50


def test_the_users_tracemalloc_keeps_running_and_keeps_its_peak():
    tracemalloc.start()
    try:
        np.empty(2**28, "u1")
        _, before = tracemalloc.get_traced_memory()
        found = peaks(one_array, np.arange(SIZE, dtype="f4"))
        assert tracemalloc.get_traced_memory()[1] == pytest.approx(before, rel=1e-4)
    finally:
        tracemalloc.stop()
    assert found == pytest.approx({"one_array": BYTES}, rel=0.02)


@pytest.mark.parametrize("device", DEVICES)
def test_pytorchs_tensors_count_while_they_live(device):
    torch = pytest.importorskip("torch")
    assert peaks(FUNCTIONS, torch.rand(SIZE, device=device)) == pytest.approx(EXPECTED, abs=64)


@pytest.mark.parametrize("device", DEVICES)
def test_what_a_call_frees_of_an_earlier_one_is_not_taken_off(device, capfd):
    torch, kept = pytest.importorskip("torch"), []

    def keeps_its_result(x):
        kept.clear()
        kept.append(x + x)
        return kept[0]

    assert peaks(keeps_its_result, torch.rand(SIZE, device=device)) == {"keeps_its_result": BYTES}
    assert capfd.readouterr().err == ""


@pytest.mark.gpu
def test_pytorchs_own_peak_is_not_reset():
    torch = pytest.importorskip("torch")
    torch.empty(2**28, device="cuda")
    before = torch.cuda.max_memory_allocated()
    peaks(one_array, torch.rand(SIZE, device="cuda"))
    assert torch.cuda.max_memory_allocated() == before


def test_another_library_counts_too():
    torch = pytest.importorskip("torch")
    functions = {"torch": lambda x: three_arrays(torch.from_numpy(x)).numpy()}
    assert peaks(functions, np.ones(SIZE, "f4")) == pytest.approx({"torch": 3 * BYTES}, rel=0.02)


@pytest.mark.slow
def test_a_running_profiler_is_left_alone():
    torch = pytest.importorskip("torch")
    with torch.autograd.profiler.profile() as profile:
        found = peaks(one_array, torch.rand(SIZE))
        torch.ones(1).cos()
    assert found == {"one_array": None}
    assert "aten::cos" in [event.name for event in profile.function_events]


@pytest.mark.gpu
def test_cupys_arrays_count_exactly():
    import cupy

    assert peaks(FUNCTIONS, cupy.arange(SIZE, dtype="f4")) == EXPECTED


@pytest.mark.parametrize("device", DEVICES)
def test_jax_tells_only_of_a_jitted_function(device):
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.arange(SIZE, dtype="f4"), jax.devices(device)[0])
    functions = {
        "eager": three_arrays,
        "fused": jax.jit(three_arrays),
        "partial": partial(jax.jit(lambda x, by: x * by, static_argnames="by"), by=4),
    }
    assert peaks(functions, x) == {"eager": None, "fused": BYTES, "partial": BYTES}
    assert peaks(lambda x, y: x + y, x, np.ones(SIZE, "f4")) == {"lambda": None}
