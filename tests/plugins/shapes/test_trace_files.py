"""These traces are synthetic, to have exact times and what a CPU cannot record."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorbench as tb
from support import BRIEFLY, cases_in, in_process
from tensorbench_shapes.trace.operators import READERS
from tensorbench_shapes.trace.tally import read_trace


def operator(name, ts, dur, *dims, tid=1, id=None, dtype="float", values=None):
    args = {"External id": id, "Input Dims": dims, "Input type": [dtype] * len(dims)}
    args |= {"Concrete Inputs": values} if values else {}
    where = {"pid": 1, "tid": tid, "ts": ts, "dur": dur}
    return {"ph": "X", "cat": "cpu_op", "name": f"aten::{name}", **where, "args": args}


def mm(ts, dur, m, **keywords):
    return operator("mm", ts, dur, [m, 4], [4, 1], **keywords)


def kernel(dur, id=None, cat="kernel"):
    args = {} if id is None else {"External id": id}
    return {"ph": "X", "cat": cat, "name": "k", "pid": 0, "tid": 7, "dur": dur, "args": args}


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
