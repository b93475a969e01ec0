"""`tb.timeit` on all that an array of PyTorch or JAX is besides its values."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import tensorbench as tb

pytestmark = [pytest.mark.usefixtures("ticking_clock"), pytest.mark.slow]

timeit = partial(tb.timeit, budget=0.01)


@pytest.fixture
def x(torch):
    return torch.randn(16, 8)


def outcomes(results):
    return [case.status if case.status != "failed" else case.reason for case in results]


def test_a_parameter_comes_with_its_class_gradient_and_attributes(torch, x):
    weight = torch.nn.Parameter(x)
    weight.grad, weight.rate = torch.randn_like(x), 0.1

    def step(maximize, weights):
        assert type(weights[0]) is torch.nn.Parameter
        torch.optim.SGD(weights, lr=weights[0].rate, maximize=maximize).step()

    def by_hand(weights):
        weights[0].data = weights[0].data - 0.1 * weights[0].grad
        weights[0].grad = None

    functions = [partial(step, False), by_hand, partial(step, True)]
    assert outcomes(timeit(functions, [weight], inplace=[0])) == ["ok", "ok", "wrong"]


def test_a_computed_tensor_may_be_overwritten_as_the_user_s_may(torch, x):
    functions = [torch.relu_, lambda x: x.clamp_(min=0), torch.abs_]
    assert outcomes(timeit(functions, x.requires_grad_() * 2, inplace=[0])) == ["ok", "ok", "wrong"]


def test_a_function_gets_the_subclass_strides_and_alignment(torch):
    class Tagged(torch.Tensor):
        pass

    def traits(*tensors):
        return tuple((type(t), t.stride(), t.data_ptr() % 256, t.dtype) for t in tensors)

    weight = torch.randn(8, 1, 3, 3).to(memory_format=torch.channels_last)
    given, seen = (weight, torch.randn(40).bfloat16()[3:].as_subclass(Tagged)), set()
    assert outcomes(timeit(lambda *tensors: seen.add(traits(*tensors)), *given)) == ["ok"]
    assert seen == {traits(*given)}


def test_slices_of_one_tensor_stay_side_by_side(torch, x):
    def whole(q, k):
        return q.as_strided(x.shape, x.stride()) * 2

    functions = [lambda q, k: torch.cat([q, k], 1) * 2, whole]
    assert outcomes(timeit(functions, *x.chunk(2, 1))) == ["ok", "ok"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "what"),
    [
        (lambda torch, x: x.to_sparse(), "the layout sparse_coo"),
        (lambda torch, x: x.to_sparse_csr(), "the layout sparse_csr"),
        (lambda torch, x: torch.nested.nested_tensor([x, x[1:]]), "a nested tensor"),
        (lambda torch, x: torch.masked.masked_tensor(x, x > 0), "a MaskedTensor"),
        (lambda torch, x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8), "a quantized"),
        (lambda torch, x: x.to("meta"), "on the device meta"),
        (lambda torch, x: x.chalf(), "complex32"),
    ],
)
def test_an_unusual_tensor_is_refused_by_name_and_is_never_wrong(torch, x, make, what):
    with pytest.raises(TypeError, match=rf"kwargs\['a'\]\[0\] is .*{what}"):
        timeit(pytest.fail, kwargs={"a": [make(torch, x)]})
    _, case = timeit([torch.abs, partial(make, torch)], x)
    assert (case.status, what in case.reason) == ("failed", True)


@pytest.mark.gpu
def test_rocm_is_refused(monkeypatch):
    torch = pytest.importorskip("torch")
    x = torch.ones(4, device="cuda")
    monkeypatch.setattr(torch.version, "hip", "6.0")
    with pytest.raises(TypeError, match="is a tensor on the device ROCm"):
        timeit(pytest.fail, x)


def test_a_sparse_tensor_in_a_closure_is_as_it_was(torch, x):
    sparse = x.to_sparse()
    assert outcomes(timeit(lambda x: sparse.mul_(0.5).to_dense(), x)) == ["ok"]
    assert torch.equal(sparse.to_dense(), x)


def test_autocast_s_cached_weights_follow_the_checked_values(torch, x):
    weight = torch.nn.Parameter(torch.randn(8, 8))
    with torch.autocast(x.device.type, torch.bfloat16):
        functions = [torch.matmul, lambda x, weight: x.bfloat16() @ weight.bfloat16()]
        assert outcomes(timeit(functions, x, weight)) == ["ok", "ok"]


@pytest.mark.gpu
def test_pinned_memory_stays_pinned_and_copies_into_it_are_checked():
    torch = pytest.importorskip("torch")
    host, pinned = torch.randn(64, 64).pin_memory(), set()

    def upload(host):
        pinned.add(host.is_pinned())
        return host.to("cuda", non_blocking=True)

    def download(factor, x, host):
        if factor == 2:  # The first function also runs as the reference, on copies in float64.
            pinned.add(host.is_pinned())
        host.copy_(factor * x, non_blocking=True)

    assert outcomes(timeit(upload, host)) == ["ok"]
    functions, before = [partial(download, factor) for factor in (1, 1, 2)], host.clone()
    assert outcomes(timeit(functions, -host.cuda(), host, inplace=[1])) == ["ok", "ok", "wrong"]
    assert pinned == {True}
    assert torch.equal(host, before)


@pytest.mark.gpu
def test_cupy_and_pytorch_share_a_stream_as_they_do_outside():
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    x, streams = torch.ones(64, device="cuda"), set()

    def watching(x):
        streams.add((cupy.cuda.get_current_stream().ptr, torch.cuda.current_stream().cuda_stream))
        return x + 1

    with cupy.cuda.Stream.null:  # Other tests open the device here, with a stream of its own.
        timeit(watching, x)
    side = torch.cuda.Stream()
    with torch.cuda.stream(side), cupy.cuda.ExternalStream(side.cuda_stream):
        timeit(watching, x)
    assert streams == {(0, 0), (side.cuda_stream, side.cuda_stream)}


def test_jax_keeps_weak_types_and_keys():
    jax = pytest.importorskip("jax")
    given = (jax.numpy.ones(8, "bfloat16"), jax.numpy.asarray(2.0), jax.random.key(1))
    seen = set()

    def watching(x, scale, key):
        seen.add((str((x * scale).dtype), float(jax.random.uniform(key))))
        return key

    watching(*given)
    assert outcomes(timeit(watching, *given)) == ["ok"]
    assert len(seen) == 1


def test_jax_s_results_are_checked_and_waited_for_in_a_pytree():
    jax = pytest.importorskip("jax")

    @jax.tree_util.register_dataclass
    @dataclass
    class Box:
        w: object

    latest, pending = [], []
    cubed = jax.jit(lambda box: Box(box.w @ box.w @ box.w))

    def watching(box):
        pending.extend(one for one in latest if not one.w.is_ready())
        latest[:] = [cubed(box)]
        return latest[0]

    box = Box(jax.numpy.asarray(np.random.default_rng(0).random((256, 256), "f4")))
    assert outcomes(timeit([cubed, watching, lambda box: box], box)) == ["ok", "ok", "wrong"]
    assert not pending
