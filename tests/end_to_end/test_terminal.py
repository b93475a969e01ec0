"""In a real pseudo-terminal no line wraps, and a pipe still gets Markdown."""

import lzma
import os
import re
from pathlib import Path

import pytest

from pseudo_terminal import HEIGHT, terminal
from support import in_process, installed

TESTS = Path(__file__).parents[1]
RELEASED = TESTS / "compatibility" / "released" / "c1fec52" / "results"
WRONG_KERNEL = TESTS.parent / "examples" / "wrong_kernel.py"

slow = pytest.mark.slow
both_widths = pytest.mark.parametrize("width", [80, pytest.param(120, marks=slow)])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for path in RELEASED.iterdir():
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        (folder / path.name.removesuffix(".xz")).write_bytes(content)
    return folder


def shown(width, *arguments, status=0, **keywords):
    """What the command printed, none of which is wider than the terminal."""
    with terminal(width, *arguments, **keywords) as window:
        assert window.finish() == status, window.visible()
    assert [line for line in window.lines() if len(line) > width] == []
    return "\n".join(window.lines())


@both_widths
@pytest.mark.parametrize(
    ("file", "row"),
    [
        ("outcomes.json", r"─ numpy ─.*─ moody ─"),
        ("two-machines.json", r"640 +5,280 \w +591,856 .* 5,144 \w +607,504"),
        ("gpu.json", r"\n  WINOGRAD_NONFUSED +16,728 .* 6,911 .* 7\.0 MiB"),
    ],
    ids=["CPU", "GPU", "cuDNN"],
)
def test_a_table_fits(stored, width, file, row):
    assert re.search(row, shown(width, "report", file, cwd=stored))


@slow
@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ("report gpu.json --units auto", "16.73 µs"),
        ("compare old.json new.json", "0.77x to 1.62x"),
        ("compare --baseline cupy gpu.json", "without a baseline"),
        ("--list", "1  typeCasting"),
        ("--list-cases contraction_shapes", "shape:512x80x13522"),
        ("--help", "--throttle-threshold"),
        ("--help-axes", "N[pow2]"),
    ],
)
def test_everything_else_fits(stored, arguments, text):
    assert text in shown(80, *arguments.split(), cwd=stored)


@slow
def test_a_failed_check_fits():
    arguments = ["check", "-p", WRONG_KERNEL, "coeffWiseOp/80/", "--backend", "half"]
    assert re.search(r"element +value +expected +allowed error", shown(80, *arguments, status=1))


@slow
def test_colors_can_be_refused(stored):
    for variables, colored in (({}, True), ({"NO_COLOR": "1"}, False)):
        with terminal(80, "report", "outcomes.json", cwd=stored, **variables) as window:
            window.finish()
        assert (b"\x1b[31mwrong" in window.received) == colored
        assert (b"\x1b" in window.received) == colored


GATED = """
import os, time
import tensorbench as tb

gated = tb.Backend("gated")

@gated.implements("memcpy")
def memcpy(problem, source, out):
    while len(source) > 10 and not os.path.exists("go"):
        time.sleep(0.05)
    return lambda: out.__setitem__(..., source)
"""
RUN = "-p gated.py memcpy -a N=10,20,30 --backend gated --rounds 2 --max-time 0.02"


@slow
@pytest.mark.parametrize("interrupted", [False, True])
def test_rows_come_while_it_runs_and_give_way_to_the_table(tmp_path, interrupted):
    (tmp_path / "gated.py").write_text(GATED)
    with terminal(80, *RUN.split(), cwd=tmp_path) as window:
        during = window.wait_for(r"left, round 1 of 2: memcpy/20/")
        if interrupted:
            os.write(window.window, b"\x03")
        else:
            (tmp_path / "go").touch()
        assert window.finish() == (130 if interrupted else 0)
    assert re.search(r"~ is not final yet .*\n  memcpy/10/gated/threads:1 +1/2 +~[\d,.]+ ", during)
    assert max(map(len, window.lines())) <= 80
    after = window.visible()
    assert not re.search("not final|left, round", after)
    assert re.findall(r"^  (\d0) +\d", after, re.M) == (
        ["10"] if interrupted else ["10", "20", "30"]
    )
    ending = (
        "2 cases did not run, and 1 had fewer rounds than planned."
        if interrupted
        else "3 cases: 3 ok."
    )
    assert after.endswith(ending)


def test_a_pipe_gets_markdown_whatever_the_environment_says(stored, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "60")
    assert "\n| name " in in_process("report", "gpu.json", cwd=stored).stdout


def help_text(monkeypatch, *arguments):
    monkeypatch.setenv("COLUMNS", "80")
    text = in_process(*arguments).stdout
    assert max(map(len, text.splitlines())) <= 80
    return text


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


def test_the_short_help_is_one_screen_of_real_flags(monkeypatch):
    text = help_text(monkeypatch, "-h")
    assert len(text.splitlines()) < HEIGHT
    assert "examples:" in text
    assert flags_in(text) <= {flag for o in installed().options.values() for flag in o.flags}


@pytest.mark.parametrize("flag", ["--help", "--helpfull"])
def test_the_full_help_has_every_flag(monkeypatch, flag):
    declared = {flag for option in installed().options.values() for flag in option.flags}
    assert declared <= flags_in(help_text(monkeypatch, flag))


def test_help_on_a_topic(monkeypatch):
    flags = flags_in(help_text(monkeypatch, "--help", "gpu"))
    assert "--no-flush" in flags
    assert "--csv" not in flags
