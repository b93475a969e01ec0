"""`tb.timeit` on a GPU: one method for rivals, the list of kernels, and PyTorch's profiler."""

from functools import partial

import pytest

import tensorbench as tb

pytestmark = pytest.mark.gpu

CYCLES = 2_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def x(torch):
    return torch.randn(128, 128, device="cuda")


@pytest.fixture
def spins(torch):
    return lambda x: (torch.cuda._sleep(CYCLES), -x)[1]


def chain(length, x):
    for _ in range(length):
        x = -x
    return x


def reads_a_value(x):
    x[0, 0].item()
    return chain(2, x)


@pytest.mark.parametrize("rival", [reads_a_value, partial(chain, 3000)], ids=["item", "long"])
def test_a_rival_that_cannot_be_gated_brings_all_to_one_method(x, rival):
    results = tb.timeit({"plain": partial(chain, 200), "rival": rival}, x)
    assert [case.timing for case in results] == ["gpu-busy"] * 2
    assert [one.calls for one in results.kernels("plain")] == [200]
    names = [one.name for one in results.kernels("rival")]
    assert ("Memcpy DtoH" in names) == (rival is reads_a_value)
    assert any("neg_kernel_cuda" in name for name in names)


def test_cupti_is_shared_with_pytorchs_profiler(torch, x, spins):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        during = tb.timeit({"spins": spins, "item": lambda x: spins(reads_a_value(x))}, x)
        x.cumsum(0)
        torch.cuda.synchronize()
    assert [case.timing for case in during] == ["events-ungated"] * 2
    assert any("scan" in event.name for event in profile.events())

    after = tb.timeit({"spins": spins}, x)
    # It is two readings of one spin, and ticks in place of nanoseconds would double one.
    assert after.kernels("spins")[0].ns < 1.5 * after["spins"].ns_per_op
