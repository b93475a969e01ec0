"""PyTorch's and JAX's code as a reference: in float64, and in the precision that they allow."""

from functools import partial

import pytest

import tensorbench as tb
from verify.test_bounds import wrong

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ticking_clock")]

timeit = partial(tb.timeit, budget=1e-3)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def torch(device):
    module = pytest.importorskip("torch")
    module.manual_seed(0)
    with module.device(device), module.no_grad():
        yield module


@pytest.fixture
def jax(device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip("jax")
    with module.default_device(module.devices(device)[0]):
        yield module


def in_tf32(tensor):
    return tensor.half().to(tensor.dtype)


@pytest.mark.parametrize("kind", ["norm", "lstm", "attention"])
def test_float64_reaches_a_module_s_weights_and_changes_none(torch, kind):
    nn = torch.nn
    module = {
        "norm": lambda: nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(8)),
        "lstm": lambda: nn.LSTM(16, 16),
        "attention": lambda: nn.TransformerEncoderLayer(16, 2, 32).eval(),
    }[kind]()
    before = {name: value.clone() for name, value in module.state_dict().items()}
    functions = {"a": lambda x: module(x)[0], "large": lambda x: module(x)[0] * 1.02}
    results = timeit(functions, torch.randn(4, 8, 16))
    assert wrong(results) == ["large"]
    assert results["a"].error > 0
    assert "float64" not in str(results)
    for name, value in module.state_dict().items():
        assert (value.dtype, value.tolist()) == (before[name].dtype, before[name].tolist())


def test_compiled_code_never_sees_float64(torch):
    seen, layer = [], torch.nn.Linear(16, 16)

    def backend(graph, examples):
        seen.append({one.dtype for one in examples})
        return graph

    compiled = torch.compile(layer, backend=backend, dynamic=False)
    results = timeit({"compiled": compiled, "eager": layer}, torch.randn(8, 16))
    assert [case.checked for case in results] == [True, True], str(results)
    assert results["eager"].error > 0
    assert seen == [{torch.float32}]


def test_a_kernel_that_takes_addresses_is_used_as_it_is(torch):
    seen = set()

    def launch(x):
        seen.add(x.data_ptr() and x.dtype)
        return x.exp()

    results = timeit({"a": launch, "b": lambda x: (x / 2).exp() ** 2}, torch.randn(8, 16))
    assert [case.checked for case in results] == [True, True]
    assert seen == {torch.float32}


def test_rivals_may_use_tf32_where_the_baseline_may(torch, device, monkeypatch):
    monkeypatch.setattr("tensorbench_arrays.torch_arrays.TF32_DEVICES", {device})
    x, weight = torch.randn(2, 16, 12, 12), torch.randn(16, 16, 3, 3)
    convolve = torch.nn.functional.conv2d
    functions = {
        "default": lambda x: convolve(x, weight),
        "exact": lambda x: convolve(x.double(), weight.double()).float(),
        "tf32": lambda x: convolve(in_tf32(x).double(), in_tf32(weight).double()).float(),
        "bfloat16": lambda x: convolve(x.bfloat16(), weight.bfloat16()).float(),
    }
    assert wrong(timeit(functions, x)) == ["bfloat16"]
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert wrong(timeit(functions, x)) == ["tf32", "bfloat16"]
    products = {"default": lambda x: x @ x, "tf32": lambda x: in_tf32(x) @ in_tf32(x)}
    assert 'math="tf32"' in timeit(products, x)["tf32"].reason


def test_autocast_passes_once_it_is_declared(torch, device):
    nn = torch.nn
    layers = [one for _ in range(6) for one in (nn.Linear(32, 32), nn.LayerNorm(32))]
    model = nn.Sequential(nn.Embedding(50, 32), *layers, nn.Linear(32, 32))
    functions = {"full": model, "autocast": torch.autocast(device, torch.bfloat16)(model.forward)}
    tokens = torch.randint(50, (4, 16))
    assert 'math="bfloat16"' in timeit(functions, tokens)["autocast"].reason
    assert timeit(functions, tokens, math={"autocast": "bfloat16"})["autocast"].checked


@pytest.mark.parametrize("in_numpy", [False, True])
def test_float8_explains_nothing_where_there_is_no_product(torch, in_numpy):
    functions = {"sum": lambda x: x.sum(0), "short": lambda x: x[1:].sum(0)}
    x = torch.randn(256, 64)
    reason = timeit(functions, x.cpu().numpy() if in_numpy else x)["short"].reason
    assert "wrong" in reason
    assert "would explain" not in reason


def test_float8_explains_a_product_in_float8(torch):
    def narrow(x):
        x = x.to(torch.float8_e4m3fn).float()
        return x.T @ x

    results = timeit({"full": lambda x: x.T @ x, "narrow": narrow}, torch.randn(16, 64))
    assert "rounding to float8 would explain it" in results["narrow"].reason


def test_float8_arguments(torch):
    functions = {name: partial(lambda by, x: x.float() * by, name) for name in (2, 2.0001, 2.06)}
    x = torch.randn(64, 64).to(torch.float8_e4m3fn)
    assert wrong(timeit(functions, x)) == ["2.0001", "2.06"]


def test_the_reference_gets_float8_arguments_in_their_layout(torch):
    def by_columns(x):
        assert x.T.is_contiguous()
        return x.float() * 2

    x = torch.randn(32, 64).to(torch.float8_e4m3fn).T
    results = timeit({"a": by_columns, "b": lambda x: x.float() * 2.06}, x)
    assert wrong(results) == ["b"]
    assert "float64" not in str(results)


def test_pytorch_s_dropout(torch):
    def seeded(share, x):
        torch.manual_seed(1)
        return torch.dropout(x, share, True)

    x = torch.randn(64, 64)
    functions = {
        "fused": lambda x: torch.dropout(x, 0.1, True),
        "by hand": lambda x: x * (torch.rand_like(x) > 0.1) / 0.9,
        "unscaled": lambda x: torch.dropout(x, 0.1, True) * 0.9,
    }
    assert wrong(timeit(functions, x)) == ["unscaled"]
    functions = {name: partial(seeded, name) for name in (0.1, 0.11)}
    assert wrong(timeit(functions, x)) == ["0.11"]


def test_codes_and_float8_from_pytorch(torch):
    def quantised(scale, dtype, x):
        scales = x.float().abs().amax(1, keepdim=True) / 7
        scaled = scale(x.float(), scales)
        return (scaled if dtype.is_floating_point else scaled.round()).to(dtype), scales

    ways = {"a": torch.div, "b": lambda x, s: x * (1 / s), "small": lambda x, s: 0.96 * x / s}
    for dtype in torch.int8, torch.float8_e4m3fn:
        functions = {name: partial(quantised, scale, dtype) for name, scale in ways.items()}
        assert wrong(timeit(functions, torch.randn(128, 64).bfloat16())) == ["small"]


def test_jax_draws_the_same_numbers_for_the_reference(jax):
    def dropout(key, x):
        return jax.numpy.where(jax.random.bernoulli(key, 0.9, x.shape), x / 0.9, 0)

    functions = {"jit": jax.jit(dropout), "eager": dropout, "none": lambda key, x: x * 1}
    assert wrong(timeit(functions, jax.random.key(0), jax.numpy.ones((32, 32)))) == ["none"]


def test_jax_s_products_are_in_tf32_only_on_a_gpu(jax, device):
    def product(precision, dtype, x):
        x = x.astype(dtype).astype(x.dtype)
        return jax.numpy.matmul(x, x[::-1], precision=precision)

    x = jax.random.normal(jax.random.key(0), (64, 64))
    functions = {
        "default": jax.jit(lambda x: x @ x[::-1]),
        "exact": partial(product, "highest", "float32"),
        "tf32": partial(product, "highest", "float16"),
    }
    assert wrong(timeit(functions, x)) == ([] if device == "cuda" else ["tf32"])
    del functions["default"]
    assert wrong(timeit(functions, x)) == ["tf32"]
