import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorbench as tb
from support import SHARED, check, in_process
from tensorbench_numpy import backend as numpy_backend
from tensorbench_shapes.dtypes import parse_dtype
from tensorbench_shapes.tables import read_table
from tensorbench_shapes.tables.columns import KINDS, LAYERS

HEADER = "w,h,c,n,k,filter_w,filter_h"

needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the shared data is absent")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "my.csv"

    def read(text):
        path.write_bytes(text.encode())
        return read_table(path)

    return read


def labels(entries):
    return [entry.label for entry in entries]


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
        (f"{HEADER},pad_left\n3,3,1,1,1,1,1,2", "line 1: the column pad_left may change"),
        (f"{HEADER},d,u,v\n9,9,1,1,1,3,3,4,2,2", "line 2: the column d is a depth"),
        (f"{HEADER},pad_d\n9,9,1,1,1,3,3,1", "line 2: the column pad_d needs a depth"),
        (f"{HEADER},stride\n9,9,1,1,1,3,3,1x2x3", "line 2: stride needs one number or 2"),
        (f"{HEADER},pass\n9,9,1,1,1,3,3,wgrad", "line 2: the column pass may change"),
        (f"{HEADER},format\n9,9,1,1,1,3,3,NHWC", "line 2: the column format may change"),
        (f"{HEADER},type\n9,9,1,1,1,3,3,ConvTranspose2d", "line 2: the column type may change"),
        ("m,n,k,op\n2,2,2,NT", "line 2: the column op may change"),
        ("m,n,k,order\n2,2,2,row", "line 2: the column order may change"),
        ("m,n,k,fp16\n2,2,2,1", "line 1: the column fp16 may change"),
        (f"{HEADER},dh\n9,9,1,1,1,3,3,1", "line 1: the column dh may change"),
        ("m,n,k,num_experts\n1,2,3,8", "line 1: the column num_experts may change"),
        ("m,n,k,e\n1,2,3,8", "line 1: the column e may change"),
        ("m,n,k,weights\n1,2,3,int4", "line 2: the column weights may change"),
        ("m,n,k,\n1,2,3,fp16", "line 2: the column that holds fp16 may change"),
        ("m,n,k,dtype,precision\n1,2,3,fp16,fp32", "line 2: dtype and precision both give"),
        ("m,n,k,transA\n1,2,3,maybe", "line 2: transA is one of true, false"),
        ("m,n,k\n1,2,3\n2,#REF!,3", "line 3: n must be a whole number"),
        ("m,n,k\n1,2,3\nseq,hidden,hidden", "line 3: m must be a whole number"),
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


@needs_shared
def test_deepbench():
    folder = SHARED / "data" / "deepbench"
    assert sum(e.problem.direction == "forward" for e in read_table(folder / "conv.csv")) == 217
    assert len(read_table(folder / "gemm.csv")) == 248


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("B,M,N,K\n7,2,3,5", "b7_m2_n3_k5_NN_float32_rowmajor"),
        ("Batch Size,M,N,K\n1,2,3,5", "m2_n3_k5_NN_float32"),
        ("batch_count,m,n,k,transB\n7,2,3,5,T", "b7_m2_n3_k5_NT_float32"),
        ("M (tokens),N (batch size),K,Precision\n2,3,5,HALF", "m2_n3_k5_NN_float16"),
        ("m,n,k,type\n2,3,5,bf16", "m2_n3_k5_NN_bfloat16"),
        ("m,n,k,type,fp16 time (ms),bias\n2,3,5,mlp,1.5,False", "m2_n3_k5_NN_float32"),
        ("m,n,k,layout\n2,3,5,TN", "m2_n3_k5_TN_float32"),
        ("m,n,k,layout,tb\n2,3,5,row-major,1.0", "m2_n3_k5_NT_float32_rowmajor"),
        ("m,n,k,A,B,C\n2,3,5,f64:row,f64:row,f64:column", "m2_n3_k5_TT_float64"),
        ("m,n,k,transA,lda,ldb,ldc,stride_a,d_type\n2,3,5,T,5,5,2,0,f16_r", "m2_n3_k5_TN_float16"),
        ("m,n,k,transA,a_type,d_type\n2,3,5,T,i8_r,i32_r", "m2_n3_k5_TN_int8"),
        ("# m n k\n2 3 5", "m2_n3_k5_NN_float32"),
        ("| m | n | k |\n|--:|--:|--:|\n| 2 | 3 | 5 |", "m2_n3_k5_NN_float32"),
        (",m,n,k\n0,2E+00,3.0,5", "m2_n3_k5_NN_float32"),
    ],
)
def test_the_usual_columns_of_a_product(table, text, label):
    (entry,) = table(text)
    assert (entry.label, isinstance(entry.problem, tb.Problem)) == (f"gemm_{label}", True)
    assert entry.problem.flops == 2 * 2 * 3 * 5 * (7 if label.startswith("b7") else 1)


@pytest.mark.parametrize("batch", [1, 7])
@pytest.mark.parametrize("a", ["row", "column"])
@pytest.mark.parametrize("b", ["row", "column"])
@pytest.mark.parametrize("c", ["row", "column"])
def test_each_matrix_lies_in_memory_as_its_row_says(table, batch, a, b, c):
    ((_, problem, *_),) = table(f"batch,m,n,k,A,B,C\n{batch},2,3,5,f32:{a},f32:{b},f32:{c}")

    def fastest_size(elements):
        (tensor,) = (t for t in (*problem.inputs, problem.output) if t.size == batch * elements)
        return tensor.shape[tensor.element_strides.index(1)]

    wanted = [{"row": 5, "column": 2}[a], {"row": 3, "column": 5}[b], {"row": 3, "column": 2}[c]]
    assert [fastest_size(elements) for elements in (10, 15, 6)] == wanted
    check(numpy_backend, problem)


@pytest.mark.parametrize(
    ("columns", "cells", "reason"),
    [
        ("dtype", "torch.float8_e5m2fnuz", "multiply float8_e5m2fnuz"),
        ("dtype", "mxfp4", "multiply mxfp4"),
        ("dtype", "int8", "only as TN"),
        ("dtype,outdtype", "fp16,fp32", "float16 by float16 into float32"),
        ("dtype,accum", "fp16,f16", "accum = f16"),
        ("bias", "True", "bias = True"),
        ("activation_type", "relu", "activation_type = relu"),
        ("scaleAB", "1", "scaleAB = 1"),
        ("beta", "0.5", "beta = 0.5"),
        ("groups", "4", "groups = 4"),
        ("gemm_kind", "sparse", "gemm_kind = sparse"),
        ("A", "f32:nk2", "A = f32:nk2"),
        ("lda", "64", "lda = 64: a packed matrix has 2"),
        ("batch,stride_b", "4,0", "stride_b = 0: a packed batch has 15"),
        ("batch", "0", "empty"),
    ],
)
def test_a_product_that_cannot_run_is_a_skip_and_the_next_one_runs(table, columns, cells, reason):
    skipped, plain = table(f"m,n,k,{columns}\n2,3,5,{cells}\n2,3,5")
    assert isinstance(skipped.problem, tb.Unsupported)
    assert reason in str(skipped.problem)
    assert plain.problem.name == "contraction"


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (
            "N,C,H,W,K,R,S,u,v,dil_h,dil_w\n2,4,19,21,6,3,5,2,3,2,1",
            "2x4x19x21_6x4x3x5_stride2x3_dilation2x1_float32_NCHW",
        ),
        (
            "W (time),H (input),C (in),N (batch size),K (filters),R (filter width),"
            "S (filter height),Vertical Stride,time (s)\n21,19,4,2,6,5,3,2,0.1",
            "2x4x19x21_6x4x3x5_stride2x1_float32_NCHW",
        ),
        (
            "batch,in_channels,out_channels,height,width,kernel_size,padding,groups\n"
            '2,4,6,19,21,"(3, 5)",same,2',
            "2x4x19x21_6x2x3x5_pad1x2_groups2_float32_NCHW",
        ),
        (
            "n,c,d,h,w,k,kT,kH,kW,pad,stride_d\n2,4,7,19,21,6,2,3,5,1,3",
            "2x4x7x19x21_6x4x2x3x5_pad1_stride3x1x1_float32_NCHW",
        ),
        ("n,c,d,h,w,k,r,s,pad_d\n2,4,1,19,21,6,3,5,0", "2x4x19x21_6x4x3x5_float32_NCHW"),
        (
            "conv_kind,n,h,w,c,k,r,s,p,q,Activation,Filter,Output,conv_mode,accum\n"
            "fprop,2,19,21,4,6,3,5,17,17,f16:nhwc,f16:nhwc,f16:nhwc,cross,f32",
            "2x4x19x21_6x4x3x5_float16_NHWC",
        ),
    ],
)
def test_the_usual_columns_of_a_layer(table, text, label):
    assert table(text)[0].label == f"conv_FWD_{label}"


@pytest.mark.parametrize(
    ("column", "cell", "reason"),
    [
        ("dtype", "int8", "in int8"),
        ("bias", "1", "bias = 1"),
        ("layout", "NCHW32", "layout = NCHW32"),
        ("padding_mode", "reflect", "padding_mode = reflect"),
        ("transposed", "yes", "transposed = yes"),
        ("out_h", "9", "the other columns give 7"),
    ],
)
def test_a_layer_that_cannot_run_is_a_skip(table, column, cell, reason):
    entries = table(f"{HEADER},{column}\n9,9,1,1,1,3,3,{cell}\n9,9,1,1,1,3,3")
    assert [reason in str(entry.problem) for entry in entries] == [True] * 3 + [False] * 3


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.title)
def test_no_known_column_is_ignored(table, kind):
    """Whatever the table of names gains must change the problem, or be refused."""
    plain = dict.fromkeys(kind.sizes, "4") | {"w": "9", "h": "9"} if "w" in kind.sizes else {}
    plain = plain or {"m": "4", "n": "4", "k": "4", "batch": "3"}

    def reading(row):
        try:
            label, problem, *_ = table(f"{','.join(row)}\n{','.join(row.values())}")[0]
        except ValueError:
            return None
        return label, type(problem), getattr(problem, "alpha", 1), getattr(problem, "beta", 0)

    # Each axis has a column of its own here, which wins over the filter's size.
    columns = kind.spellings.keys() - {"filter_size"}
    assert [name for name in columns if reading(plain | {name: "2"}) == reading(plain)] == []


@pytest.mark.parametrize("row", ["#DIV/0!,2,2", "#N/A,2,2", "#ÜBERLAUF!,2,2", "#REF!,#REF!,#REF!"])
def test_a_formula_that_failed_is_not_a_comment(table, row):
    with pytest.raises(ValueError, match="line 3: m must be a whole number"):
        table(f"m,n,k\n1,1,1\n{row}\n")


def test_no_row_vanishes(table, capsys):
    entries = table(
        "name,m,n,k\n# attention\n#1,2,2,2\nsum,3,3,3\ntotal_loss,4,4,4\nSum,9,9,9\n"
        "measured on Monday\nSubtotal:,1,1,1\n#2,5,5,\n"
    )
    assert [entry.problem.m for entry in entries] == [2, 3, 4]
    warnings = capsys.readouterr().err
    assert "the total on line 6, 8" in warnings
    assert "the text on line 7" in warnings
    assert "the row that starts with # on line 9\n" in warnings


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("m,n,k,label\n2,2,2,a\n3,3,3,b\n5,5,5,Grand Total", 2),
        ("m,n,k,layer\n2,2,2,a\n3,3,3,b\n5,5,5,Total", 2),
        ("m,n,k,scope\n2,2,2,a\n3,3,3,total", 2),
        ("m,n,k,time\n-,-,-,ms\n2,2,2,1\nTotal,2,2,1", 1),
    ],
)
def test_a_total_is_found_in_any_column(table, text, rows):
    assert len(table(text)) == rows


def test_a_later_header_starts_another_table(table):
    entries = table(
        f"[0]:m,n,k\n2,3,5\n[1]:k,n,m,dtype\n2,3,5,half\n{HEADER},dir\n3,3,1,1,1,1,1,fwd"
    )
    assert labels(entries) == [
        "gemm_m2_n3_k5_NN_float32",
        "gemm_m5_n3_k2_NN_float16",
        "conv_FWD_1x1x3x3_1x1x1x1_float32_NCHW",
    ]


def test_a_tuners_kernels_are_one_problem_but_a_repeated_row_is_kept(table):
    rows = "\na,2,3,5\nb,2,3,5\nc,2,3,7"
    assert [len(table(f"{column},m,n,k{rows}")) for column in ("Operation", "model")] == [2, 3]


@pytest.mark.parametrize(
    "word", ["FP16", "torch.half", "f16_r", "CUDA_R_16F", "CUDNN_DATA_HALF", "cutlass::half_t"]
)
def test_the_usual_names_of_a_dtype(word):
    assert parse_dtype(word) == "float16"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.data())
def test_any_table_is_read_whole_or_refused(table, data):
    kind = data.draw(st.sampled_from(KINDS))
    more = data.draw(st.lists(st.sampled_from(sorted(kind.spellings)), max_size=3))
    words = st.sampled_from(["", "0", "2", "-1", "nan", "T", "f16:row", "s8", "same", "(1)", "#"])
    rows = data.draw(st.lists(st.tuples(*[words] * len(more)), min_size=1, max_size=3))
    lines = [[*kind.sizes, *more], *(["2"] * len(kind.sizes) + list(row) for row in rows)]
    try:
        entries = table("\n".join(map(",".join, lines)))
    except ValueError as error:
        if "my.csv: line " in str(error):
            return
        raise
    assert len(entries) == len(rows) * (3 if kind is LAYERS else 1)


@needs_shared
@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("batched", [f"gemm_b16_m{m}_n128_k256_NN_float32_rowmajor" for m in (1, 32)]),
        ("precision_column", [f"gemm_m64_n16_k64_{a}N_float16" for a in "NT"]),
        ("cutlass_profiler_gemm", ["gemm_b512_m32_n32_k64_TN_float16"]),
        ("hipblaslt_output", ["gemm_m64_n48_k32_TN_float16"]),
        ("deepbench_sheet_conv", ["conv_FWD_2x1x21x70_8x1x5x10_stride2_float32_NCHW"]),
        ("conv3d", ["conv_FWD_1x4x5x8x8_4x4x3x3x3_pad1_float32_NCHW"]),
        ("one_float8_row", ["gemm_m16_n32_k64_NN_bfloat16"]),
        (
            "labels",
            [
                "gemm_#1_qkv_m8_n8_k8_NN_float16",
                "gemm_sum_m1000_n16_k16_NN_bfloat16",
                "gemm_ffn_m16_n16_k16_NN_float32",
            ],
        ),
    ],
)
def test_tables_as_people_have_them(name, wanted):
    entries = read_table(SHARED / "inputs" / "tables" / f"{name}.csv")
    runnable = [entry for entry in entries if isinstance(entry.problem, tb.Problem)]
    assert [label for label in labels(runnable) if "_BWD_" not in label] == wanted


def test_a_skipped_row_is_shown_with_its_reason(tmp_path):
    (tmp_path / "my.csv").write_text("m,n,k,bias\n2,3,5,True\n")
    done = in_process("--shapes", tmp_path / "my.csv", "--backend", "numpy")
    assert (done.returncode, "does not run bias = True" in done.stdout) == (0, True)
