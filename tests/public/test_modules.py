"""`tb.timeit` on PyTorch's modules: their weights, their state, and compiled ones."""

import copy
import itertools
from functools import partial

import pytest

import tensorbench as tb

pytestmark = [pytest.mark.usefixtures("ticking_clock"), pytest.mark.slow]

timeit = partial(tb.timeit, budget=0.01)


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


def test_modules_that_cannot_run_as_they_are_are_refused(torch, x):
    with pytest.raises(TypeError, match="the weight weight is a tensor on the device meta"):
        timeit(torch.nn.Linear(8, 8, device="meta"), x)
    with pytest.raises(TypeError, match="call the module once first"):
        timeit(torch.nn.LazyLinear(8), x)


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
    assert min(used) < weight.nbytes / 2
    assert weight.max() == 1


def test_a_scheduler_and_a_scaler_are_put_back(torch, x):
    layer = torch.nn.Linear(8, 8)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
    scaler = torch.amp.GradScaler("cpu", growth_interval=1)

    def train(x):
        optimizer.zero_grad()
        scaler.scale(loss := layer(x).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
        return loss.detach()

    before = scheduler.state_dict(), scaler.state_dict(), state_of(layer)
    assert outcomes(timeit([train, train], x)) == ["ok", "ok"]
    assert (scheduler.state_dict(), scaler.state_dict(), state_of(layer)) == before


@pytest.mark.parametrize("as_reference", [False, True])
def test_a_training_step_that_skips_its_update_is_wrong(torch, x, as_reference):
    first = torch.nn.Linear(8, 8)

    def trainer(**options):
        layer = copy.deepcopy(first)
        optimizer = torch.optim.Adam(layer.parameters(), **options)

        def train(x):
            optimizer.zero_grad()
            (loss := layer(x).square().mean()).backward()
            optimizer.step()
            return loss.detach()

        return train

    functions = [trainer(), trainer(foreach=True), trainer(lr=0), trainer(maximize=True)]
    results = timeit(functions, x, reference=trainer() if as_reference else None)
    assert outcomes(results) == ["ok", "ok", "wrong", "wrong"]
    assert results.cases[2].reason.startswith("in a second call")


def test_a_generator_is_put_back(torch, x):
    generator = torch.Generator(x.device).manual_seed(0)
    before = generator.get_state()
    assert outcomes(timeit(lambda x: x.sigmoid().bernoulli(generator=generator), x)) == ["ok"]
    assert generator.get_state().equal(before)
