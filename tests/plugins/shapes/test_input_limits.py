"""Vast and repetitive inputs, each in a process with a cap on its memory and its CPU time."""

import json
import resource
import sys

import pytest

from support import cases_in, tensorbench
from tensorbench_shapes import entries
from tensorbench_shapes.tables import read_table

MEMORY = 2 * 2**30
CPU_SECONDS = 20
MIB = 2**20

SMALL = ["--conv", "x=1x1x4x4,w=1x1x3x3"]
CALL = (
    "(f32[1,1,2]{2,1,0}, u8[0]{0}) custom-call(f32[1,1,4], f32[1,1,3]), window={size=3}, "
    'dim_labels=bf0_oi0->bf0, custom_call_target="__cudnn$convForward"'
)
TENSORS = " ".join(
    f"{name} {{ dimension: [1, 1, 3] data_type: DATA_FLOAT format: TENSOR_NCHW }}"
    for name in ("input", "filter")
)
CONFIG = f"{TENSORS} all_algos: CONVOLUTION_FWD"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the caps")


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def capped(*arguments):
    arguments = *arguments, "--backend", "numpy", "--threads", "1"
    return tensorbench(*arguments, preexec_fn=cap)


def assert_outcome(done, cause):
    """With no cause, the input is good."""
    if cause is None:
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.startswith("conv_")
    else:
        (line,) = done.stderr.splitlines()
        assert (done.returncode, cause in line, len(line) < 1200) == (2, True, True), line


def entry(hlo):
    versions = "cc { major: 9 } cudnn_version { major: 9 }"
    return f"entries {{ hlo: {json.dumps(hlo)} {versions} algos {{ id: 1 }} }}"


def quick(name, *values):
    return pytest.param(*values, id=name)


def slow(name, *values):
    return pytest.param(*values, id=name, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "spec",
    [
        quick("image", "x=1x1x99999999999x99999999999,w=1x1x3x3"),
        slow("filter", "x=1x1x99999999999,w=1x1x99999999999"),
        slow("padding", "x=1x1x4x4,w=1x1x3x3,padding=99999999999"),
        slow("all", "x={0}x{0}x{0}x{0}x{0},w={0}x{0}x{0}x{0}x{0},padding={0}".format("9" * 18)),
    ],
)
def test_a_layer_beyond_any_memory_is_skipped(spec, tmp_path):
    done = capped("--conv", spec, "-o", tmp_path / "r.json")
    assert "Traceback" not in done.stderr
    cases = cases_in(tmp_path / "r.json").values()
    assert [case["status"] for case in cases] == ["skipped"] * 3
    assert all("of memory is free" in case["reason"] for case in cases)


@pytest.mark.parametrize(
    ("flag", "text", "cause"),
    [
        quick("shapes", "--hlo", "f32[1]{0} " * 9000, "expected `(result"),
        slow("shapes, then a call", "--hlo", "f32[1]{0} " * 9000 + CALL, None),
        slow("calls", "--hlo", "f32[1] custom-call(" * 6000, "expected `(result"),
        slow("open layouts", "--hlo", "a[]{" * 30_000 + CALL, None),
        slow("labels", "--hlo", CALL.replace("bf0_oi0->bf0", "b_" * 60_000), "no valid dim_labels"),
        slow("digits", "--hlo", CALL.replace("1,1,4", "1,1," + "9" * 400), "the limit is 18"),
        slow("commas", "--conv", "x=1" + "," * 100_000 + "w=1", "longer than 1000 characters"),
        slow("size", "--conv", f"x=1x1x{'9' * 400},w=1x1x3", "400 digits; the limit is 18"),
    ],
)
def test_a_long_argument(flag, text, cause):
    assert_outcome(capped(flag, text, "--list-cases"), cause)


@pytest.mark.parametrize(
    ("flag", "make_text", "cause"),
    [
        quick("blank lines", "--proto_path", lambda: "\n" * 100_000, "holds no convolution_bench"),
        quick("escaped quotes", "--denylist", lambda: '\\"' * 50_000, "line 1"),
        slow(
            "blank lines, then a layer",
            "--proto_path",
            lambda: "\n" * 4 * MIB + f"convolution_benchmark {{ {CONFIG} }}",
            None,
        ),
        slow(
            "a long label",
            "--proto_path",
            lambda: f'convolution_benchmark {{ {CONFIG} label: "{"a" * MIB}" }}',
            "more than 4096 bytes",
        ),
        slow("too large", "--proto_path", lambda: " " * (16 * MIB + 1), "larger than 16 MiB"),
        slow(
            "an open string", "--denylist", lambda: 'entries { hlo: "' + '\\"' * 900_000, "line 1"
        ),
        slow("a string of quotes", "--denylist", lambda: entry('"a' * 900_000), None),
        slow("escapes", "--denylist", lambda: entry('"a' * 5 * MIB), "1000000 backslashes"),
        slow("a line of shapes", "--denylist", lambda: entry("f32[1]{0} " * 100_000), None),
        slow("open configs", "--denylist", lambda: "backend_config {" * 500_000, "line 1"),
        slow("a long cell", "--shapes", lambda: f"m,n,k\n1.{'0' * 130_000},1,1", "a whole number"),
        slow("rows", "--shapes", lambda: "m,n,k\n" + "1,1,1\n" * 2 * MIB, "more than 100000"),
    ],
)
def test_a_long_file(flag, make_text, cause, tmp_path):
    (tmp_path / "file").write_text(make_text())
    layer = SMALL if flag == "--denylist" else []
    assert_outcome(capped(*layer, flag, tmp_path / "file", "--list-cases"), cause)


def test_the_limit_on_problems_is_exact(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MAX_ENTRIES", 3)
    (tmp_path / "table").write_text("m,n,k\n" + "1,1,1\n" * 3)
    assert len(read_table(tmp_path / "table")) == 3
    (tmp_path / "table").write_text("m,n,k\n" + "1,1,1\n" * 4)
    with pytest.raises(ValueError, match="table: there are more than 3 problems"):
        read_table(tmp_path / "table")
