"""Names, errors, notes and printed output stay text, wherever they are shown."""

import csv
import re
from dataclasses import replace

import pytest

from records import MACHINE, record, results
from support import BRIEFLY, in_process, tensorbench
from tensorbench.api import Metric
from tensorbench.report.text import printable, printable_lines
from tensorbench.results import file
from tensorbench.results.outcomes import Unmeasured

HOSTILE = "\x1b]0;t\x07\x1b[2J\x9b\r\x08\x00\u202e\udc9b"
SHOWN = r"\x1b]0;t\x07\x1b[2J\x9b\r\x08\x00\u202e\udc9b"
CONTROL = re.compile(r"[^\n -~]")


def test_controls_are_spelled_out_and_colors_dropped():
    assert printable(f"é\x1b[1;31m{HOSTILE}\n") == rf"é{SHOWN}\n"
    assert printable_lines("a\tb\r\nc\x07") == "a       b\nc\\x07"


def save(path, text, ns=100):
    """Results with this text in every place that a plugin or a machine fills."""
    timed = [
        record(f"p{text}", backend, *[[ns]] * 3, notes={text: text, "n": backend}, warnings=[text])
        for backend in (f"a{text}", "b")
    ]
    failed = record(f"q{text}", "b").after(Unmeasured("failed", text))
    cases = [replace(one, family=text, axes={text: text}) for one in (*timed, failed)]
    machine = {**MACHINE, "hostname": f"{text}{ns}", "cpu": text, "warnings": [text]}
    made = replace(results(*cases), machines=[machine], metrics=[Metric("n", text)])
    path.write_text(file.dumps(made))


@pytest.mark.parametrize(
    "line",
    [
        "report old new --by-family b",
        "report old new --markdown stdout",
        "report old new --csv stdout",
        "compare old new",
        "compare old new -q",
        "compare --baseline b old",
        "compare --baseline absent old",
        "merge old new -o all",
    ],
)
def test_no_control_character_of_a_results_file_is_shown(tmp_path, line):
    save(tmp_path / "old", HOSTILE)
    save(tmp_path / "new", HOSTILE, ns=900)
    done = in_process(*line.split(), cwd=tmp_path)
    shown = (done.stdout + done.stderr).replace("\r\n", "\n")
    assert "x1b" in shown
    assert CONTROL.findall(shown) == []


def test_a_csv_cell_is_one_line_and_no_formula(tmp_path):
    save(tmp_path / "r", "\x1b[0m=1\n2")
    lines = in_process("report", tmp_path / "r", "--csv", "stdout").stdout.splitlines()
    assert [row["Device Name"] for row in csv.DictReader(lines)] == [r"'=1\n2"] * 3
    assert r",'=1\n2 (axis)," in lines[0]


@pytest.mark.parametrize(
    "line",
    [
        "compare old new",
        "compare old new -q",
        "compare --baseline a<b>[x](y)*|` old",
        "report old new --by-family b",
    ],
)
def test_piped_markdown_is_escaped(tmp_path, line):
    save(tmp_path / "old", "<b>[x](y)*|`")
    save(tmp_path / "new", "<b>[x](y)*|`", ns=900)
    shown = in_process(*line.split(), cwd=tmp_path).stdout
    assert r"p\<b>[x\](y)\*" in shown or r"q\<b>[x\](y)\*" in shown
    assert re.findall(r"(?<!\\)(?:[<*`]|\]\()", shown) == []


@pytest.mark.parametrize(
    "command",
    [["run", *BRIEFLY], pytest.param(["check"], marks=pytest.mark.slow), ["-l"], ["--list-cases"]],
)
def test_no_control_character_of_a_plugin_is_shown(plugin, command):
    path = plugin(rf"""
        backend = tb.Backend("mine").axis("kind", ["\x1b[2J"])
        tb.op_benchmark("memcpy\x1b[2J", tb.ops.Memcpy).arg(4)

        @backend.implements("memcpy")
        def set_up(problem, x, out):
            print({HOSTILE[:-1]!a})
            tb.context().note("note", {HOSTILE!a})
            raise RuntimeError({HOSTILE!a})

        @tb.hookimpl
        def tensorbench_backends():
            return [backend]
    """)
    wanted = "^memcpy_1_float32" if command == ["check"] else "^memcpy\x1b"
    done = in_process(*command, "-p", path, "--backend", "mine", wanted)
    assert r"\x1b[2J" in done.stdout
    assert ("printed:" in done.stderr) == (command[0] in ("run", "check"))
    assert CONTROL.findall(done.stdout + done.stderr) == []


def test_a_label_that_standard_output_cannot_encode(tmp_path, monkeypatch):
    save(tmp_path / "r", "größe")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = tensorbench("report", tmp_path / "r")
    assert (done.returncode, done.stderr) == (0, "")
    assert r"| pgr\xf6\xdfe/b/threads:1" in done.stdout
