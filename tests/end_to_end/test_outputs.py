"""No output takes the place of an input, of another kind of file, or of another run's output."""

import os
import stat
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tensorbench as tb
from records import record, results
from support import BRIEFLY, cases_in, in_process
from tensorbench.results import file

ONE_CASE = ["memcpy/10/", "--backend", "numpy", "--threads", "1", *BRIEFLY]
BENCHMARKS = Path(__file__).parents[2] / "benches" / "cudnn_benchmarks.textproto"
DECLARES_FILES = """
    @tb.hookimpl
    def tensorbench_options():
        return [
            tb.Option("--weights", "", str, reads=True),
            tb.Option("--log", "", str, writes=True),
        ]
"""


@pytest.fixture
def folder(tmp_path, plugin, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plugin(DECLARES_FILES)
    stored = file.dumps(results(record("memcpy/10", "numpy", [100])))
    texts = {
        "a.json": stored,
        "b.json": stored,
        "kernels.py": "# imported late",
        "w.bin": "1",
        "s.csv": "m,n,k\n4,4,4\n",
        "p.textproto": BENCHMARKS.read_text(),
        "d.txt": "# none",
        "d.txt.classic": "# none",
        "x.txt": "# none",
        "notes.md": "- Ask for 16 cores, 2 GPUs\n",
        "index.html": "<!DOCTYPE html>\n<title>Home</title>",
        "nvbench.csv": "Benchmark,Device,Device Name,Skipped,Samples\n",
        "nvbench.json": '{"meta": {"argv": ["./bench"]}}',
        "google.json": '{"context": {"executable": "./bench"}}',
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    np.savez("weights.npz", w=np.ones(2))
    Path("soft").symlink_to("s.csv")
    Path("hard").hardlink_to("s.csv")
    Path("here").symlink_to(".")
    Path("loop").symlink_to("loop")
    Path("page.html").symlink_to("b.json")
    Path("old.json").symlink_to("mine.py")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--shapes s.csv --csv s.csv", "--csv would replace s.csv, which is an input"),
        ("--shapes s.csv --csv soft", "would replace s.csv"),
        ("--shapes soft -o s.csv", "--output would replace soft"),
        ("--shapes s.csv --json hard", "would replace s.csv"),
        ("--shapes s.csv --md here/new/../s.csv", "would replace s.csv"),
        ("--proto_path p.textproto -o p.textproto", "p.textproto, which is an input"),
        ("memcpy --denylist d.txt --csv d.txt", "d.txt, which is an input"),
        ("memcpy --denylist d.txt --csv d.txt.classic", "d.txt.classic, which is an input"),
        ("memcpy --csv x.txt", "x.txt, which is an input"),
        ("memcpy -p mine.py -o mine.py", ".py, which is an input"),
        ("memcpy -p mine.py --csv kernels.py", "kernels.py, which is an input"),
        ("memcpy -p mine.py --weights w.bin -o w.bin", "w.bin, which is an input"),
        ("memcpy -p mine.py --log a.json", "--log would replace a.json, which is a results"),
        ("check memcpy -p mine.py --weights w.bin --log w.bin", "w.bin, which is an input"),
        ("memcpy --csv a.json", "a.json, which is a results file"),
        ("memcpy --csv s.csv", "--csv would replace s.csv, which it did not write"),
        ("--csv kernels.py memcpy", "kernels.py, which it did not write"),
        ("memcpy --csv nvbench.csv", "which it did not write"),
        ("memcpy --json nvbench.json", "which it did not write"),
        ("memcpy --benchmark_out google.json", "which it did not write"),
        ("memcpy --md notes.md", "which it did not write"),
        ("check memcpy --dump weights.npz", "which it did not write"),
        ("report a.json -o index.html", "which it did not write"),
        ("report a.json --md soft", "which it did not write"),
        ("memcpy -o s.csv --csv hard", "two outputs would go to 'hard'"),
        ("memcpy -o loop", "cannot write loop: Too many levels of symbolic links"),
        ("memcpy --csv loop/r.csv", "Too many levels of symbolic links"),
        ("memcpy -o /dev/null", "expected a file, and not a stream"),
        ("report a.json --csv here/a.json", "a.json, which is an input"),
        ("report a.json --csv b.json", "b.json, which is a results file"),
        ("report a.json -o page.html", "page.html, which is a results file"),
        ("merge a.json -p mine.py -o mine.py", ".py, which is an input"),
        (f"compare --run {sys.executable} {sys.executable} -p mine.py --keep .", "is an input"),
    ],
    ids=lambda text: text.replace(sys.executable, "python"),
)
def test_an_output_that_would_lose_something_is_refused(folder, monkeypatch, line, cause):
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_algorithm_denylist_path=x.txt")
    before, words = contents(folder), line.split()
    selection = [] if words[0] in ("report", "merge") else ["--backend", "numpy"]
    done = in_process(*words, *selection)
    assert (done.returncode, done.stdout, contents(folder)) == (2, "", before)
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 1


@pytest.mark.parametrize("flag", ["--csv", "--json", "--benchmark_out", "--md", "-o"])
def test_a_blank_file_and_an_earlier_export_are_replaced(folder, flag):
    one = tb.load("a.json")
    other = replace(one.cases[0], machine=1)
    machines = [*one.machines, {**one.machines[0], "hostname": "another"}]
    replace(one, machines=machines, cases=[*one.cases, other]).save("b.json")
    seen = [b"\n"]
    Path("out.html").write_bytes(seen[0])
    for source in ("a.json", "b.json", "a.json"):
        assert in_process("report", source, flag, "out.html").returncode == 0
        seen.append(Path("out.html").read_bytes())
        assert seen[-1] != seen[-2]


def test_a_merge_may_add_to_its_input(folder):
    Path("b.json").write_text(file.dumps(results(record("memcpy/80", "numpy", [100]))))
    assert in_process("merge", "a.json", "b.json", "-o", "a.json").returncode == 0
    assert len(cases_in("a.json")) == 2


def test_a_run_that_times_nothing_keeps_the_earlier_times_once(folder):
    before = Path("a.json").read_bytes()
    first, second = (in_process(*ONE_CASE, "--profile", "-o", "a.json") for _ in range(2))
    assert "are kept in a.before-run.json" in first.stderr
    assert "are kept in" not in second.stderr
    assert [path.read_bytes() for path in folder.glob("a.before-run*")] == [before]
    assert [case.status for case in tb.load("a.json")] == ["skipped"]


def test_saving_results_without_times_keeps_the_earlier_ones(folder):
    timed = tb.load("b.json")
    timed.save("a.json")
    assert not list(folder.glob("a.before-run*"))
    replace(timed, cases=[record("memcpy/10")]).save("a.json")
    assert tb.load("a.before-run.json").cases[0].ns_per_op == pytest.approx(100)


def test_an_export_goes_down_a_pipe_or_to_a_device(folder):
    reading, writing = os.pipe()
    with open(reading) as pipe:
        nowhere = ["--json", os.devnull, "--md", os.devnull]
        done = in_process("report", "a.json", "--csv", f"/dev/fd/{writing}", *nowhere)
        os.close(writing)
        assert (done.returncode, len(pipe.readlines())) == (0, 2)


@pytest.mark.parametrize("more", [[], ["--resume"]])
def test_a_file_that_another_run_is_writing_is_refused(folder, more):
    before = contents(folder)
    with file.reserved("here/a.json"):
        done = in_process(*ONE_CASE, "-o", "a.json", *more)
        with pytest.raises(ValueError, match="another run is writing it"):
            tb.run("memcpy/10/", backend="numpy", output="a.json")
    assert done.stderr == "tensorbench: cannot write a.json: another run is writing it\n"
    assert (done.returncode, contents(folder)) == (2, before)


def test_a_run_that_is_refused_frees_its_file(folder):
    assert "cannot resume" in in_process(*ONE_CASE, "-o", "a.json", "--resume").stderr
    assert in_process("merge", "b.json", "-o", "a.json").returncode == 0


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_rewritten_file_keeps_its_mode(folder, mode):
    Path("a.json").chmod(mode)
    tb.load("b.json").save("a.json")
    assert stat.S_IMODE(Path("a.json").stat().st_mode) == mode


def test_a_new_file_has_the_usual_mode(folder):
    tb.load("b.json").save("new.json")
    assert Path("new.json").stat().st_mode == Path("b.json").stat().st_mode


def test_writers_with_one_process_id_do_not_share_a_draft(tmp_path, monkeypatch):
    def replace_after_another_node(draft, target):
        monkeypatch.undo()
        file.write_atomically(tmp_path / "theirs", "theirs")
        draft.replace(target)

    monkeypatch.setattr(Path, "replace", replace_after_another_node)
    file.write_atomically(tmp_path / "ours", "ours")
    assert contents(tmp_path) == {"ours": b"ours", "theirs": b"theirs"}


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["-o", "r.json", "--slurm-option", "comment=a\necho b"], "expected one line"),
        (["-o", "r.json", "--slurm-option", "a\necho b=c"], "expected one line"),
        (["-o", "%j/r.json"], "Slurm would misread the '%'"),
        (["-o", "r\necho b.json"], "Slurm would misread the '\\n'"),
    ],
)
def test_text_that_slurm_would_act_on_is_refused(tmp_path, more, cause):
    done = in_process(*ONE_CASE, "--slurm", "2", *more, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in line
