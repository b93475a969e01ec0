import subprocess
import sys
from importlib.util import find_spec

import pytest

import tensorbench as tb
from support import SHARED, in_process
from tensorbench_shapes.hlo.text import read_hlo

DENSE = (
    "(f16[2,6,9]{2,1,0}, u8[0]{0}) custom-call(f16[2,6,9]{2,1,0}, f16[6,6,1]{2,1,0}), "
    'window={size=1}, dim_labels=bf0_oi0->bf0, custom_call_target="__cudnn$convForward"'
)
GROUPED = (
    "(f16[2,6,4]{2,1,0}, u8[0]{0}) custom-call(f16[2,6,9]{2,1,0}, f16[6,2,3]{2,1,0}), "
    "window={size=3 stride=2}, dim_labels=bf0_oi0->bf0, feature_group_count=3, "
    'custom_call_target="__cudnn$convForward", backend_config={"conv_result_scale":0.5}'
)
BOTH = [
    "conv_FWD_2x6x9_6x6x1_float16_NCHW",
    "conv_FWD_2x6x9_6x2x3_stride2_groups3_float16_NCHW",
]
MODULE = """HloModule jit_step

%inner (x: f32[1,7,2], w: f32[3,2,4]) -> f32[1,5,4] {
  %x = f32[1,7,2]{2,1,0} parameter(0)
  %w = f32[3,2,4]{2,1,0} parameter(1)
  ROOT %convolution.1 = f32[1,5,4]{2,1,0} convolution(%x, %w), window={size=3}, \
dim_labels=b0f_0io->b0f, metadata={op_name="jit(step)/convolution(a)"}
}

ENTRY %main {
  %x = bf16[1,4,11]{2,1,0} parameter(0)
  %dy.2 = bf16[1,6,9]{2,1,0} parameter(1)
  %gemm = (f32[4,4]{1,0}, s8[64]{0}) custom-call(%a, %b), custom_call_target="__cublas$gemm"
  %cudnn-conv-bw-filter = (bf16[6,4,3]{2,1,0}, u8[0]{0}) custom-call(%x, %dy.2), \
window={size=3}, dim_labels=bf0_oi0->bf0, custom_call_target="__cudnn$convBackwardFilter"
  ROOT %pool = bf16[1,4,5]{2,1,0} reduce-window(%x, %zero), window={size=1x1x3 stride=1x1x2}
}
"""


def labels(source):
    return [entry.label for entry in read_hlo(str(source))]


def log(*instructions):
    prefix = "Mar 03 host train[77]: E0303 alarm.cc:65] Trying algorithm eng1{k2=0} for conv"
    return "".join(f"{prefix} {one} is slow\nThe operation took 2s\n" for one in instructions)


@pytest.mark.parametrize(
    "text",
    [
        log(DENSE, GROUPED),
        log(DENSE, GROUPED, DENSE, GROUPED),
        log(DENSE, GROUPED).replace("\n", " "),
        log(DENSE, GROUPED).replace(", ", ",\r\n    "),
        log(DENSE, GROUPED).replace('"', '\\"'),
    ],
    ids=["plain", "repeated", "on one line", "wrapped", "quoted"],
)
def test_each_convolution_of_a_log_keeps_its_own_fields(text, tmp_path):
    (tmp_path / "my log").write_bytes(text.encode())
    for source in (text, str(tmp_path / "my log")):
        assert [(label, layer.alpha) for label, layer, *_ in read_hlo(source)] == [
            (BOTH[0], 1),
            (BOTH[1], 0.5),
        ]


@pytest.mark.parametrize("text", [MODULE, MODULE.replace("%", "")])
def test_a_modules_operands_get_their_shapes_from_their_own_computation(text):
    assert labels(text) == [
        "conv_FWD_1x2x7_4x2x3_float32_NHWC",
        "conv_BWD_FILTER_1x4x11_6x4x3_bfloat16_NCHW",
    ]


def test_a_line_that_is_cut_short_or_cannot_run_is_a_skip():
    entries = read_hlo(log(DENSE[:90], DENSE.replace("f16", "s8"), GROUPED))
    cut, quantized, whole = (entry.problem for entry in entries)
    assert (type(cut), str(cut)[:7]) == (tb.Unsupported, "line 1:")
    assert str(quantized) == "line 3: tensorbench does not run the type s8"
    assert whole.groups == 3


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("no/such.log", "there is no file no/such.log"),
        ("a log of something else", "it has no convolution"),
        ("%0 = stablehlo.convolution(%arg0, %arg1)", "StableHLO"),
    ],
)
def test_a_source_without_a_convolution_says_why(source, cause):
    with pytest.raises(ValueError, match=cause):
        read_hlo(source)


def test_a_log_is_never_replaced_by_an_output(tmp_path):
    (tmp_path / "log").write_text(log(DENSE))
    done = in_process("--hlo", "log", "--backend", "numpy", "--csv", "log", cwd=tmp_path)
    assert (done.returncode, "which is an input" in done.stderr) == (2, True)


def test_a_damaged_line_never_changes_its_neighbor():
    for cut in range(0, len(GROUPED), 3):
        for damaged in (GROUPED[:cut], GROUPED[cut:]):
            for text in (log(damaged, DENSE), log(DENSE, damaged)):
                found = [(e.label, getattr(e.problem, "alpha", None)) for e in read_hlo(text)]
                assert (BOTH[0], 1) in found, text


def module(lhs, rhs, result, attributes, rhs_opcode="parameter(1)"):
    return (
        f"a = f32[{lhs}] parameter(0)\nb = f32[{rhs}] {rhs_opcode}\n"
        f"c = f32[{result}] convolution(a, b), {attributes}"
    )


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            module(
                "2,8,6",
                "3,4,6",
                "2,16,4",
                "window={size=3 pad=1_2 lhs_dilate=2}, dim_labels=b0f_0oi->b0f",
            ),
            "BWD_DATA_2x4x16_6x4x3_pad1_stride2",
        ),
        (
            module(
                "2,16,12",
                "3,4,3",
                "2,16,4",
                "window={size=3 pad=1_1}, dim_labels=b0f_0oi->b0f, feature_group_count=4",
                "reverse(w), dimensions={0}",
            ),
            "BWD_DATA_2x4x16_12x1x3_pad1_groups4",
        ),
        (
            module(
                "2,16,4",
                "2,8,6",
                "3,2,6",
                "window={size=8 pad=1_0 rhs_dilate=2}, dim_labels=f0b_i0o->0bf, "
                "batch_group_count=2",
            ),
            "BWD_FILTER_2x4x16_6x2x3_pad1_stride2_groups2",
        ),
        (
            module("2,7,4", "7,4,6", "2,1,6", "window={size=7}, dim_labels=b0f_0io->b0f"),
            "FWD_2x4x7_6x4x7",
        ),
        (
            module(
                "2,9,4", "3,4,6", "2,1,6", "window={size=3 rhs_dilate=4}, dim_labels=b0f_0io->b0f"
            ),
            "FWD_2x4x9_6x4x3_dilation4",
        ),
        (
            module(
                "2,9,4",
                "3,4,6",
                "2,4,6",
                "window={size=3 stride=2}, dim_labels=b0f_0io->b0f",
                "reverse(w), dimensions={0}",
            ),
            "FWD_2x4x9_6x4x3_stride2",
        ),
        (
            module(
                "2,9,4",
                "3,4,6",
                "2,3,6",
                "window={size=3 stride=3 pad=1_0}, dim_labels=b0f_0io->b0f",
            ),
            "FWD_2x4x9_6x4x3_pad1_stride3",
        ),
    ],
)
def test_a_convolution_is_read_as_the_layer_and_direction_that_it_computes(text, wanted):
    assert labels(text) == [f"conv_{wanted}_float32_NHWC"]
    assert not read_hlo(text)[0].differences


def test_uneven_padding_becomes_part_of_the_input_and_its_entry_says_so():
    causal = module("2,9,4", "3,4,6", "2,9,6", "window={size=3 pad=2_0}, dim_labels=b0f_0io->b0f")
    assert labels(causal) == ["conv_FWD_2x4x11_6x4x3_float32_NHWC"]
    assert read_hlo(causal)[0].differences == ("on an input that includes the uneven padding",)
    with pytest.raises(ValueError, match=r"its window gives the sizes \(8,\), not \(9,\)"):
        read_hlo(causal.replace("2_0", "1_0"))


GRADIENTS = """
import jax

for stride, padding, dilation, groups, layout in {layers}:
    def loss(x, w):
        y = jax.lax.conv_general_dilated(
            x, w, stride, padding, None, dilation, (layout, "OIHW", layout), groups
        )
        return (y**2).sum()

    x = [dict(N=2, C=4, H=16, W=13)[axis] for axis in layout]
    shapes = (jax.ShapeDtypeStruct(s, "float32") for s in (x, (8, 4 // groups, 3, 3)))
    print(jax.jit(jax.grad(loss, (0, 1))).lower(*shapes).as_text("hlo"))
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
def test_the_gradients_that_jax_prints():
    layers = {
        "2x4x16x13_8x4x3x3_pad1_float32_NHWC": ((1, 1), "SAME", (1, 1), 1, "NHWC"),
        "2x4x16x13_8x1x3x3_pad1_groups4_float32_NHWC": ((1, 1), "SAME", (1, 1), 4, "NHWC"),
        "2x4x17x13_8x4x3x3_pad0x1_stride2_float32_NHWC": ((2, 2), "SAME", (1, 1), 1, "NHWC"),
        "2x4x16x13_8x2x3x3_stride3x1_dilation1x2_groups2_float32_NCHW": (
            (3, 1),
            "VALID",
            (1, 2),
            2,
            "NCHW",
        ),
    }
    script = GRADIENTS.format(layers=list(layers.values()))
    found = labels(subprocess.check_output([sys.executable, "-c", script], text=True))
    directions = "FWD", "BWD_DATA", "BWD_FILTER"
    assert sorted(found) == sorted(f"conv_{d}_{layer}" for d in directions for layer in layers)


LOWERED = """
import jax

def network(x, first, second):
    hidden = jax.lax.conv(x, first, (1, 1), "SAME")
    return jax.lax.conv_general_dilated(hidden, second, (2, 2), "VALID", feature_group_count=4)

shapes = (2, 3, 9, 9), (8, 3, 3, 3), (8, 2, 3, 3)
print(jax.jit(network).lower(*(jax.ShapeDtypeStruct(s, "float32") for s in shapes)).as_text("hlo"))
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
def test_a_module_that_jax_prints():
    """In a process of its own, since later tests could not fork beside JAX's threads."""
    assert labels(subprocess.check_output([sys.executable, "-c", LOWERED], text=True)) == [
        "conv_FWD_2x3x9x9_8x3x3x3_pad1_float32_NCHW",
        "conv_FWD_2x8x9x9_8x2x3x3_stride2_groups4_float32_NCHW",
    ]


@pytest.mark.skipif(not SHARED.exists(), reason="the shared data is absent")
@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("two_convolutions.log", [f"BWD_DATA_2x4x{n}x{n}_8x4x3x3_stride2" for n in (17, 33)]),
        (
            "dense_then_depthwise.log",
            ["FWD_3x4x9x7_12x4x1x1", "FWD_3x12x9x7_12x1x3x3_pad1_stride2_groups12"],
        ),
        ("syslog_prefix.log", ["FWD_4x1x16x26_1x1x6x6"]),
        ("module.txt", ["FWD_1x3x9x17_8x3x3x3_stride2"]),
        ("plain_convolution.txt", ["FWD_2x4x8x8_6x4x3x3_pad1"]),
    ],
)
def test_logs_as_people_have_them(name, wanted):
    found = labels(SHARED / "inputs" / "hlo" / name)
    assert [label.partition("_float32")[0] for label in found] == [f"conv_{w}" for w in wanted]
