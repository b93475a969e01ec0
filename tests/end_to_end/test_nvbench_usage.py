"""NVBench's flags, with real workers."""

import csv
import io
import json
import shlex

import pytest

from support import BRIEFLY, cases_in, in_process, tensorbench

pytestmark = pytest.mark.slow

ONE_CASE = ["-b", "memcpy", "-a", "N=8", "--backend", "numpy"]


def test_scopes_criteria_and_exports(tmp_path):
    done = tensorbench(
        *shlex.split("-a N[pow2]=[3:4] --backend numpy --stopping-criterion sample-count"),
        *shlex.split("-b memcpy --target-samples 7"),
        *shlex.split("-b memcpy -a N=8 --target-samples 2"),
        *shlex.split("-b shuffling -a N=9 --stopping-criterion entropy --timeout 0.01"),
        *shlex.split("--csv stdout --json out/r.json --md out/r.md -o r.json"),
        cwd=tmp_path,
    )
    *counted, entropy = csv.DictReader(io.StringIO(done.stdout))
    assert [(row["Benchmark"], row["N"], row["Samples"]) for row in counted] == [
        ("memcpy", "8", "7"),
        ("memcpy", "16", "7"),
        ("memcpy#2", "8", "2"),
    ]
    assert cases_in(tmp_path / "r.json")[entropy["Case"]]["settings"]["timeout"] == 0.01
    benchmarks = json.loads((tmp_path / "out/r.json").read_text())["benchmarks"]
    assert [one["timeout"] for one in benchmarks] == [15, 15, 0.01]
    assert "4 cases: 4 ok." in (tmp_path / "out/r.md").read_text()


def test_quiet_leaves_only_the_export():
    done = tensorbench(*ONE_CASE, *BRIEFLY, "-q", "--json", "stdout")
    assert json.loads(done.stdout)["benchmarks"][0]["name"] == "memcpy"
    assert all(line.startswith("warning:") for line in done.stderr.splitlines())


def test_skip_time_is_not_fooled_by_a_slow_first_call(plugin, tmp_path):
    path = plugin("""
        import functools, time
        compile_once = functools.cache(lambda: time.sleep(0.3))
        mine = tb.Backend("mine")

        @mine.implements("memcpy")
        def copy(problem, a, out):
            return lambda: (compile_once(), np.copyto(out, a))

        tb.benchmark(lambda state: [abs(n) for n in range(state.iterations)], name="free")

        @tb.hookimpl
        def tensorbench_backends():
            return [mine]
    """)
    tensorbench(
        "-p",
        path,
        *shlex.split("mine|free -a N=8 --skip-time 0.2"),
        *BRIEFLY,
        *shlex.split("-o r.json"),
        *shlex.split("-b memcpy"),
        *shlex.split("-b free"),
        *shlex.split("-b memcpy --skip-time 1e-12"),
        *shlex.split("-b memcpy --profile"),
        cwd=tmp_path,
    )
    fast, free, kept, profiled = cases_in(tmp_path / "r.json").values()
    assert all("under --skip-time 0.2" in case["reason"] for case in (fast, free))
    assert kept["status"] == "ok"
    assert "--profile" in profiled["reason"]


def test_a_faulty_reporter_costs_no_other_output(plugin, tmp_path):
    path = plugin("""
        @tb.hookimpl
        def tensorbench_reporters():
            return [tb.Reporter("my-format", "fail", lambda results: 1 / 0)]
    """)
    exports = ["--my-format", "a", "--csv", "b"]
    done = tensorbench("-p", path, *ONE_CASE, *BRIEFLY, *exports, cwd=tmp_path)
    assert "the reporter my-format failed: ZeroDivisionError" in done.stderr
    assert (done.returncode, "1 ok" in done.stdout, (tmp_path / "b").exists()) == (2, True, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--csv", "/dev/null/r.csv"], "cannot write /dev/null/r.csv"),
        (["--csv", "stdout", "--json", "stdout"], "two outputs would go to 'stdout'"),
        (["-o", "r.json", "--json", "./r.json"], "two outputs would go to './r.json'"),
    ],
)
def test_outputs_are_checked_before_measuring(arguments, cause, tmp_path):
    done = in_process(*ONE_CASE, *arguments, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, cause in line) == (2, "", True)
