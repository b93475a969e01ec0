"""A plugin's flag or name wins over a built-in one, with a warning."""

import json
import sys

import pytest

import tensorbench as tb
from support import BRIEFLY, in_process, installed, request_of
from tensorbench.runner.plugins import load_catalog

OPTIONS = """
    @tb.hookimpl
    def tensorbench_options():
        return [tb.Option(flag, "theirs", str) for flag in {flags!r}]
"""


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())


def test_a_plugin_may_take_any_flag_and_ours_keep_their_values(plugin, caplog):
    ours = [option for option in installed().options.values() if option.name != "plugin"]
    catalog = load_catalog([str(plugin(OPTIONS.format(flags=[one.flag for one in ours])))])
    assert len(caplog.messages) == len(ours)
    options = request_of([f"{one.flag}=theirs" for one in ours], catalog).options
    usual = request_of([], installed()).options
    assert {name: options[name] for name in usual} == dict(usual)
    assert {options.for_plugins()[one.name] for one in ours} == {"theirs"}


def test_our_option_is_respelt_and_the_warning_says_how(plugin):
    path = plugin(OPTIONS.format(flags=["--threads", "-q"]))
    arguments = ["--threads", "many", "--tensorbench-threads", "3", "--backend", "numpy"]
    done = in_process("-p", path, *arguments, "64xNxN/10/", "--list-cases")
    assert done.stdout.split() == ["contraction_64xNxN/10/numpy/threads:3"]
    assert done.stderr.splitlines() == [
        "warning: a plugin takes --threads; the built-in option is --tensorbench-threads",
        "warning: a plugin takes -q; the built-in option is --quiet",
    ]


def test_a_keyword_of_run_goes_where_its_flag_goes(plugin):
    path = plugin(OPTIONS.format(flags=["--rounds"]))
    keywords = {"rounds": "theirs", "tensorbench_rounds": 7, "backend": "numpy", "dry_run": True}
    settings = tb.run("^memcpy/10/", plugins=[path], **keywords).settings
    assert (settings["rounds"], settings["plugin:rounds"]) == (7, "theirs")


def test_each_plugins_hook_reads_its_own_option(plugin):
    """The built-in reader of traces would refuse the value, which names no file."""
    hook = """
    @tb.hookimpl
    def tensorbench_benchmarks(options):
        return [tb.op_benchmark(options["trace"], tb.ops.Memcpy).arg(2)]
    """
    path = plugin(OPTIONS.format(flags=["--trace"]) + hook)
    done = in_process("-p", path, "--trace", "theirs", "--backend", "numpy", "--list-cases")
    assert done.stdout.split() == ["theirs/2/numpy/threads:1"]


def test_a_backend_and_a_criterion_read_the_options_that_their_plugin_took(plugin, tmp_path):
    path = plugin("""
        mine = tb.Backend("mine")

        @mine.implements("memcpy")
        def copy(problem, a, out):
            tb.context().note("rtol", tb.context().options["rtol"])
            return lambda: np.copyto(out, a)

        class Word(tb.Criterion):
            name = "word"
            parameters = [tb.Option("--max-noise", "a word", str)]

            def add(self, seconds):
                assert self.options["max_noise"] == "loud"

            def finished(self):
                return True

        @tb.hookimpl
        def tensorbench_criteria():
            return [Word]

        @tb.hookimpl
        def tensorbench_options():
            return [tb.Option("--rtol", "a word", str)]
    """)
    theirs = ["--rtol", "tight", "--stopping-criterion", "word", "--max-noise", "loud"]
    output = tmp_path / "r.json"
    in_process("-p", path, "^memcpy/10/mine", *BRIEFLY, *theirs, "-o", output)
    (case,) = tb.load(output).cases
    assert (case.status, case.notes) == ("ok", {"rtol": "tight"})
    assert not any("held to" in warning for warning in case.warnings)


def test_googles_flags_still_reach_our_options(plugin):
    path = plugin(OPTIONS.format(flags=["--list-cases"]))
    done = in_process("-p", path, "--benchmark_list_tests", "^memcpy/10/numpy")
    assert done.stdout == "memcpy/10/numpy/threads:1\n"


@pytest.mark.parametrize(
    ("source", "taken", "found"),
    [
        ("tb.op_benchmark('memcpy', tb.ops.Memcpy).arg(7)", "benchmark memcpy", [["N", "7"]]),
        (
            "tb.op_benchmark('mine', tb.ops.Padding).arg(9)\n"
            "ours = tb.Backend('numpy')\nours.implements('padding')(print)",
            "backend numpy",
            [["N", "9"]],
        ),
    ],
)
def test_a_plugins_name_wins_with_a_warning(plugin, source, taken, found):
    done = in_process("-p", plugin(source), "^(memcpy|mine)/", "--backend", "numpy", "--list-json")
    assert [case["point"] for case in json.loads(done.stdout)] == [found]
    assert done.stderr == f"warning: a plugin's {taken} replaces the built-in one\n"


def test_a_benchmark_that_is_made_from_options_wins_its_name_too(plugin):
    path = plugin("""
        @tb.hookimpl
        def tensorbench_benchmarks():
            return [tb.op_benchmark("softmax", tb.ops.Memcpy, default=False).arg(7)]
    """)
    done = in_process("-p", path, "^softmax/", "--backend", "numpy", "--list-cases")
    assert done.stdout.split() == ["softmax/7/numpy/threads:1"]
    assert done.stderr == "warning: a plugin's benchmark softmax replaces the built-in one\n"


def test_a_plugins_export_may_have_the_name_of_an_option(plugin):
    path = plugin("""
        @tb.hookimpl
        def tensorbench_reporters():
            return [tb.Reporter("label", "write a label", str)]
    """)
    catalog = load_catalog([str(path)])
    options = request_of(["--label", "stdout"], catalog).options
    wanted = [reporter.name for name, reporter in catalog.reporters.items() if options[name]]
    assert (wanted, options["label"]) == (["label"], None)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (OPTIONS.format(flags=["--tile"]), "the option name tile is used twice"),
        (OPTIONS.format(flags=["--budget"]), "budget is used twice"),
        (OPTIONS.format(flags=["-p"]), "no plugin can take them"),
        ("tb.benchmark(lambda state: 0, name='memcpy')", "the benchmark name memcpy is used twice"),
    ],
)
def test_two_plugins_cannot_share_a_name(plugin, source, cause):
    done = in_process("-p", plugin(source, "first.py"), "-p", plugin(source, "second.py"), "-l")
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_a_hook_is_called_once(plugin, capsys):
    path = plugin("@tb.hookimpl\ndef tensorbench_backends(): print('called')")
    load_catalog([str(path), str(plugin("", "later.py"))])
    assert capsys.readouterr().err == "called\n"


@pytest.mark.parametrize(("methods", "warnings"), [([], 1), (["tf32"], 0)])
def test_an_axis_math_at_tf32_is_a_method_and_warns_unless_it_says_so(plugin, methods, warnings):
    path = plugin(f"""
        mine = tb.Backend("mine").axis("math", ["tf32"], methods={methods})
        mine.implements("memcpy")(print)
    """)
    done = in_process("-p", path, "^memcpy/10/.*mine", "--list-json")
    assert [case["approximations"] for case in json.loads(done.stdout)] == [[["math", "tf32"]]]
    assert done.stderr.count("methods=['tf32']") == warnings
