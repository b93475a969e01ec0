"""Real traces, which PyTorch records on the CPU."""

import pytest

from support import check
from tensorbench_numpy import backend as numpy_backend
from tensorbench_shapes.trace.tally import read_trace

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def traced(torch, tmp_path):
    def record(function, record_shapes=True):
        activities = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=activities, record_shapes=record_shapes) as profile:
            function()
        profile.export_chrome_trace(str(tmp_path / "trace.json.gz"))
        return read_trace(str(tmp_path / "trace.json.gz"))

    return record


def calls(tally):
    """Each problem is also run, to show that it is a sound one."""
    for cost in tally.costs.values():
        check(numpy_backend, cost.entry.make())
    return {label: cost.calls for label, cost in tally.costs.items()}


def test_a_transformer_layer(torch, traced):
    layer = torch.nn.TransformerEncoderLayer(32, 4, 48, dropout=0, batch_first=True)
    x = torch.randn(2, 10, 32)
    assert calls(traced(lambda: layer(layer(x)))) == {
        "linear_m20_n96_k32_float32": 2,
        "attention_2x4x10x8_2x4x10x8_float32": 2,
        "linear_m20_n32_k32_float32": 2,
        "linear_m20_n48_k32_float32": 2,
        "linear_m20_n32_k48_float32": 2,
        "layerNorm_20x32_float32": 4,
    }


def test_attention_that_is_written_out(torch, traced):
    q, k, v = torch.randn(2, 3, 5, 8), torch.randn(2, 3, 7, 8), torch.randn(2, 3, 7, 4)
    assert calls(traced(lambda: (q @ k.mT).softmax(-1) @ v)) == {
        "batchedContraction_b6_m5_n7_k8_NT_float32": 1,
        "softmax_30x7_float32": 1,
        "batchedContraction_b6_m5_n4_k7_NN_float32": 1,
    }


def test_a_convolutional_network_and_its_gradients(torch, traced):
    nn = torch.nn
    network = nn.Sequential(
        nn.Conv2d(3, 8, (3, 5), stride=(2, 1), padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3, dilation=2, groups=4, bias=False),
        nn.Flatten(),
        nn.Linear(8 * 4 * 10, 6),
    )
    x = torch.randn(2, 3, 16, 16)
    first = "2x3x16x16_8x3x3x5_pad1x1_stride2x1_float32_NCHW"
    second = "2x8x8x14_8x2x3x3_dilation2x2_groups4_float32_NCHW"
    assert calls(traced(lambda: network(x).square().sum().backward())) == {
        f"conv_forward_{first}": 1,
        f"conv_forward_{second}": 1,
        "linear_m2_n6_k320_float32": 1,
        "linear_m2_n320_k6_wT_float32": 1,
        "linear_m6_n320_k2_xT_wT_float32": 1,
        f"conv_backward_data_{second}": 1,
        f"conv_backward_filter_{second}": 1,
        f"conv_backward_filter_{first}": 1,
    }


def test_a_transposed_convolution_with_channels_last(torch, traced):
    layer = torch.nn.ConvTranspose2d(4, 2, 3, stride=2, padding=1, output_padding=1)
    x = torch.randn(1, 4, 5, 6).to(memory_format=torch.channels_last).requires_grad_()
    shapes = "1x2x10x12_4x2x3x3_pad1x1_stride2x2_float32_NHWC"
    assert calls(traced(lambda: layer(x).sum().backward())) == {
        f"conv_{direction}_{shapes}": 1
        for direction in ("backward_data", "forward", "backward_filter")
    }


def test_under_autocast_the_type_that_ran_counts(torch, traced):
    q, k = torch.randn(1, 4, 5, 8), torch.randn(1, 2, 5, 8)

    @torch.autocast("cpu")
    def run():
        torch.mm(q[0, 0], k[0, 0].T)
        torch.nn.functional.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)

    assert calls(traced(run)) == {
        "linear_m5_n5_k8_bfloat16": 1,
        "attention_1x4x5x8_1x2x5x8_causal_bfloat16": 1,
    }


def test_each_difference_is_counted_by_call(torch, traced):
    x, mask, functional = torch.randn(1, 2, 5, 8), torch.zeros(5, 5), torch.nn.functional
    a, b = torch.randn(5, 16), torch.randn(8, 5)

    def run():
        functional.scaled_dot_product_attention(x, x, x, mask, dropout_p=0.5)
        functional.scaled_dot_product_attention(x, x, x, mask)
        functional.scaled_dot_product_attention(x, x, x)
        functional.rms_norm(x, [8])
        torch.addmm(mask, a[:, :8], b)
        torch.addmm(mask, a[:, :8], b, beta=0)
        b @ mask[0]

    assert {label: cost.differences for label, cost in traced(run).costs.items()} == {
        "attention_1x2x5x8_1x2x5x8_float32": {"without the mask": 2, "without dropout": 1},
        "addRmsNorm_10x8_float32": {"with a residual added": 1, "with a weight": 1},
        "linear_m5_n5_k8_wT_float32": {"without the bias": 1, "on contiguous operands": 2},
        "linear_m8_n1_k5_float32": {},
    }


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr"])
def test_no_sparse_product_is_read_as_a_dense_one(torch, traced, layout):
    dense = torch.eye(4)
    blocks = (2, 2) if layout == "bsr" else None
    sparse = dense.to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks)
    products = [lambda: sparse @ dense, lambda: torch.addmm(dense, sparse, dense)]
    if layout in ("coo", "csr"):
        products += [lambda: sparse @ dense[0], lambda: dense @ sparse, lambda: sparse @ sparse]
        products += [lambda: torch.sparse.mm(sparse, dense)]
    if layout == "coo":
        products += [lambda: torch.bmm(sparse.unsqueeze(0), dense[None])]
    costs = traced(lambda: [product() for product in products]).costs.values()
    assert sum(cost.calls for cost in costs) == len(products)
    assert all("is sparse" in str(cost.entry.problem) for cost in costs)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_under_vmap_the_whole_batch_is_timed(torch, traced):
    functional, vmap = torch.nn.functional, torch.func.vmap
    x, w, bias = torch.randn(5, 8, 12), torch.randn(12, 6), torch.randn(6)
    images, filters = torch.randn(7, 2, 3, 9, 9), torch.randn(4, 3, 3, 3)

    def attend(q):
        return functional.scaled_dot_product_attention(q, q, q)

    def run():
        vmap(lambda one: torch.addmm(bias, one, w))(x)
        vmap(torch.mm)(x, x.mT)
        vmap(vmap(lambda row: w.T @ row))(x)
        vmap(lambda one: functional.conv2d(one, filters))(images)
        vmap(lambda one: functional.rms_norm(functional.layer_norm(one.softmax(1), [12]), [12]))(x)
        vmap(attend)(images)  # PyTorch loops over the samples.
        vmap(attend)(images[:, 0])  # PyTorch writes the attention out.

    assert calls(traced(run)) == {
        "linear_m40_n6_k12_wT_float32": 1,
        "batchedContraction_b5_m8_n8_k12_NT_float32": 1,
        "batchedContraction_b5_m6_n8_k12_TT_float32": 1,
        "conv_forward_14x3x9x9_4x3x3x3_float32_NCHW": 1,
        "softmax_40x12_float32": 1,
        "layerNorm_40x12_float32": 1,
        "addRmsNorm_40x12_float32": 1,
        "attention_2x3x9x9_2x3x9x9_float32": 7,
        "batchedContraction_b21_m9_n9_k9_NT_float32": 1,
        "softmax_189x9_float32": 1,
        "batchedContraction_b21_m9_n9_k9_NN_float32": 1,
    }


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_other_transforms_count_each_product_that_they_run(torch, traced):
    x, w, forward_ad = torch.randn(8, 12), torch.randn(12, 6), torch.autograd.forward_ad
    product = "linear_m8_n6_k12_wT_float32"

    def dual():
        with forward_ad.dual_level():
            return forward_ad.make_dual(x, x) @ forward_ad.make_dual(w, w)

    assert calls(traced(dual)) == {product: 3}
    assert calls(traced(lambda: torch.func.jvp(torch.mm, (x, w), (x, w)))) == {product: 3}
    assert calls(traced(lambda: torch.func.functionalize(torch.mm)(x, w))) == {product: 1}
    jacobian = calls(traced(lambda: torch.func.jacrev(torch.mm)(x, w)))
    assert jacobian == {product: 1, "linear_m384_n12_k6_float32": 1}


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("layout", ["strided", "jagged"])
def test_nested_tensors_count_by_their_dense_calls(torch, traced, layout):
    parts, w = [torch.randn(3, 12), torch.randn(5, 12)], torch.randn(6, 12)
    x = torch.nested.nested_tensor(parts, layout=getattr(torch, layout))
    rows = [3, 5] if layout == "strided" else [8]
    assert calls(traced(lambda: torch.nn.functional.linear(x, w).softmax(-1))) == {
        "linear_m8_n6_k12_float32": 1,
        **{f"softmax_{n}x6_float32": 1 for n in rows},
    }


@pytest.mark.parametrize("kind", ["meta", "fake"])
def test_calls_on_tensors_without_data_do_not_count(torch, traced, kind):
    functional, real = torch.nn.functional, torch.randn(2, 3, 4, 4)
    if kind == "meta":
        empty = real.to("meta")
    else:
        empty = torch._subclasses.FakeTensorMode().from_tensor(real)

    def model(x):
        a, v = x[0, 0], x[0, 0, 0]
        _ = a @ a, a @ v, x @ x, torch.addmm(v, a, a), torch.baddbmm(v, x[0], x[0])
        _ = x.softmax(-1), functional.layer_norm(x, [4]), functional.rms_norm(x, [4])
        _ = functional.conv2d(x, x), functional.scaled_dot_product_attention(x, x, x)

    # Fake tensors answer the second time from a cache.
    tally = traced(lambda: [model(x) for x in (empty, empty, real)])
    assert sum(calls(tally).values()) == 10
    assert next(tally.warnings()).startswith("leaving out calls on meta or fake tensors")


def test_elementwise_calls_on_meta_tensors_are_no_part_of_the_time(torch, traced):
    real, empty = torch.ones(4, 4), torch.ones(4, 4, device="meta")
    tally = traced(lambda: [empty + empty, real @ real, real * real])
    assert "aten::mul" in tally.others
    assert not {"aten::add", "prims::add"} & set(tally.others)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_skipped_norm_of_a_nested_tensor_is_named_by_its_dtype(torch, traced):
    x, norm = (
        torch.nested.nested_tensor([torch.ones(3, 8), torch.ones(5, 8)]),
        torch.nn.LayerNorm(8),
    )
    assert list(traced(lambda: norm(x)).costs) == ["native_layer_norm_8_8_float"]


def test_only_the_calls_of_compiled_code_count(torch, traced):
    x = torch.randn(4, 4)
    compiled = torch.compile(lambda a: (a @ a).softmax(-1), backend="aot_eager")
    assert calls(traced(lambda: compiled(compiled(x)))) == {
        "linear_m4_n4_k4_wT_float32": 2,
        "softmax_4x4_float32": 2,
    }


def test_a_trace_without_shapes_is_told_how_to_record_them(torch, traced):
    x = torch.ones(2, 2)
    with pytest.raises(ValueError, match="record_shapes=True"):
        traced(lambda: x @ x, record_shapes=False)
