import pytest

from tensorbench_shapes.spec import read_spec


def test_a_spec_runs_in_three_directions():
    entries = read_spec("x=32x64x56x56,w=64x64x3x3,padding=1,dtype=float16,layout=nhwc")
    assert [entry.label for entry in entries] == [
        f"conv_{direction}_32x64x56x56_64x64x3x3_pad1_float16_NHWC"
        for direction in ("FWD", "BWD_DATA", "BWD_FILTER")
    ]


def test_a_spec_in_pytorchs_spelling():
    (entry,) = read_spec(
        "input=(1,4,9,9), weight=2x2x3x3, groups=2, dilation=(1, 2), "
        "padding='same', dtype=torch.half, direction=fwd"
    )
    assert (entry.problem.padding, entry.problem.flipped, entry.problem.dtype) == (
        (1, 2),
        False,
        "float16",
    )


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("x=1x1x5", "needs w"),
        ("x=1x1x5,w=1x1x3,pad=1", "not 'pad=1'"),
        ("x=1x1x5,w=1x1x3,stride=-1", "stride takes whole numbers"),
        ("x=1x1x5,w=1x1x2,padding=same", "uneven"),
        ("x=1x1x5,w=1x1x3,dtype=int8", "dtype is one of"),
    ],
)
def test_a_bad_spec_says_why(spec, cause):
    with pytest.raises(ValueError, match=cause):
        read_spec(spec)
