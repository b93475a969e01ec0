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


def test_what_is_timed_otherwise_than_it_ran_is_said(torch, traced):
    x, mask, functional = torch.randn(1, 2, 5, 8), torch.zeros(5, 5), torch.nn.functional

    def run():
        functional.scaled_dot_product_attention(x, x, x, mask, dropout_p=0.5)
        functional.rms_norm(x, [8])

    tally = traced(run)
    assert calls(tally) == {"attention_1x2x5x8_1x2x5x8_float32": 1, "addRmsNorm_10x8_float32": 1}
    assert list(tally.warnings())[:3] == [
        "1 call(s) are timed as addRmsNorm, which also adds a residual",
        "1 call(s) are timed without their dropout",
        "1 call(s) are timed without their mask",
    ]


def test_a_trace_without_shapes_is_told_how_to_record_them(torch, traced):
    x = torch.ones(2, 2)
    with pytest.raises(ValueError, match="record_shapes=True"):
        traced(lambda: x @ x, record_shapes=False)
