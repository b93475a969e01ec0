"""These traces are synthetic, to have exact times and what a CPU cannot record."""

import gzip
import json
import math
from itertools import chain

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorbench as tb
from support import BRIEFLY, cases_in, in_process
from tensorbench_shapes.trace.operators import READERS
from tensorbench_shapes.trace.tally import read_trace


def operator(name, ts, dur, *dims, tid=1, id=None, dtype="float", values=None, strided=True):
    args = {"External id": id, "Input Dims": dims, "Input type": [dtype] * len(dims)}
    if strided:
        args["Input Strides"] = [[math.prod(d[i + 1 :]) for i in range(len(d))] for d in dims]
    if values:
        types = ["Scalar" if value and "[" not in value else dtype for value in values]
        args |= {"Concrete Inputs": values, "Input type": types}
    where = {"pid": 1, "tid": tid, "ts": ts, "dur": dur}
    return {"ph": "X", "cat": "cpu_op", "name": f"aten::{name}", **where, "args": args}


def mm(ts, dur, m, **keywords):
    return operator("mm", ts, dur, [m, 4], [4, 1], **keywords)


def kernel(dur, id=None, cat="kernel"):
    args = {} if id is None else {"External id": id}
    return {"ph": "X", "cat": cat, "name": "k", "pid": 0, "tid": 7, "dur": dur, "args": args}


def launched(ts, correlation, dur, tid=1, **ids):
    """Return a launch and its kernel. Until February 2024, both had their own id as external."""
    args = {"External id": correlation, "correlation": correlation} | ids
    where = {"pid": 1, "tid": tid, "ts": ts, "dur": 2}
    launch = {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", **where, "args": args}
    return launch, {**kernel(dur), "ts": ts + 5000, "args": args}


def text(*events):
    return json.dumps({"schemaVersion": 1, "traceEvents": events}).encode()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("traces") / "my.json"


def costs(path, content):
    path.write_bytes(content)
    tally = read_trace(str(path))
    return [(c.entry.label, c.calls, tally.share(c.time)) for c in tally.costliest_first()]


def linear(m):
    return f"linear_m{m}_n1_k4_float32"


ON_CPU = [
    operator("linear", 0, 20, [2, 4], [1, 4]),
    mm(5, 10, 2),
    operator("copy_", 6, 4, [2, 1]),
    mm(20, 10, 2),
    operator("gelu", 30, 30, [2, 1]),
    mm(7, 40, 3, tid=2),
]


@pytest.mark.parametrize(
    "content",
    [
        text(*ON_CPU),
        text(*reversed(ON_CPU)),
        gzip.compress(text(*ON_CPU)),
        b"\xef\xbb\xbf" + text(*ON_CPU),
        json.dumps(ON_CPU).encode(),
    ],
    ids=["plain", "reversed", "gzipped", "marked", "a bare list"],
)
def test_each_moment_of_each_thread_counts_once(path, content):
    assert costs(path, content) == [(linear(3), 1, 0.4), (linear(2), 2, 0.2)]


def test_with_a_gpu_only_its_time_counts(path):
    content = text(
        mm(0, 900, 2, id=1),
        mm(1000, 10, 3, id=2),
        operator("copy_", 1001, 2, [3, 1], id=3),
        operator("gelu", 2000, 10, [3, 1], id=4),
        *(kernel(10, 1), kernel(30, 2), kernel(20, 3, "gpu_memcpy"), kernel(25, 4)),
        *(kernel(10), kernel(5, 99), kernel(500, 1, "gpu_user_annotation")),
    )
    assert costs(path, content) == [(linear(3), 1, 0.5), (linear(2), 1, 0.1)]


@pytest.mark.parametrize("spelled", [int, str])
def test_an_old_trace_links_a_kernel_through_its_launch(path, spelled):
    content = text(
        mm(0, 100, 2, id=1),
        operator("empty", 1, 4, [], id=2),
        mm(0, 100, 3, id=3, tid=2),
        operator("gelu", 100, 50, [3, 1], id=4),
        *launched(50, 4, 40, spelled(1)),  # Its id is that of gelu by chance.
        *launched(98, 901, 10, spelled(1)),
        *launched(50, 902, 20, spelled(2)),
        *launched(100, 1, 25, spelled(1)),
        *launched(200, 903, 5, spelled(1)),
    )
    assert costs(path, content) == [(linear(2), 1, 0.5), (linear(3), 1, 0.2)]
    others = read_trace(str(path)).others
    assert (others["aten::gelu"], others["kernels outside any operator"]) == (25, 5)


@pytest.mark.parametrize("ids", [{"External id": 1}, {"external id": 1}], ids=["2024", "2021"])
def test_a_kernel_that_names_its_operator_needs_no_launch_on_its_thread(path, ids):
    content = text(mm(0, 10, 2, id=1), *launched(500, 77, 40, tid=9, **ids))
    assert costs(path, content) == [(linear(2), 1, 1)]


def test_a_call_that_launched_nothing_is_left_out_if_others_did(path, capsys):
    events = mm(0, 10, 2, id=1), mm(20, 10, 3, id=2), operator("copy_", 40, 5, [2], id=3)
    assert costs(path, text(*events, kernel(5, 1))) == [(linear(2), 1, 1)]
    assert "leaving out calls that launched nothing on the GPU" in capsys.readouterr().err
    assert costs(path, text(*events, kernel(5, 3))) == [(linear(2), 1, 0), (linear(3), 1, 0)]


def test_what_an_older_compiler_ran_is_left_out(path):
    step = {**mm(0, 50, 2), "cat": "user_annotation", "name": "compile_inner (dynamo_timed)"}
    assert costs(path, text(step, mm(5, 10, 3), mm(60, 10, 2))) == [(linear(2), 1, 1)]


def test_a_subclass_that_runs_its_own_kernel_is_not_covered(path):
    handler = {**mm(1, 28, 3), "name": "PythonSubclass"}
    events = mm(0, 30, 3), handler, operator("_cslt_sparse_mm", 2, 20, [6]), mm(40, 10, 2)
    assert costs(path, text(*events)) == [(linear(2), 1, 0.25)]


def test_the_products_of_which_a_call_is_made_do_not_count_again(path):
    values = ["", "", "", "[1]", "[0]", "[1]", "False", "[0]", "1"]
    convolution = operator("convolution", 0, 10, [1, 1, 5], [2, 1, 4], values=values)
    batch = operator("bmm", 20, 30, [2, 2, 4], [2, 4, 1])
    assert costs(path, text(convolution, mm(1, 5, 2), batch, mm(21, 5, 2), mm(30, 5, 2))) == [
        ("batchedContraction_b2_m2_n1_k4_NN_float32", 1, 0.75),
        ("conv_forward_1x1x5_2x1x4_float32_NCHW", 1, 0.25),
    ]


def test_without_strides_a_sparse_operand_is_told_by_the_operators_inside(path):
    path.write_bytes(text(mm(0, 10, 2, strided=False), operator("_nnz", 1, 1, [2, 4])))
    (cost,) = read_trace(str(path)).costliest_first()
    assert "sparse" in str(cost.entry.problem)


MATRICES = [2, 4], [4, 3]
FEW_QUERIES = [1, 1, 1, 8], [1, 1, 9, 8], [1, 1, 9, 8]


@pytest.mark.parametrize(
    ("name", "dims", "keywords", "label", "differences"),
    [
        (
            "mm",
            MATRICES,
            {"strided": False},
            "linear_m2_n3_k4_wT_float32",
            ["with assumed strides"],
        ),
        (
            "mm",
            MATRICES,
            {"dtype": "c10::Half", "values": ["", "", "6"]},
            "linear_m2_n3_k4_wT_float16",
            ["with another type of result"],
        ),
        (
            "addmm",
            ([3], *MATRICES),
            {"values": ["", "", "", "6", "0", "1"]},
            "linear_m2_n3_k4_wT_float32",
            [],
        ),
        (
            "_scaled_mm",
            (*MATRICES, [], [], [3]),
            {"dtype": "c10::Float8_e4m3fn", "values": [*[""] * 6, "15", "False"]},
            "linear_m2_n3_k4_wT_float8_e4m3fn",
            ["without the scales", "without the bias"],
        ),
        (
            "_scaled_dot_product_flash_attention",
            FEW_QUERIES,
            {"values": ["", "", "", "0.", "True"]},
            "attention_1x1x1x8_1x1x9x8_float32",
            ["without the mask"],
        ),
    ],
)
def test_a_call_says_how_it_is_timed(path, name, dims, keywords, label, differences):
    path.write_bytes(text(operator(name, 0, 1, *dims, **keywords)))
    (cost,) = read_trace(str(path)).costliest_first()
    assert (cost.entry.label, list(cost.differences)) == (label, differences)


def test_a_neighbor_that_seems_to_overlap_by_rounding_is_not_inside(path):
    content = text(operator("addmm", 0, 5.001, [1], [2, 4], [4, 1]), mm(5, 5, 2))
    assert costs(path, content) == [(linear(2), 2, 1)]


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (mm(0, 1, 2, dtype="c10::complex<float>"), "on c10::complex<float>"),
        (mm(0, 1, 0), "empty"),
        (operator("mm", 0, 1, [2, 3], [4, 5]), "cannot be multiplied"),
        (operator("convolution", 0, 1, [1, 1, 5], [1, 1, 3]), "lacks its arguments' values"),
        (operator("_softmax", 0, 1, [2, 3], [], [], values=["", "0", "False"]), "last axis"),
    ],
)
def test_a_call_that_cannot_run_is_a_skip(path, event, reason):
    path.write_bytes(text(event, mm(10, 0.5, 2)))
    skipped, other = (cost.entry.problem for cost in read_trace(str(path)).costliest_first())
    assert (type(skipped), reason in str(skipped), other.name) == (tb.Unsupported, True, "linear")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (text(operator("mm", 0, 1)), "record_shapes=True"),
        (text(kernel(5)), "ProfilerActivity.CPU"),
        (text(operator("gelu", 0, 1, [2])), "no product, convolution"),
        (text(operator("mkldnn_rnn_layer", 0, 1, [2])), "are 'aten::mkldnn_rnn_layer' 100.0%"),
        (text(*ON_CPU)[:-20], "truncated"),
        (gzip.compress(text(*ON_CPU))[:-20], "gzip data is truncated"),
        (b'{"cases": []}', "not a trace of PyTorch's profiler"),
        (b"m,n,k", "not whole JSON"),
        (None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_trace_gets_one_line(tmp_path, content, cause):
    if content:
        (tmp_path / "my.json").write_bytes(content)
    done = in_process("--trace", "my.json", cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, "my.json: " in line, cause in line) == (2, True, True), line


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.sampled_from(sorted(READERS)),
    st.lists(st.lists(st.integers(0, 3), max_size=4), min_size=3, max_size=11),
    st.lists(st.sampled_from(["", "0", "1", "-1", "True", "[1]", "[0, 2]", "inf"]), min_size=11),
)
def test_no_arguments_lose_a_call(path, name, dims, values):
    event = operator(name.removeprefix("aten::"), 0, 1, *dims, values=values)
    assert sum(share for _, _, share in costs(path, text(event))) == 1


@pytest.mark.parametrize("words", [["check"], ["float32"]])
def test_nothing_but_the_trace_is_checked_or_selected(path, words):
    path.write_bytes(text(*ON_CPU))
    done = in_process(*words, "--trace", path, "--backend", "numpy", "--threads", 1, "--list-cases")
    assert done.stdout.split() == [f"{linear(m)}/numpy/threads:1" for m in (3, 2)]


def test_a_second_trace_is_refused(path):
    path.write_bytes(text(*ON_CPU))
    done = in_process("--trace", path, "--trace", path)
    assert (done.returncode, "a run takes one --trace" in done.stderr) == (2, True)


def test_a_run_ends_with_the_totals_and_its_file_keeps_them(tmp_path):
    unsupported = mm(100, 100, 2, dtype="bool")
    (tmp_path / "my.json").write_bytes(text(*ON_CPU, unsupported))
    arguments = "--trace", "my.json", "--backend", "numpy", "--threads", "1", "-o", "r.json"
    done = in_process(*arguments, *BRIEFLY, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "'aten::gelu' 15.0%, 'aten::linear' 5.0%" in done.stderr

    cases = list(cases_in(tmp_path / "r.json").values())
    assert [(case["status"], case["calls"]) for case in cases] == [
        ("skipped", 1),
        ("ok", 1),
        ("ok", 2),
    ]
    last = done.stdout.splitlines()[-1]
    _, name, problems, calls, time, not_covered, _ = (cell.strip() for cell in last.split("|"))
    assert (name, problems, calls, not_covered) == ("numpy/threads:1", "2 of 3", "3", "70.0%")
    amount, unit = time.split()
    total = cases[1]["ns_per_op"] + 2 * cases[2]["ns_per_op"]
    assert float(amount) * {"ns": 1, "µs": 1e3, "ms": 1e6}[unit] == pytest.approx(total, rel=1e-3)

    (tmp_path / "my.json").unlink()
    assert in_process("report", "r.json", cwd=tmp_path).stdout.splitlines()[-1] == last


def test_what_was_left_out_of_a_call_reaches_every_output(tmp_path):
    with_bias = operator("addmm", 0, 5, [1], [2, 4], [4, 1])
    (tmp_path / "my.json").write_bytes(text(with_bias, mm(10, 5, 2), mm(20, 5, 2)))
    arguments = "--trace", "my.json", "--backend", "numpy", "--threads", "1", "-o", "r.json"
    done = in_process(*arguments, *BRIEFLY, cwd=tmp_path)
    row = "timed without the bias in 1 of 3 calls"
    total = "The total of my.json includes 1 call timed without the bias."
    assert (row in done.stdout, done.stdout.splitlines()[-1]) == (True, total), done.stderr

    files = {
        "--csv": "r.csv",
        "--json": "nvbench.json",
        "--benchmark_out": "google.json",
        "--markdown": "r.md",
        "--output": "r.html",
    }
    assert not in_process("report", "r.json", *chain(*files.items()), cwd=tmp_path).returncode
    written = {name: (tmp_path / name).read_text() for name in files.values()}
    assert [name for name in written if row not in written[name]] == []
    assert [name for name in written if total in written[name]] == ["r.md", "r.html"]
    assert row in tb.load(tmp_path / "r.json").to_pandas()["warnings"][0]
