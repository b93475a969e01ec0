"""The released flags are still taken, and select the same cases under the same names."""

import re
import shlex

import pytest

from compatibility.compatible import (
    BRIEFLY,
    FIRST,
    PLUGINS,
    in_process,
    load,
    output_of,
    tensorbench,
)

FLAGS = load(FIRST / "flags.json")
"""For each command: an option's spellings, and a value that it took, or None for a switch."""

SELECTIONS = load(FIRST / "selections.json")
ON_RESULTS = ["compare", "report", "merge"]
NEVER_A_PLUGINS = {"--fp16-conv-use-fp32-compute"}


def uses(options):
    for spellings, value in options.items():
        for flag in spellings.split():
            yield from [flag] if value is None else [flag, value]


@pytest.mark.parametrize("command", ["run", *ON_RESULTS])
def test_help_lists_every_flag(command):
    done = tensorbench("--help") if command == "run" else in_process(command, "--help")
    listed = re.findall(r"(?<![\w-])--?\w[\w-]*", output_of(done))
    groups = [options for name, options in FLAGS.items() if name.split(":")[0] == command]
    released = [flag for options in groups for spellings in options for flag in spellings.split()]
    assert [flag for flag in released if flag not in listed] == []


@pytest.mark.parametrize("command", ON_RESULTS)
def test_commands_on_results_take_every_flag(command):
    assert output_of(in_process(command, *uses(FLAGS[command]))).startswith("usage:")


def test_a_run_takes_every_flag(tmp_path):
    """But for those that change a GPU, which no test may hand to a process."""
    groups = ["run", "run: stdrel", "run: entropy", "run: sample-count"]
    arguments = [word for group in groups for word in uses(FLAGS[group])]
    names = output_of(tensorbench("run", *arguments, "--list-cases", cwd=tmp_path)).split()
    assert "memcpy/12/numpy/threads:1" in names


def test_check_takes_its_flags(tmp_path):
    arguments = ["--backend", "numpy", "--threads", "1", *uses(FLAGS["run: check"])]
    names = output_of(tensorbench("check", *arguments, "--list-cases", cwd=tmp_path)).split()
    assert {name.split("_")[0] for name in names} == {"memcpy"}


def test_flags_that_only_ask_are_taken():
    groups = ["run: asking", "run: sources", "run: slurm"]
    arguments = [word for group in groups for word in uses(FLAGS[group])]
    assert output_of(tensorbench(*arguments)).startswith("usage:")


def test_default_cases_keep_their_names_and_order():
    released = (FIRST / "default-cases.txt").read_text().split()
    arguments = ["--backend", "numba,numpy", "--threads", "1,2", "--list-cases"]
    names = output_of(tensorbench(*arguments)).split()
    assert [name for name in names if name in released] == released


@pytest.mark.parametrize(("line", "released"), SELECTIONS.items(), ids=range(len(SELECTIONS)))
def test_selections_keep_their_cases(line, released):
    done = tensorbench(*shlex.split(line), "--threads", "1", "--list-cases", cwd=PLUGINS)
    assert output_of(done).split() == released


@pytest.mark.parametrize(("arguments", "status"), [(["no-such-case"], 1), (["--rounds", "0"], 2)])
def test_exit_statuses(arguments, status):
    assert tensorbench(*arguments, "--backend", "numpy").returncode == status


def test_a_plugin_may_have_a_flag_that_we_added_since(plugin, tmp_path):
    released = {flag for group in FLAGS.values() for flags in group for flag in flags.split()}
    listed = set(re.findall(r"(?<![\w-])--\w[\w-]*\w", output_of(tensorbench("--helpfull"))))
    newer = sorted(flag for flag in listed - released - NEVER_A_PLUGINS if "_" not in flag)
    assert "--rtol" in newer
    theirs = plugin(f"""
        backend = tb.Backend("theirs")

        @backend.implements("memcpy")
        def copy(problem, a, out):
            seen = [tb.context().options[flag[2:].replace("-", "_")] for flag in {newer}]
            assert set(seen) == {{"theirs"}}
            return lambda: np.copyto(out, a)

        @tb.hookimpl
        def tensorbench_backends():
            return [backend]

        @tb.hookimpl
        def tensorbench_options():
            return [tb.Option(flag, "theirs", str) for flag in {newer}]
    """)
    flags = [f"{flag}=theirs" for flag in newer]
    done = tensorbench("-p", theirs, "^memcpy/10/theirs", *BRIEFLY, *flags, cwd=tmp_path)
    assert "1 case: 1 ok" in output_of(done)
    assert "held to" not in done.stdout
