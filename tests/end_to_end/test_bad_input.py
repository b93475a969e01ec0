"""Absurd input gets one line, within a cap on memory and on processor time."""

import os
import re
import shlex
import subprocess
import sys
from functools import partial

import pytest

import tensorbench as tb
from support import BRIEFLY, COMMAND, in_process
from tensorbench.api.benchmarks import run_timed
from tensorbench.measure.kernels import BoundKernel
from tensorbench.plan.patterns import Patterns

CAPS = "ulimit -t 10; ulimit -d 1000000"


def capped(line, **keywords):
    command = f"{CAPS}; exec {shlex.join(COMMAND)} {line}"
    return subprocess.run(command, shell=True, capture_output=True, text=True, **keywords)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--version >/dev/full", "cannot write to standard output: No space left on device"),
        ("--version >&-", "cannot write to standard output: Bad file descriptor"),
        ("compare /dev/zero ok.json", "cannot read /dev/zero: it is larger than the limit .*"),
        slow("--list-cases >/dev/full", "cannot write to standard output: No space.*"),
        slow("memcpy/10/ --quick >&-", "cannot write to standard output: Bad file descriptor"),
        slow("report /dev/urandom", "cannot read /dev/urandom: .* limit of 512 MiB"),
        slow("--rounds 1000000000", "--rounds: bad value '1000000000': the limit is 10000"),
        slow("'7$' -a 'N=[1:90000]'", r".* makes \d+ problems to search; the limit is 200000.*"),
    ],
)
def test_one_line(line, cause):
    if "/dev/full" in line and not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    done = capped(line)
    assert done.returncode == 2
    assert re.fullmatch(f"tensorbench: {cause}\n", done.stderr)


@pytest.mark.slow
def test_a_full_standard_output_costs_no_file(tmp_path):
    line = "memcpy/10/ --backend numpy --quick -q -o r.json --csv r.csv --md stdout >/dev/full"
    assert capped(line, cwd=tmp_path).returncode == 2
    assert tb.load(tmp_path / "r.json")["numpy"].status == "ok"
    assert ",ok," in (tmp_path / "r.csv").read_text()


def test_benchmarks_that_cannot_match_are_not_searched():
    done = capped("zzz -a 'N=[1:90000]'")
    assert done.returncode == 1
    assert done.stderr.startswith("tensorbench: no case matches 'zzz'\n")


@pytest.mark.parametrize(
    ("pattern", "possible"),
    [
        *((text, True) for text in ("", "MEM.*numba", "zzz|cpy", "memz?", "z*", "[z]|x", r"\d")),
        *((text, True) for text in ("BM_memcpy_1T", "threads:1$", "(?!zzz)", "(?x) m e m #z")),
        *((text, False) for text in ("zzz", "^slicing|padding/", "memzz?y", "numpy.*memcpy")),
    ],
)
def test_which_patterns_may_match(pattern, possible):
    assert Patterns([pattern]).may_select("memcpy", ["numba"]) == possible
    assert Patterns([], f"-{pattern}").may_select("memcpy", ["numba"])


@pytest.mark.parametrize("pattern", ["8x4", "SHAPE:", "f_o"])
def test_a_pattern_finds_an_axis_as_the_name_spells_it(plugin, pattern):
    path = plugin("""
        tb.benchmark(lambda state, shape, k: 0, name="b").axis("shape", [(8, 4)]).axis("k", ["f o"])
    """)
    assert (
        in_process("-p", path, "-b", "b", pattern, "--list-cases").stdout == "b/shape:8x4/k:f_o\n"
    )


@pytest.mark.parametrize("digits", [400, 5000])
@pytest.mark.parametrize(
    "flag",
    ["--rounds", "--threads", "--min-samples", "--slurm", "compare --run a b --max-rounds"],
)
def test_a_count_has_a_limit(flag, digits):
    done = in_process(*flag.split(), "9" * digits)
    assert done.returncode == 2
    assert re.fullmatch(
        r"tensorbench: \S+ bad value '9{100}\.\.\.': the limit is \d+\n", done.stderr
    )


@pytest.mark.parametrize("module", ["numpy", slow("pluggy"), slow("tensorbench_numba")])
def test_ctrl_c_during_an_import(module):
    program = f"""if True:
        import runpy, signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def interrupt(event, arguments):
            if event == "exec" and arguments[0].co_filename.endswith("/{module}/__init__.py"):
                signal.raise_signal(signal.SIGINT)

        sys.addaudithook(interrupt)
        runpy.run_module("tensorbench", run_name="__main__")
    """
    done = subprocess.run([sys.executable, "-c", program, "-l"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


async def coroutine(*_):
    pass


def generator(*_):
    yield


async def async_generator(*_):
    yield


class Awaitable:
    async def __call__(self, *_):
        pass


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (coroutine, "an async def"),
        (async_generator, "an async def"),
        (Awaitable(), "an async def"),
        (partial(generator, 1), "a generator"),
    ],
)
def test_a_function_whose_call_runs_nothing_is_named_as_such(function, kind):
    with pytest.raises(TypeError, match=f"the benchmark is {kind}, so a call does not run"):
        run_timed(function, tb.State(1))
    for kernel in (function, tb.Loop(function), tb.Approximate(tb.Returning(function), ["tf32"])):
        with pytest.raises(TypeError, match=f"the kernel is {kind}, so a call does not run"):
            BoundKernel(kernel, operands=None, arrays=None)


@pytest.mark.slow
def test_an_async_benchmark_fails_with_its_cause(plugin):
    path = plugin("""
        @tb.benchmark
        async def fetch(state):
            pass
    """)
    done = in_process("-p", path, "-b", "fetch", *BRIEFLY)
    assert done.returncode == 1
    assert "the benchmark is an async def" in done.stdout
    assert "never awaited" not in done.stderr
