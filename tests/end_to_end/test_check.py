"""`tensorbench check`, and problems that come from options, on the CPU."""

import re
import shlex

import pytest

from support import BRIEFLY, cases_in, in_process, tensorbench

CONV = "x=2x3x9x9,w=4x3x3x3,padding=1"

ALGORITHMS = """
    import tensorbench_numpy
    from tensorbench.api.backend import implementation_of

    mine = tb.Backend("mine")
    every = {"all": lambda problem, axes, options: ["good", "off", "inexact", "absent"]}
    layers = ["convolutionLayer"]
    mine.axis("algo", ["auto", "all"], default="auto", operations=layers, expand=every)

    @mine.implements("convolutionLayer")
    def layer(problem, first, second, out):
        algo = tb.context().axes["algo"]
        tb.context().note("algorithm", algo)
        if algo == "absent":
            raise tb.Unsupported("not on this processor")
        numpy = implementation_of(tensorbench_numpy.backend, problem)
        right = numpy.set_up(problem, first, second, out)

        def run():
            right()
            out[0, 1, 2, 2] += {"off": 0.5, "inexact": 1e-4}.get(algo, 0)

        return tb.Approximate(run, ["winograd"]) if algo == "inexact" else run

    class Twice(tb.Problem):
        name = "twice"

        def __init__(self, n):
            self.output = tb.Tensor((n,))
            self.inputs = [self.output]

        def reference(self, xp, a):
            return 2 * a

    tb.op_benchmark("twice", Twice).arg(1024)

    @mine.implements("twice")
    def in_pairs(problem, a, out):
        even = len(a) // 2 * 2
        return lambda: np.multiply(a[:even], 2, out=out[:even])

    @mine.implements("memcpy")
    def copy(problem, a, out):
        return lambda: np.copyto(out, a)

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]
"""


def test_a_failure_shows_its_elements_and_a_config_that_reproduces_it(plugin, tmp_path):
    common = ["check", "-p", plugin(ALGORITHMS), "--backend", "mine"]
    done = tensorbench(*common, "--conv", CONV, "--gtest_filter", "*FWD*:*DATA*-*BWD*")
    assert done.returncode == 1
    assert re.search(r"WRONG conv_FWD_\S+/algo:off/mine/threads:1\n", done.stdout)
    assert re.search(r"\| \[0, 1, 2, 2\] +\|", done.stdout)
    assert "4 checks of 1 problem: 2 passed, 1 wrong, 1 skipped." in done.stdout
    assert "not on this processor" in done.stdout

    config = tmp_path / "again.textproto"
    config.write_text(re.search(r"convolution_test \{.*\n  \}", done.stdout, re.DOTALL)[0])
    again = tensorbench(*common, "--proto_path", config, "--gtest_filter", "*reproduction*")
    assert "4 checks of 1 problem: 2 passed, 1 wrong, 1 skipped." in again.stdout


def test_a_list_of_algorithms_that_breaks_is_a_failure(plugin):
    broken = plugin(ALGORITHMS.replace('["good", "off", "inexact", "absent"]', "1 / 0"))
    done = tensorbench("check", "-p", broken, "--backend", "mine", "--conv", CONV)
    assert (done.returncode, done.stdout.count("ZeroDivisionError")) == (1, 3)


def test_an_entry_that_cannot_run_is_a_skip_on_a_named_backend_too():
    line = (
        "(s8[1,4,4,4], u8[0]) custom-call(s8[1,4,4,4], s8[1,1,4,4]), window={size=1x1}, "
        'dim_labels=b01f_01io->b01f, custom_call_target="__cudnn$convForward"'
    )
    done = tensorbench("check", "--backend", "numpy", "--hlo", line)
    assert "1 skipped. Nothing was checked." in done.stdout
    assert done.returncode == 1


def test_conformance_covers_our_operations_and_the_plugins_own(plugin):
    done = tensorbench("check", "-p", plugin(ALGORITHMS), "--backend", "mine", "memcpy", "twice")
    wrong = re.findall(r"WRONG twice/(\d+)/", done.stdout)
    assert wrong == ["1", "5", "17", "63", "129", "521"]
    assert "28 checks of 28 problems: 22 passed, 6 wrong." in done.stdout


@pytest.mark.slow
def test_the_seed_picks_the_generated_shapes():
    def passed(seed):
        arguments = ["check", "--gtest_filter", "*1d*", "--gtest_random_seed", seed]
        return tensorbench(*arguments, "/numpy/").stdout

    first = passed(1)
    assert re.search(r": \d+ passed\.", first)
    assert first != passed(2)


def test_every_algorithm_in_one_table(plugin, tmp_path):
    done = tensorbench(
        "-p",
        plugin(ALGORITHMS),
        *shlex.split("--backend mine,numpy --conv"),
        f"{CONV},direction=forward",
        *shlex.split("-a algo=all --threads 1"),
        *BRIEFLY,
        "-o",
        tmp_path / "r.json",
    )
    statuses = [case["status"] for case in cases_in(tmp_path / "r.json").values()]
    assert statuses == ["ok", "wrong", "ok", "skipped", "ok"]
    assert "held to the wider bound of winograd" in done.stdout


def test_built_in_layers_run_only_when_selected():
    def listed(*arguments):
        return in_process("--list-cases", "--backend", "numpy", *arguments).stdout.splitlines()

    assert len(listed("resnet50.*NHWC", "--threads", "1")) == 69
    assert not [name for name in listed() if name.startswith(("conv_", "layout"))]
    assert len(listed("--conv", CONV, "--threads", "1")) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--proto_path", "missing.textproto"], "missing.textproto: No such file"),
        (["--conv", "x=2x3x9x9,w=4x5x3x3"], "x has 3 channels"),
        (["--denylist", "missing.pbtxt"], "missing.pbtxt: No such file"),
        (["--write-denylist", "d.pbtxt"], "an option of: tensorbench check"),
        (["check", "--csv", "stdout"], "check takes no times"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    done = in_process(*arguments)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line) == (2, True)


ONE_OFF = """
    mine = tb.Backend("mine")

    @mine.implements("memcpy")
    def copy(problem, a, out):
        def run():
            out[...] = a
            out[3, 4] += 1

        return run

    tb.op_benchmark("ours", tb.ops.Memcpy).arg(12)
    tb.benchmark(lambda state: 1 / 0, name="loose")
"""


def test_a_runs_case_is_checked_again_on_the_same_data(plugin):
    common = ["-p", plugin(ONE_OFF), "memcpy/80/mine"]
    (reason,) = re.findall(r"- a: (out\[3, 4\].*\d\.\d{3}.*)", in_process(*common, *BRIEFLY).stdout)
    done = in_process("check", *common)
    assert done.returncode == 1
    assert f"WRONG memcpy/80/mine/threads:1\n  {reason}\n" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "problems"),
    [
        ("-b ours", ["ours/12"]),
        ("ours -a N=200", ["ours/200"]),
        ("^memcpy/640/mine --backend mine", ["memcpy/640"]),
        ("-b memcpy -a N=7,9 --backend mine", ["memcpy/7", "memcpy/9"]),
        # It finds tests, which have no such axis.
        ("memcpy -a N=7 -a dtype=float64 --backend mine", ["memcpy/7/dtype:float64"]),
        ("memcpy_17_float32 memcpy/10/ --backend mine", ["memcpy_17_float32"]),
    ],
)
def test_a_check_that_finds_no_test_selects_as_a_run_does(plugin, arguments, problems):
    done = in_process("check", "-p", plugin(ONE_OFF), *arguments.split(), "--list-cases")
    assert re.findall(r"(.*)/mine/", done.stdout) == problems


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("memcpy/641/", 1, "-a and --threads make others"),
        ("-b memcpy /641/", 1, "no case matches '/641/' in memcpy"),
        ("-b memcopy", 2, "did you mean 'memcpy'?"),
        ("memcpy -a M=3", 2, "they have N, dtype"),
        ("memcpy_1_ -a N=3 --backend numpy", 2, "no selected case has the axis N"),
        ("memcpy/640 --gtest_filter slicing", 1, "with the globs 'slicing'"),
    ],
)
def test_a_check_that_finds_nothing_says_what_came_nearest(arguments, status, cause):
    done = in_process("check", *arguments.split())
    assert (done.returncode, cause in done.stderr) == (status, True)


def test_a_free_form_benchmark_is_not_run_by_check(plugin):
    done = in_process("check", "-p", plugin(ONE_OFF), "loose")
    assert "skipped loose: a free-form benchmark has no reference" in done.stdout
    assert "Nothing was checked." in done.stdout


def test_a_check_that_could_not_have_failed_is_not_counted_as_passed():
    done = tensorbench("check", "coeffWiseOp/10/numpy", "--atol", "100")
    assert "nearly any out would pass" in done.stdout
    assert "1 check of 1 problem: 1 unchecked. Nothing was checked." in done.stdout
    assert done.returncode == 1
