"""Slips on the command line that would run something else than was meant, or lose a file."""

import pytest

from records import record, results
from support import BRIEFLY, in_process, installed, options, request_of
from tensorbench.results.file import dumps

MODES = """
    mine = tb.Backend("mine").axis("math", ["strict", "tf32"], default="strict", methods=["tf32"])
    other = tb.Backend("other").axis("math", ["strict", "split"], default="strict")
    for backend in (mine, other):
        backend.implements("memcpy")(lambda problem, a, out: None)
    tb.op_benchmark("modal", lambda way: tb.ops.Memcpy(4)).axis(
        "way", ["a", "fft"], methods=["fft"]
    )
"""


@pytest.mark.parametrize(
    ("words", "name", "value"),
    [
        ("--backend numpy --backend numba,numpy", "backend", ("numpy", "numba")),
        ("--threads 4 --threads 1,2", "threads", (1, 2, 4)),
        ("-d 1 --device [0]", "devices", (0, 1)),
        ("-d all -d 0", "devices", None),
    ],
)
def test_a_repeated_list_adds_to_the_earlier_one(words, name, value):
    assert options(*words.split())[name] == value


def test_a_benchmarks_own_list_replaces_the_runs():
    words = ["-d", "0", "-b", "memcpy", "-d", "1", "-d", "2", "-b", "slicing"]
    scopes = request_of(words, installed()).scopes
    assert [scope.options["devices"] for scope in scopes] == [(1, 2), (0,)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("memcpy/10/ --backend mine -a math=tf23", "'tf23' is not one of strict, tf32"),
        ("memcpy/10/ --backend mine -a math=TF32,strict", "'TF32' is not one of"),
        ("memcpy/10/ --backend mine -a math=split", "'split' is not one of"),
        ("memcpy/10/ --backend other -a math=splt", "'splt' is not one of"),
        ("modal --backend numpy -a way=ftt", "'ftt' is not one of a, fft"),
    ],
)
def test_a_mistyped_kind_of_math_is_refused(plugin, words, cause):
    done = in_process("-p", plugin(MODES), *words.split(), "--list-cases")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_kind_of_math_that_one_backend_has_is_left_to_it(plugin):
    words = ["memcpy/10/", "--backend", "mine,other", "-a", "math=split", "--list-cases"]
    listed = in_process("-p", plugin(MODES), *words).stdout.split()
    assert listed == ["memcpy/10/mine/threads:1", "memcpy/10/math:split/other/threads:1"]


@pytest.mark.parametrize("words", ["--help nope", "-h nope", "check -h nope", "merge --help nope"])
def test_an_unknown_topic_of_help_is_refused(words):
    done = in_process(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert "there is no help topic 'nope'" in done.stderr


@pytest.mark.parametrize(
    ("words", "start"),
    [
        ("-h output", "output:"),
        ("--help compare", "usage: tensorbench compare"),
        ("shuffling --quick --help", "usage: tensorbench [run"),
    ],
)
def test_help_is_given_on_a_topic_a_command_or_an_unfinished_line(words, start):
    done = in_process(*words.split())
    assert (done.returncode, done.stdout[: len(start)]) == (0, start)


@pytest.mark.parametrize("text", ["my notes", '{"benchmarks": []}', '{"tensorbench": {"form'])
@pytest.mark.parametrize(
    "words",
    [
        ["memcpy/10/numpy", *BRIEFLY, "-o", "old.json"],
        ["merge", "r.json", "-o", "old.json"],
        ["compare", "--run", "python", "python", "--keep", "."],
    ],
    ids=["run", "merge", "compare"],
)
def test_results_replace_no_other_file(tmp_path, words, text):
    (tmp_path / "r.json").write_text(dumps(results(record())))
    (tmp_path / "old.json").write_text(text)
    done = in_process(*words, cwd=tmp_path)
    assert (done.returncode, (tmp_path / "old.json").read_text()) == (2, text)
    assert "would replace old.json, which is not a results file" in done.stderr


@pytest.mark.parametrize("count", ["-1", "float('nan')"])
def test_a_count_that_no_file_could_hold_is_refused(plugin, count):
    source = plugin(f"""
        class Odd(tb.ops.Memcpy):
            flops = {count}
        tb.op_benchmark("odd", Odd).arg(4)
    """)
    done = in_process("-p", source, "odd", "--backend", "numpy", "--list-cases")
    assert done.returncode == 2
    assert "the bytes and FLOPs of odd/4 cannot be" in done.stderr


def test_an_axis_that_is_given_twice_is_not_dropped_in_silence():
    done = in_process("^memcpy/.*numpy", "-a", "N=3", "-a", "N=4", "--list-cases")
    assert done.stdout.split() == ["memcpy/4/numpy/threads:1"]
    assert "-a N=4 replaces -a N=3" in done.stderr


def test_a_merge_loses_no_row_of_its_output(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.json").write_text(dumps(results(record(name, "numpy", [1]))))
    for inputs in (["a.json"], ["a.json", "b.json"], ["all.json", "a.json"]):
        assert in_process("merge", *inputs, "-o", "all.json", cwd=tmp_path).stderr == ""
    text = (tmp_path / "all.json").read_text()
    done = in_process("merge", "b.json", "-o", "all.json", cwd=tmp_path)
    assert "has 1 row that the inputs lack, so it is kept as all.before-merge.json" in done.stderr
    assert (tmp_path / "all.before-merge.json").read_text() == text
