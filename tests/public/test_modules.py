"""`tb.timeit` on PyTorch's modules and on all that a tensor of PyTorch or JAX is besides values."""

import copy
import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import tensorbench as tb

pytestmark = [pytest.mark.usefixtures("ticking_clock"), pytest.mark.slow]

timeit = partial(tb.timeit, budget=0.01)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def torch(request):
    """PyTorch, seeded, with the CPU or a GPU as its default device."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    with torch.device(request.param):
        yield torch


@pytest.fixture
def x(torch):
    return torch.randn(16, 8)


def outcomes(results):
    return [case.status if case.status != "failed" else case.reason for case in results]


def state_of(module):
    """Return all that a user could see change in a module."""
    tensors = [*module.parameters(), *module.buffers()]
    described = [(id(t), t.data_ptr(), t.tolist(), t.requires_grad, t.grad) for t in tensors]
    attributes = [{k: id(v) for k, v in vars(part).items()} for part in module.modules()]
    return described, attributes


def test_a_state_dict_is_copied(torch):
    layer = torch.nn.Linear(8, 8)
    before = state_of(layer)
    (case,) = timeit(lambda state: state["weight"].mul_(0.99).sum(), layer.state_dict())
    assert "changed its input: arguments[0]['weight']" in case.reason
    assert state_of(layer) == before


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


def test_gradients_do_not_pile_up(torch, x):
    layer = torch.nn.Linear(8, 8)
    before = state_of(layer)

    def backward(x):
        layer(x).sum().backward()
        return x.grad, layer.bias.grad

    def by_hand(x):
        return layer.weight.sum(0).expand_as(x), torch.full_like(layer.bias, len(x))

    assert outcomes(timeit([backward, by_hand], x.requires_grad_())) == ["ok", "ok"]
    assert (state_of(layer), x.grad) == (before, None)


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


def test_modules_that_cannot_run_as_they_are_are_refused(torch, x):
    with pytest.raises(TypeError, match="the weight weight is a tensor on the device meta"):
        timeit(torch.nn.Linear(8, 8, device="meta"), x)
    with pytest.raises(TypeError, match="call the module once first"):
        timeit(torch.nn.LazyLinear(8), x)


def test_a_sparse_tensor_in_a_closure_is_as_it_was(torch, x):
    sparse = x.to_sparse()
    assert outcomes(timeit(lambda x: sparse.mul_(0.5).to_dense(), x)) == ["ok"]
    assert torch.equal(sparse.to_dense(), x)


HOLDERS = {
    "module": lambda torch, module: module,
    "closure": lambda torch, module: lambda x: module(x),
    "default": lambda torch, module: lambda x, models=(module,): models[0](x),
    "method": lambda torch, module: module.forward,
    "partial": lambda torch, module: partial(torch.nn.Module.__call__, module),
    "decorated": lambda torch, module: torch.no_grad()(lambda x: module(x)),
    "compiled": lambda torch, module: torch.compile(module, backend="eager"),
    "compiled closure": lambda torch, module: torch.compile(lambda x: module(x), backend="eager"),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_a_module_s_weights_are_counted_and_its_buffers_put_back(torch, x, hold):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    first, before = hold(torch, model), state_of(model)
    results = timeit([first, model, lambda x: 1.1 * model(x)], x)
    assert outcomes(results) == ["ok", "ok", "wrong"]
    weights = sum(tensor.nbytes for tensor in model.state_dict().values())
    assert results.cases[0].bytes == 2 * x.nbytes + weights
    assert state_of(model) == before


def test_a_compiled_module_may_be_the_baseline_or_the_reference(torch, x):
    layer = torch.nn.Linear(8, 8)
    compiled = torch.compile(layer, backend="eager")
    assert outcomes(timeit([compiled, layer, torch.abs], x)) == ["ok", "ok", "wrong"]
    assert outcomes(timeit([layer, torch.abs], x, reference=compiled)) == ["ok", "wrong"]


def test_a_warm_compiled_module_is_never_compiled_again(torch, x):
    graphs = []
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8))
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    compiled(x)
    assert outcomes(timeit([compiled, model], x)) == ["ok", "ok"]
    compiled(x)
    assert len(graphs) == 1


def test_autocast_s_cached_weights_follow_the_checked_values(torch, x):
    weight = torch.nn.Parameter(torch.randn(8, 8))
    with torch.autocast(x.device.type, torch.bfloat16):
        functions = [torch.matmul, lambda x, weight: x.bfloat16() @ weight.bfloat16()]
        assert outcomes(timeit(functions, x, weight)) == ["ok", "ok"]


def recurrent(torch, in_place):
    class Recurrent(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mix, self.hidden, self.sums = torch.nn.Linear(8, 8), torch.ones(8), []

        def forward(self, x):
            new = torch.tanh(self.mix(self.hidden) + x.mean(0))
            self.hidden = self.hidden.copy_(new) if in_place else new
            self.sums.append(len(x))
            return self.hidden * len(self.sums)

    return Recurrent()


@pytest.mark.parametrize("in_place", [False, True])
def test_a_stateful_baseline_agrees_with_itself_and_its_twin(torch, x, in_place):
    model = recurrent(torch, in_place)
    twin, ahead, before = copy.deepcopy(model), copy.deepcopy(model), state_of(model)
    ahead(x)
    results = timeit([model, model, twin, ahead], x)
    assert outcomes(results) == ["ok", "ok", "ok", "wrong"]
    assert results.cases[0].checked
    assert (state_of(model), model.sums, model.hidden.requires_grad) == (before, [], False)


@pytest.mark.parametrize("calls", [0, 2, 6, 12])
def test_ctrl_c_leaves_a_module_as_it_was(torch, x, calls):
    model, counter = recurrent(torch, in_place=True), itertools.count()
    before = state_of(model)

    def interrupted(x):
        result = model(x)
        if next(counter) >= calls:
            raise KeyboardInterrupt
        return result

    with pytest.raises(KeyboardInterrupt):
        timeit([model, interrupted], x)
    assert state_of(model) == before


@pytest.mark.parametrize(
    "spoil",
    [
        lambda layer: layer.weight.data.zero_(),
        lambda layer: setattr(layer, "bias", None),
        lambda layer: layer.half(),
    ],
)
def test_a_rival_cannot_spoil_the_weights_that_it_shares(torch, x, spoil):
    layer = torch.nn.Linear(8, 8)
    before = state_of(layer)

    def spoiling(x):
        spoil(layer)
        return layer(x.to(layer.weight.dtype)).to(x.dtype)

    assert outcomes(timeit([layer, spoiling], x)) == ["ok", "wrong"]
    assert state_of(layer) == before


def test_what_a_module_caches_is_not_built_again_in_timed_calls(torch, x, ticking_clock):
    class Caching(torch.nn.LayerNorm):
        packed = None

        def forward(self, x):
            if self.packed is None:
                ticking_clock_spend(1.0)
                self.packed = torch.stack([self.weight, self.bias])
            return torch.layer_norm(x, [8]) * self.packed[0] + self.packed[1]

    ticking_clock_spend, caching = ticking_clock.spend, Caching(8)
    results = timeit([torch.nn.LayerNorm(8), caching], x)
    assert outcomes(results) == ["ok", "ok"]
    assert results["Caching"].ns_per_op < 0.1e9
    assert caching.packed is None


def test_a_module_as_an_argument_is_copied_only_to_be_overwritten(torch, x):
    layer, seen = torch.nn.Linear(8, 8), set()
    before = state_of(layer)
    timeit(lambda layer, x: seen.add(layer) or layer(x), layer, x)
    assert seen == {layer}

    def step(sign, layer, optimizer, x):
        (sign * layer(x).square().mean()).backward()
        optimizer.step()

    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1, momentum=0.9)
    functions = [partial(step, sign) for sign in (1, 1, -1)]
    assert outcomes(timeit(functions, layer, optimizer, x, inplace=[0])) == ["ok", "ok", "wrong"]
    assert (state_of(layer), optimizer.state) == (before, {})


def test_a_weight_that_is_also_an_argument_is_not_scaled(torch, x):
    norm = torch.nn.BatchNorm1d(8)
    functions = [
        lambda x, state: norm(x),
        lambda x, state: torch.nn.functional.batch_norm(
            x, None, None, *[*state.values()][:2], True
        ),
    ]
    assert outcomes(timeit(functions, x, norm.state_dict())) == ["ok", "ok"]


def test_constant_parameters_get_other_values_where_rivals_have_them(torch, x):
    class Biasless(torch.nn.LayerNorm):
        def forward(self, x):
            return torch.layer_norm(x, [8], self.weight)

    norm = torch.nn.LayerNorm(8)
    before, folded = state_of(norm), norm.weight.detach().clone().reshape(1, 8)
    functions = {
        "norm": norm,
        "twin": torch.nn.LayerNorm(8),
        "shares": lambda x: torch.layer_norm(x, [8]) * norm.weight + norm.bias,
        "folded": lambda x: torch.layer_norm(x, norm.normalized_shape) * folded,
        "has none": lambda x: torch.layer_norm(x, [8]),
        "twin without bias": Biasless(8),
        "shares without weight": lambda x: torch.layer_norm(x, [8], None, norm.bias),
    }
    results = timeit(functions, x)
    assert outcomes(results) == ["ok"] * 5 + ["wrong"] * 2
    assert results["twin without bias"].reason.startswith("with other values for weight, bias, out")
    doubted = [case.backend for case in results if "would pass if it ignored" in case.remarks]
    assert doubted == ["folded", "has none"]
    assert state_of(norm) == before


def test_constant_parameters_among_the_arguments_get_other_values(torch, x):
    bias = torch.nn.Parameter(torch.zeros(8))
    functions = [torch.add, lambda x, bias: bias + x, lambda x, bias: x + 0]
    assert outcomes(timeit(functions, x, bias)) == ["ok", "ok", "wrong"]
    assert not bias.any()


@pytest.mark.gpu
def test_a_module_with_cuda_graphs_may_be_the_baseline():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.LayerNorm(64)).cuda()
    graphed, x = torch.compile(model, mode="reduce-overhead"), torch.randn(64, 64, device="cuda")
    with torch.no_grad():
        results = timeit([graphed, model, lambda x: 1.1 * graphed(x)], x)
        assert outcomes(results) == ["ok", "ok", "wrong"]
        check = partial(torch.allclose, atol=1e-4)
        results = timeit([graphed, model, lambda x: graphed(2 - x)], x, check=check)
        assert outcomes(results) == ["ok", "ok", "wrong"]
        torch.testing.assert_close(graphed(x), model(x))


@pytest.mark.gpu
def test_weights_that_fill_a_gpu_are_saved_on_the_host(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device=None: (2**30, 2**32))
    weight, used = torch.ones(2**20, device="cuda"), set()
    before = torch.cuda.memory_allocated()

    def spoiling():
        used.add(torch.cuda.memory_allocated() - before)
        return weight.mul_(2)[0]

    assert outcomes(timeit(spoiling)) == ["ok"]
    assert (min(used), weight.max()) == (0, 1)


@pytest.mark.gpu
def test_pinned_memory_stays_pinned_and_copies_into_it_are_checked():
    torch = pytest.importorskip("torch")
    host, pinned = torch.randn(64, 64).pin_memory(), set()

    def upload(host):
        pinned.add(host.is_pinned())
        return host.to("cuda", non_blocking=True)

    def download(factor, x, host):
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
