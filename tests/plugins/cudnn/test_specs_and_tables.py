import pytest

from support import SHARED
from tensorbench_cudnn.problems import read_spec, read_table

HEADER = "w,h,c,n,k,filter_w,filter_h"


@pytest.fixture
def table(tmp_path):
    def read(text):
        (tmp_path / "my.csv").write_bytes(text.encode())
        return read_table(tmp_path / "my.csv")

    return read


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


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER},pad_w,stride_h\n1700,9,2,4,8,5,3,2,3\n",
        f"set,{HEADER},pad_w,stride_h\n,1.700E+03,9,2,4,8,5,3,2,3\nTotal,1700,9,2,4,8,5,3,2,3\n",
        "\ufeffMy layers\r\n\r\nW;H;C;N;K;Filter W;Filter H;Pad_W;Stride_H;Note\r\n"
        ";;;\r\n1.700;9,0;2;4;8;5;3;2;3;x\r\n",
    ],
)
def test_a_table_of_convolutions(table, text):
    layer, _, _ = (entry.problem for entry in table(text))
    assert (layer.x.shape, layer.w.shape) == ((4, 2, 9, 1700), (8, 2, 3, 5))
    assert (layer.padding, layer.stride) == ((0, 2), (3, 1))


def test_a_table_of_products(table):
    plain, transposed = (entry.problem for entry in table("m,n,k,a_t\n2,3,5,\n2,3,5,TRUE\n"))
    assert (plain.name, plain.m, plain.n, plain.k) == ("contraction", 2, 3, 5)
    assert [tensor.strides for tensor in transposed.inputs] == [(1, 5), None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("w,h,c,n,k,filter_w\n1,1,1,1,1,1", "line 1 has no column filter_h"),
        (f"{HEADER}\n\n3,3,1,1,1,5,5", "line 3: the filter spans"),
        (f"{HEADER},strides\n3,3,1,1,1,1,1,2", "line 1: the column strides is not"),
        ("m,n,k\n1,,3", "line 2: n is empty"),
        ("m,n,k\n1,2.5,3", "line 2: n must be a whole number"),
        ("m,n,k\n1,2.000,3", "line 2: n is 2.000"),
        ("m,n,k\n1,760,2,3", "line 2: it has 4 cells"),
        ("m,n,k\n", "it has no rows"),
    ],
)
def test_a_bad_table_says_where_and_why(table, text, message):
    with pytest.raises(ValueError, match=f"my.csv: {message}"):
        table(text)


@pytest.mark.skipif(not SHARED.exists(), reason="the shared data is absent")
def test_deepbench():
    folder = SHARED / "data" / "deepbench"
    assert sum(e.problem.direction == "forward" for e in read_table(folder / "conv.csv")) == 217
    assert len(read_table(folder / "gemm.csv")) == 248
