"""The command, with real workers."""

import json
import os
import shlex
import subprocess
import sys
from functools import partial
from itertools import accumulate, count

import psutil
import pytest

from support import BRIEFLY, cases_in, in_process, tensorbench


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out" / "results.json"


def test_a_run_gives_a_table_and_a_file_that_pyperf_reads(output):
    done = tensorbench(
        *shlex.split("run contraction_NxNxN --backend numpy -a N=33 --threads 1,2 --rounds 2"),
        *shlex.split("--max-time 0.04 -o"),
        output,
    )
    assert done.returncode == 0, done.stderr
    header, _, *rows = [line for line in done.stdout.splitlines() if line.startswith("|")]
    assert header.replace(" ", "").startswith("|name|iterations|ns/op|MiB/s|GFLOP/s|noise|")
    cases = cases_in(output)
    assert [row.split()[1] for row in rows] == list(cases)
    for case in cases.values():
        assert (case["status"], case["rounds_done"], case["checked"]) == ("ok", 2, True)
        assert (case["bytes"], case["flops"]) == (3 * 33**2 * 4, 2 * 33**3)
    for command in (["stats"], ["hist"], ["compare_to", output]):
        subprocess.run([sys.executable, "-m", "pyperf", *command, output], check=True)


def test_context_options_and_fresh_workers(plugin, output, tmp_path):
    path = plugin(f"""
        import os
        mine = tb.Backend("mine").axis("tile", [8, 16], default=8)

        @mine.implements("memcpy", threaded=True)
        def copy(problem, a, out):
            context = tb.context()
            with open({str(tmp_path / "pids")!r}, "a") as pids:
                print(os.getpid(), file=pids)
            seen = context.threads, context.axes["tile"], context.options["flavour"]
            context.note("seen", seen)
            context.note("env", os.environ["NUMBA_NUM_THREADS"] + os.environ["INHERITED"])
            context.note("spin", os.environ["OPENBLAS_THREAD_TIMEOUT"])
            right, wrong = lambda: np.copyto(out, a), lambda: out.fill(0)
            return min([wrong, right], key=context.trial)

        @tb.hookimpl
        def tensorbench_backends():
            return [mine]

        @tb.hookimpl
        def tensorbench_options():
            return [tb.Option("--flavour", "for the test", str)]
    """)
    threads = os.cpu_count() + 1
    done = tensorbench(
        "-p",
        path,
        *shlex.split("memcpy/10/.*mine -a tile=16 --flavour mint --threads"),
        threads,
        *shlex.split("--rounds 2 --max-time 0.02 -o"),
        output,
        env={**os.environ, "INHERITED": "!"},
    )
    assert done.returncode == 0, done.stdout
    case = cases_in(output)[f"memcpy/10/tile:16/mine/threads:{threads}"]
    assert case["notes"] == {"seen": f"({threads}, 16, 'mint')", "env": f"{threads}!", "spin": "25"}
    assert "oversubscribed" in done.stdout
    assert len(set((tmp_path / "pids").read_text().split())) == 2


def test_free_form_benchmark(plugin, output):
    path = plugin(
        """
        def sort(state, n, kind):
            data = np.random.default_rng(0).random(n)
            for _ in range(state.iterations):
                np.sort(data, kind=kind)
            state.set_bytes_processed(data.nbytes * state.iterations)

        tb.benchmark(sort).arg(4096).axis("kind", ["quicksort", "stable"], default="stable")
    """,
        name="random.py",
    )
    done = tensorbench("-p", path, "sort", *BRIEFLY, "-o", output)
    case = cases_in(output)["sort/4096"]
    assert (case["status"], case["bytes"], case["checked"]) == ("ok", 8 * 4096, False)
    assert "unchecked" in done.stdout


FAULTS = """
    import os, signal
    print("noise at import")
    mine = tb.Backend("mine")
    remembered = []

    @mine.implements("memcpy")
    def copy(problem, a, out):
        def remember():
            remembered.append(a.copy() if not remembered else None)
            np.copyto(out, remembered[0])

        def hang():
            os.symlink(str(os.getpid()), "hanging")
            signal.pause()

        def unsupported():
            raise tb.Unsupported("not today")

        return {
            1: lambda: 1 / 0,
            2: lambda: os.kill(os.getpid(), signal.SIGSEGV),
            3: hang,
            4: lambda: (os.write(1, b"chatter \\xff\\n" * 10000), np.copyto(out, a)),
            5: lambda: os._exit(3),
            6: lambda: np.copyto(out, a + 1),
            7: remember,
            8: unsupported,
            9: None,
            10: lambda: np.copyto(out, a),
            11: tb.Loop(lambda n: np.copyto(out, a if n == 1 else [a + 1 for _ in range(n)][0])),
            12: lambda: np.isnan(out).any() and np.copyto(out, a),
        }[len(a)]

    @tb.hookimpl
    def tensorbench_backends():
        return [mine]
"""


@pytest.mark.slow
def test_a_fault_costs_only_its_own_case(plugin, output, tmp_path, monkeypatch):
    def is_hanging():
        link = tmp_path / "hanging"
        return link.is_symlink() and psutil.pid_exists(int(link.readlink().name))

    # Time passes only while a kernel hangs, so that no load can make another seem to.
    clock = accumulate(float(is_hanging()) for _ in count())
    monkeypatch.setattr("tensorbench.workers.process.monotonic", partial(next, clock))
    done = in_process(
        "-p",
        plugin(FAULTS),
        *shlex.split("memcpy --backend mine -a N=[1:12]"),
        *BRIEFLY,
        *shlex.split("--kill-after 1 -o"),
        output,
        cwd=tmp_path,
    )
    expected = [
        ("failed", "ZeroDivisionError: division by zero (at mine.py:"),
        ("failed", "died of signal 11"),
        ("failed", "killed after 1 s without progress while being checked"),
        ("ok", ""),
        ("failed", "exited with status 3"),
        ("wrong", "off by 1 where 0 is allowed"),
        ("wrong", "after the inputs were refilled"),
        ("skipped", "not today"),
        ("failed", "must return a callable or a Loop, not NoneType"),
        ("ok", ""),
        ("wrong", "after the timed calls"),
        ("wrong", "after the inputs were refilled"),
    ]
    for case, (status, reason) in zip(cases_in(output).values(), expected, strict=True):
        assert case["status"] == status, case["reason"]
        assert reason in (case["reason"] or "")
        assert reason in done.stdout
        assert (case["ns_per_op"] is not None) == (status == "ok")
    assert done.returncode == 1
    assert "chatter" in done.stderr
    assert "chatter" not in done.stdout
    assert "noise at import" not in done.stdout
    assert len(json.loads(output.read_text())["benchmarks"]) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["("], "bad pattern"),
        (["--backend", "nope"], "unknown backend 'nope'"),
        (["-a", "N=0"], "at least 1"),
        (["-o", "/dev/null/r.json"], "cannot write /dev/null/r.json"),
        (["-p", "missing.py"], "cannot load the plugin 'missing.py'"),
        (["-o", "-"], "expected a file"),
        (["--resume"], "--resume needs the results file"),
        (["--shard", "0/2"], "K from 1 to N"),
        (["--shard", "3/2"], "K from 1 to N"),
        (["--slurm", "2"], "--slurm needs the results file"),
        (["--slurm", "2", "--shard", "1/2", "-o", "r.json"], "takes no --shard"),
        (["--slurm-option", "gpus=1"], "needs --slurm N"),
        (["--frobnicate"], "--frobnicate"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    done = in_process(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert cause in line


def test_a_size_that_cannot_fit_is_skipped_before_measuring():
    done = in_process("memcpy", "-a", "N=10000000")
    assert done.returncode == 0
    assert "memcpy/10000000 is skipped: it needs 727.6 TiB for its tensors" in done.stderr
    assert "round 1" not in done.stderr


def test_no_match_suggests_the_nearest():
    done = in_process("shufling")
    assert (done.returncode, done.stdout) == (1, "")
    assert "did you mean 'shuffling'?" in done.stderr
    assert "convolution_7x1" in done.stderr


@pytest.mark.parametrize("flag", ["--list", "--list-cases", "--help"])
def test_listing_loads_nothing_heavy(flag):
    done = tensorbench(flag, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "memcpy" in done.stdout
    assert "numpy" in imported
    assert not imported & {"numba", "cupy", "scipy", "rich", "pyperf"}
