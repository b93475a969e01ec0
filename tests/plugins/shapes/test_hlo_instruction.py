import pytest

import tensorbench as tb
from hlo_samples import LAYER, NEW, OLD
from tensorbench_shapes.hlo import hlo_of, parse_hlo
from tensorbench_shapes.hlo.text import read_hlo


def test_an_old_line():
    ((label, layer, *_),) = read_hlo(OLD)
    assert label == "conv_FWD_8x4x9x9_6x4x3x3_pad1_stride2_float16_NHWC"
    assert (layer.x, layer.w, layer.y, hlo_of(layer)) == (LAYER.x, LAYER.w, LAYER.y, OLD)


def test_a_new_line_in_its_log():
    layer = parse_hlo(NEW)
    assert (layer.direction, layer.x.shape, layer.groups) == ("backward_data", (2, 4, 9), 2)
    assert (layer.dilation, layer.flipped, layer.alpha) == ((2,), True, 0.5)


@pytest.mark.parametrize(
    ("old", "new"), [("f16", "s8"), ("1_1x", "0_1x"), ("convForward", "convBiasActivationForward")]
)
def test_a_line_that_cannot_run_is_a_skip(old, new):
    assert isinstance(read_hlo(OLD.replace(old, new))[0].problem, tb.Unsupported)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("custom-call", "add", "expected"),
        ("f16[8,9,9,4]{3,2,1,0}", "%x", "no shapes"),
        ("size=3x3", "size=5x5", "not the filter's"),
        ("b01f_", "b0f_", "do not fit"),
        ("{2,1,0,3}", "{2,1,0,0}", "each dimension once"),
        ("stride=2x2 ", "", "the layer gives"),
    ],
)
def test_a_bad_line_says_why(old, new, cause):
    with pytest.raises(ValueError, match=f"--hlo: .*{cause}"):
        read_hlo(OLD.replace(old, new))
