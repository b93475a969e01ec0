"""tb.run, tb.load and tb.compare."""

import importlib
import json
import sys
from pathlib import Path

import pytest

import tensorbench as tb
from support import in_process

RELEASED = Path(__file__).parents[1] / "compatibility" / "released" / "c1fec52" / "results"
BRIEFLY = {"quick": True, "max_time": 0.01}

COPIES = """
    print("imported")
    mine = tb.Backend("mine")
    tb.op_benchmark("{name}", tb.ops.Memcpy).arg({size})

    @mine.implements("memcpy")
    def copy(problem, a, out):
        print("setting up")
        if len(a) == 3:
            raise OSError("no such kernel")
        return lambda: np.add(a, {error}, out=out)

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]
"""


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


@pytest.fixture
def timed(tmp_path):
    """Write a results file whose one case took this many nanoseconds, give or take 0.1%."""

    def write(ns):
        document = json.loads((RELEASED / "old.json").read_text())
        (case,) = document["tensorbench"]["cases"] = document["tensorbench"]["cases"][:1]
        case["rounds"] = [{**case["rounds"][0], "median_ns": ns * s} for s in (0.999, 1, 1.001)]
        path = tmp_path / f"{ns}.json"
        path.write_text(json.dumps(document))
        return path

    return write


def test_run_returns_rows_and_prints_nothing(plugin, tmp_path, capfd):
    path = plugin(COPIES.format(name="copies", size=2, error="len(a) == 4"))
    results = tb.run(
        "^copies", plugins=[path], backend=["mine"], threads=[1], axes={"N": [2, 3, 4]},
        output=tmp_path / "written.json", **BRIEFLY,
    )  # fmt: skip
    assert capfd.readouterr().out == ""
    assert isinstance(results, tb.Results)
    right, failed, wrong = results.cases
    assert (right.status, failed.status, wrong.status) == ("ok", "failed", "wrong")
    assert (right.backend, right.axes, right.checked) == ("mine", {"N": 2}, True)
    assert right.ns_per_op > 0
    assert (failed.ns_per_op, wrong.ns_per_op) == (None, None)
    assert "OSError: no such kernel" in failed.reason

    assert results["copies/4/mine/threads:1"] is wrong
    for name, count in (("mine", 3), ("theirs", 0)):
        with pytest.raises(KeyError, match=f"{count} cases have the name or backend '{name}'"):
            results[name]
    with pytest.raises(tb.WrongResult, match=r"^copies/4/mine/threads:1: out\["):
        results.raise_for_status()

    assert str(results) == repr(results)
    assert "| copies/2/mine/threads:1 |" in str(results)
    results.save(tmp_path / "new" / "saved.json")
    for stored in (tmp_path / "written.json", tmp_path / "new" / "saved.json"):
        assert str(tb.load(stored)) == str(results)
    assert "3 cases: 1 ok" in in_process("report", stored, "--md", "stdout").stdout


@pytest.mark.slow
def test_a_second_run_sees_an_edited_plugin(plugin):
    def run(**edits):
        path = plugin(COPIES.format(name="copies", **edits))
        return tb.run("^copies", plugins=[path], backend=["mine"], **BRIEFLY)

    first, second = run(size=2, error=0), run(size=16, error=1)
    assert (first["mine"].name, first["mine"].status) == ("copies/2/mine/threads:1", "ok")
    assert (second["mine"].name, second["mine"].status) == ("copies/16/mine/threads:1", "wrong")
    assert first.raise_for_status() is None
    with pytest.raises(ValueError, match="no case matches"):
        tb.run("^copies")


@pytest.fixture
def imported(plugin, tmp_path):
    """A plugin that the caller has imported, from a folder that only the caller's path has."""
    path = plugin(COPIES.format(name="imported_copies", size=2, error=0), f"{tmp_path.name}.py")
    sys.path.insert(0, str(tmp_path))
    yield importlib.import_module(path.stem)
    del sys.modules[path.stem]


def run_imported(name):
    results = tb.run("^imported_copies", plugins=[name], backend=["mine"], **BRIEFLY)
    return [(case.name, case.status, case.reason) for case in results.cases]


@pytest.mark.parametrize("by", ["__file__", "__name__"])
def test_a_plugin_that_the_caller_has_imported(imported, by):
    assert run_imported(getattr(imported, by)) == [("imported_copies/2/mine/threads:1", "ok", None)]


@pytest.mark.parametrize("reloaded", [False, True])
def test_a_plugin_that_the_caller_has_imported_and_then_edited(imported, reloaded):
    """Workers read the file as it is now, so the plan must not come from the old module."""
    path = Path(imported.__file__)
    path.write_text(path.read_text().replace(".arg(2)", ".arg(16)"))
    if reloaded:
        importlib.reload(imported)
    assert run_imported(path) == [("imported_copies/16/mine/threads:1", "ok", None)]


def test_importing_a_plugin_does_not_load_it(imported):
    with pytest.raises(ValueError, match="no case matches"):
        tb.run("^imported_copies")


@pytest.mark.slow
def test_a_failed_case_raises_only_when_asked(plugin):
    path = plugin(COPIES.format(name="copies", size=3, error=0))
    results = tb.run("^copies", plugins=[path], backend=["mine"], **BRIEFLY)
    with pytest.raises(RuntimeError, match=r"copies/3/mine/threads:1: .*no such kernel"):
        results.raise_for_status()


@pytest.mark.parametrize(
    ("patterns", "options", "error", "message"),
    [
        ([["memcpy"]], {}, TypeError, "each pattern is a string"),
        (["memcpy"], {"bakend": ["numpy"]}, TypeError, "did you mean 'backend'"),
        (["memcpy"], {"list": True}, TypeError, "no option 'list'"),
        (["memcpy"], {"backend": ["nope"]}, ValueError, "unknown backend 'nope'"),
        (["memcpy"], {"threads": [0]}, ValueError, "at least 1"),
        (["memcpy"], {"axes": {"M": [1]}}, ValueError, "axis.*'?M"),
        (["memcpy"], {"plugins": ["absent.py"]}, ValueError, "cannot load the plugin"),
        (["memcpy("], {}, ValueError, r"memcpy\("),
        (["no_such_case"], {}, ValueError, "no case matches"),
    ],
)
def test_bad_usage_of_run_raises(patterns, options, error, message, capfd):
    with pytest.raises(error, match=message):
        tb.run(*patterns, **options)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("content", [None, "", "{}", '{"tensorbench": {"format": 99}}'])
def test_load_refuses_what_is_not_a_results_file(tmp_path, content):
    path = tmp_path / "r.json"
    if content is not None:
        path.write_text(content)
    with pytest.raises(ValueError, match=r"r\.json"):
        tb.load(path)


def test_compare_takes_results_or_paths_and_prints_as_the_command(timed, capfd):
    old, new = timed(1000), timed(2000)
    found = [tb.compare(old, new), tb.compare(str(old), tb.load(new))]
    assert capfd.readouterr().out == ""
    done = in_process("compare", old, new)
    assert (done.returncode, "slower" in done.stdout) == (1, True)
    for comparison in found:
        assert isinstance(comparison, tb.Comparison)
        assert (str(comparison), comparison.passed) == (done.stdout.rstrip(), False)
    assert tb.compare(new, old).passed


def test_the_threshold_is_in_percent(timed):
    old, new = timed(1000), timed(2000)
    assert not tb.compare(old, new, threshold=10).passed
    assert tb.compare(old, new, threshold=300).passed


def test_strict_fails_what_is_unsure(timed):
    old, new = timed(1000), timed(1050)
    assert "1 unsure" in str(tb.compare(old, new))
    assert tb.compare(old, new).passed
    assert not tb.compare(old, new, strict=True).passed


@pytest.mark.parametrize(
    ("sides", "options", "error", "message"),
    [
        (1, {}, ValueError, "compare"),
        (2, {"treshold": 5}, TypeError, "did you mean 'threshold'"),
        (2, {"threshold": -1}, ValueError, "not negative"),
        (2, {"rounds": 5}, ValueError, "rounds"),
        (1, {"baseline": "nope"}, ValueError, "no backend 'nope'"),
    ],
)
def test_bad_usage_of_compare_raises(timed, sides, options, error, message):
    with pytest.raises(error, match=message):
        tb.compare(*[timed(1000)] * sides, **options)
