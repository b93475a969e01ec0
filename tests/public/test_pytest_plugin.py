"""The fixture and its flags, on a simulated clock. A slowdown is planted in the stored file."""

import json
import signal
import textwrap

import numpy as np
import pytest

import tensorbench as tb
from tensorbench.results.file import reserved

pytest_plugins = ["pytester"]

PLUGIN = ["-p", "tensorbench.pytest_plugin", "-p", "no:cacheprovider"]
SAVE, COMPARE = "--tensorbench-save", "--tensorbench-compare"
THRESHOLD = "--tensorbench-threshold"
HEAD = """
import os
import numpy as np
import pytest

x, briefly = np.arange(1.0, 65.0), {"budget": 0.02, "threads": 1}
def add(x): return x + x
def scale(x): return 2 * x
def wrong(x): return 3 * x
def raises(x): raise KeyError("lost")
"""
GOOD = "def test_it(tensorbench): tensorbench([add, scale], x, **briefly)\n"
BAD = "def test_it(tensorbench): tensorbench([add, wrong], x, **briefly)\n"


@pytest.fixture(scope="module", autouse=True)
def imported():
    """pytester forgets the modules that a run imports, and native ones cannot be loaded twice."""
    results = tb.timeit([np.negative, np.negative], np.ones(4), budget=0.02)
    str(results), str(tb.compare(results, results))


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return pytester


@pytest.fixture
def run(project, ticking_clock):
    def with_test(source, *arguments, **keywords):
        project.makepyfile(test_a=HEAD + textwrap.dedent(source))
        return project.runpytest_inprocess(*PLUGIN, *arguments, **keywords)

    return with_test


@pytest.fixture(scope="module")
def stored():
    return {}


@pytest.fixture
def baseline(run, project, stored):
    """Write the results of GOOD, as if its calls had taken this many nanoseconds."""

    def write(ns, path=project.path / "base.json"):
        if not stored:
            run(GOOD, SAVE, path)
            stored.update(json.loads(path.read_text()))
        for case in stored["tensorbench"]["cases"]:
            for one in case["rounds"]:
                one.update({key: ns for key in one if key.endswith("_ns")}, stdev_ns=0)
        path.write_text(json.dumps(stored))
        return path

    return write


def problems(path):
    return [case.problem for case in tb.load(path)]


def test_it_returns_the_results_and_prints_them(run):
    done = run("""
        def test_it(tensorbench):
            results = tensorbench([add, scale], x, flops=64, **briefly)
            assert results["scale"].name == "test_a.py::test_it/scale/threads:1"
            assert results["scale"].checked and results["scale"].flops == 64
    """)
    done.assert_outcomes(passed=1)
    done.stdout.fnmatch_lines(
        ["*= tensorbench: test_a.py::test_it =*", "| scale*", "2 cases: 2 ok."]
    )


def test_every_call_has_a_name_of_its_own(run, project):
    project.makepyfile(
        **{"sub/test_b": HEAD + "def test_it(tensorbench): tensorbench(add, x, **briefly)"}
    )
    source = """
        def test_it(tensorbench):
            for name in (None, None, "large"):
                tensorbench(add, x, name=name, **briefly)

        class TestGroup:
            @pytest.mark.parametrize("text", ["a/b", "a b"])
            def test_it(self, tensorbench, text):
                os.chdir("/")
                tensorbench(add, x, **briefly)
    """
    run(source, SAVE, "out/r.json").assert_outcomes(passed=4)
    assert problems(project.path / "out/r.json") == [
        "sub/test_b.py::test_it",
        "test_a.py::test_it",
        "test_a.py::test_it#2",
        "test_a.py::test_it::large",
        "test_a.py::TestGroup::test_it[a/b]",
        "test_a.py::TestGroup::test_it[a b]",
    ]
    assert [path.name for path in (project.path / "out").iterdir()] == ["r.json"]


def test_a_wrong_or_raising_function_fails_its_test_and_is_saved(run):
    source = BAD + "def test_other(tensorbench): tensorbench([add, raises], x, **briefly)"
    done = run(source, SAVE, "r.json")
    done.assert_outcomes(failed=2)
    done.stdout.fnmatch_lines(["E *WrongResult: *test_it/wrong/*", "E *RuntimeError: *lost*"])
    assert "raise_for_status" not in done.stdout.str()
    assert [case.status for case in tb.load("r.json")] == ["ok", "wrong", "ok", "failed"]


def test_a_check_that_could_not_have_failed_fails_its_test(run):
    done = run(GOOD.replace("x, **", "x, atol=1e3, **"))
    done.assert_outcomes(failed=1)
    done.stdout.fnmatch_lines(["E *RuntimeError: *unchecked: given the tolerances*"])


def test_a_slowdown_fails_the_run_which_is_still_saved(run, baseline):
    done = run(GOOD, COMPARE, baseline(ns=0.01), SAVE, "new.json")
    done.assert_outcomes(passed=1)
    assert done.ret == pytest.ExitCode.TESTS_FAILED
    done.stdout.fnmatch_lines(["2 cases: 2 slower.", f"FAILED {COMPARE}: 2 cases got worse"])
    assert len(problems("new.json")) == 2


def test_names_do_not_depend_on_where_the_baseline_lies(run, baseline, tmp_path):
    done = run(GOOD, COMPARE, baseline(ns=1e11, path=tmp_path / "elsewhere.json"))
    assert done.ret == pytest.ExitCode.OK
    done.stdout.fnmatch_lines(["2 cases: 2 faster.", "Passed: *"])


@pytest.mark.parametrize(
    ("source", "said", "status"),
    [
        (GOOD.replace("scale", "add"), "Not judged: 1 only in NEW, 1 only in OLD.*", 0),
        (GOOD.replace("test_it", "test_other"), "The names differ in the benchmark or test*", 1),
        ("briefly['threads'] = 3\n" + GOOD, "The names differ in the threads*", 1),
        ("def test_it(tensorbench): pytest.skip()", "FAILED * no test called the *", 1),
    ],
)
def test_it_says_what_it_did_not_judge_and_fails_on_nothing(run, baseline, source, said, status):
    done = run(source, COMPARE, baseline(ns=1e11))
    done.stdout.fnmatch_lines([said])
    assert done.ret == status


def test_another_root_folder_fails_the_gate(run, baseline, project, monkeypatch):
    path = baseline(ns=1e11)
    project.makepyfile(test_a=HEAD + GOOD)
    monkeypatch.chdir(project.mkdir("below"))
    done = project.runpytest_inprocess(*PLUGIN, "../test_a.py", COMPARE, path)
    done.stdout.fnmatch_lines(["The names differ in the test*s folder*", "FAILED * nothing was *"])
    assert done.ret == pytest.ExitCode.TESTS_FAILED


@pytest.mark.parametrize("listing", ["--collect-only", "--setup-plan", "--fixtures"])
def test_listing_the_tests_fails_no_gate(run, baseline, listing):
    assert run(GOOD, COMPARE, baseline(ns=5), listing).ret == pytest.ExitCode.OK


def test_the_threshold_moves_the_gate(run, baseline):
    assert run(GOOD, COMPARE, baseline(ns=5e5)).ret == pytest.ExitCode.TESTS_FAILED
    done = run(GOOD, COMPARE, baseline(ns=5e5), THRESHOLD, "100")
    assert done.ret == pytest.ExitCode.OK
    done.stdout.fnmatch_lines(["*An unsure case may be slower*", "2 cases: 2 unsure."])


@pytest.mark.parametrize(
    ("source", "set_aside"),
    [
        (BAD, True),
        (GOOD + "def test_stop(): pytest.exit('stop')", True),
        ("def test_it(): pass", False),
        ("import missing_module", False),
    ],
    ids=["failed", "interrupted", "unused", "not collected"],
)
def test_a_run_that_went_wrong_replaces_no_results(run, baseline, source, set_aside):
    path = baseline(ns=5)
    before = path.read_bytes()
    done = run(source, SAVE, "base.json")
    assert path.read_bytes() == before
    assert path.with_name("base.failed.json").exists() == set_aside
    assert ("Saved to base.failed.json." in done.stdout.str()) == set_aside


def test_a_run_of_some_tests_keeps_the_others_cases(run, baseline):
    source = GOOD + GOOD.replace("test_it", "test_plain")
    done = run(source, "-k", "plain", SAVE, baseline(ns=5))
    done.stdout.fnmatch_lines(["Saved to *base.json. It keeps 2 earlier cases that did not run."])
    saved = tb.load("base.json")
    assert problems("base.json") == ["test_a.py::test_it"] * 2 + ["test_a.py::test_plain"] * 2
    assert (len(saved.machines), saved.cases[0].ns_per_op) == (1, pytest.approx(5))
    run(source, COMPARE, "base.json").stdout.fnmatch_lines(["FAILED *: 2 cases got worse"])


def test_saving_nothing_over_earlier_results_fails(run, baseline):
    assert run("def test_it(): pass", SAVE, "absent.json").ret == 0
    done = run("def test_it(): pass", SAVE, baseline(ns=5))
    done.stdout.fnmatch_lines(["FAILED *base.json still holds an earlier run"])
    assert done.ret == 1


def test_a_kept_case_passes_no_gate_as_a_new_one(run, baseline, project):
    baseline(ns=5, path=project.path / "new.json")
    run(GOOD.replace("test_it", "test_other"), SAVE, "new.json")
    assert problems("new.json")[:2] == ["test_a.py::test_it"] * 2
    found = tb.compare(baseline(ns=5), "new.json", require_all=True)
    assert len(found.failures) == 2
    assert "test_it/add/threads:1: kept from an earlier run" in str(found)
    assert not tb.compare("base.json", "new.json").passed
    assert tb.compare("new.json", "base.json").passed


def test_a_case_that_ran_again_is_replaced_and_leaves_its_rival_apart(run, baseline):
    run(GOOD.replace("[add, scale]", "add"), SAVE, baseline(ns=5))
    saved = tb.load("base.json")
    assert saved["add"].ns_per_op > 1000
    assert saved["scale"].ns_per_op == pytest.approx(5)
    assert saved["add"].machine != saved["scale"].machine


def test_a_kept_case_keeps_its_revision(run, baseline):
    run(GOOD.replace("test_it", "test_new").replace("**", "label='v2', **"), SAVE, baseline(ns=5))
    saved = tb.load("base.json")
    labels = [saved.machines[case.machine]["revision"]["label"] for case in saved]
    assert labels == [None, None, "v2", "v2"]


def test_a_baseline_that_cannot_be_read_is_not_replaced(run, baseline):
    path = baseline(ns=5)
    path.write_text(text := path.read_text().replace('"format": 1', '"format": 99'))
    assert run(GOOD, SAVE, path).ret == pytest.ExitCode.USAGE_ERROR
    assert path.read_text() == text


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_polite_kill_loses_no_finished_test(run, number):
    before = signal.signal(number, signal.SIG_DFL)
    source = f"""
        import signal
        def test_kill():
            signal.getsignal({number:d})({number:d}, None)
    """
    try:
        done = run(GOOD + textwrap.dedent(source), SAVE, "r.json", no_reraise_ctrlc=True)
        assert signal.getsignal(number) == signal.SIG_DFL
    finally:
        signal.signal(number, before)
    assert done.ret == pytest.ExitCode.INTERRUPTED
    assert problems("r.json") == ["test_a.py::test_it"] * 2


def test_it_loads_and_runs_without_what_pytest_7_added(project):
    """It is loaded in every project's tests, so it must not break an older pytest's."""
    project.makepyfile(
        older="import pytest\nfor name in 'StashKey Config Parser TestReport'.split():\n"
        "    delattr(pytest, name)",
        test_a="def test_it(): pass",
    )
    project.runpytest_subprocess("-p", "older", *PLUGIN).assert_outcomes(passed=1)


def test_a_file_that_cannot_be_written_at_the_end_fails_the_run(run):
    done = run(GOOD + "def test_block(): os.mkdir('r.json')", SAVE, "r.json")
    assert done.ret == pytest.ExitCode.TESTS_FAILED
    done.stdout.fnmatch_lines(["2 cases: 2 ok.", f"FAILED {SAVE}: cannot write *r.json*"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([COMPARE, "absent.json"], "cannot read absent.json: No such file"),
        ([COMPARE, "test_a.py"], "not a tensorbench results file"),
        ([COMPARE, ""], "cannot read"),
        ([THRESHOLD, "much", COMPARE, "base.json"], "expected"),
        ([THRESHOLD, "10"], f"it needs {COMPARE}"),
        ([SAVE, ""], "expected a file"),
        ([SAVE, "."], "not a regular file"),
        ([SAVE, "test_a.py"], "would replace test_a.py, which is not a results file"),
        ([SAVE, "./base.json", COMPARE, "base.json"], "would replace base.json, which is an input"),
        ([SAVE, "taken.json"], "another run is writing it"),
    ],
)
def test_a_bad_file_is_refused_before_any_test_runs(run, baseline, project, arguments, cause):
    before = baseline(ns=5).read_bytes()
    with reserved("taken.json"):
        done = run("open('collected', 'w').close()", *arguments)
    (line,) = filter(None, done.errlines)
    assert done.ret == pytest.ExitCode.USAGE_ERROR
    assert line.startswith(f"ERROR: {arguments[0]}: ")
    assert cause in line
    assert not (project.path / "collected").exists()
    assert (project.path / "base.json").read_bytes() == before


def test_a_users_own_fixture_of_that_name_wins(run):
    done = run("""
        @pytest.fixture
        def tensorbench(): return "mine"

        def test_it(tensorbench): assert tensorbench == "mine"
    """)
    done.assert_outcomes(passed=1)
    assert "= tensorbench" not in done.stdout.str()


def test_a_run_without_the_fixture_imports_nothing_heavy(project):
    project.makepyfile("def test_it(): pass")
    project.makeconftest("""
        import sys

        def pytest_unconfigure():
            print("loaded:", *sorted({"numba", "numpy", "tensorbench"} & sys.modules.keys()))
    """)
    project.runpytest_subprocess(*PLUGIN).stdout.fnmatch_lines(["loaded: tensorbench"])


@pytest.mark.slow
def test_workers_of_xdist_add_up_to_one_run(project, baseline):
    pytest.importorskip("xdist")
    old = baseline(ns=0.01)
    grouped = "@pytest.mark.xdist_group('g')\n" + GOOD
    project.makepyfile(test_a=HEAD + grouped, test_b=HEAD + GOOD)
    workers = ["-p", "xdist.plugin", "-n", "2", "--dist", "loadgroup"]
    done = project.runpytest_subprocess(*PLUGIN, *workers, SAVE, "new.json", COMPARE, old)
    done.assert_outcomes(passed=2)
    assert done.ret == pytest.ExitCode.TESTS_FAILED
    done.stdout.fnmatch_lines(["*warning: pytest-xdist ran*", "4 cases: 2 slower, 2 only in NEW."])
    assert problems("new.json") == ["test_a.py::test_it"] * 2 + ["test_b.py::test_it"] * 2
    assert len(tb.load("new.json").machines) == 1
