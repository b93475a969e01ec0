"""Helpers that use only the public surface, so that no reorganisation of the code touches them."""

import json
import lzma
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from importlib.metadata import entry_points
from io import StringIO
from pathlib import Path
from unittest import mock

import pytest

FIRST = Path(__file__).with_name("released") / "c1fec52"
SECOND = FIRST.with_name("fbb5da1")
PLUGINS = FIRST / "plugins"
BRIEFLY = ["--threads", "1", "--quick", "--max-time", "0.01"]


def tensorbench(*arguments, cwd=None):
    """Run the command in a process of its own."""
    command = [sys.executable, "-m", "tensorbench", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, cwd=cwd)


def in_process(command, *arguments):
    """Run `report`, `compare` or `merge` as the console script does, without its start-up time."""
    (script,) = entry_points(group="console_scripts", name="tensorbench")
    argv = ["tensorbench", command, *map(str, arguments)]
    with (
        mock.patch.multiple(sys, argv=argv, path=sys.path.copy()),
        redirect_stdout(StringIO()) as stdout,
        redirect_stderr(StringIO()) as stderr,
    ):
        try:
            status = script.load()()
        except SystemExit as stop:
            status = stop.code
    return subprocess.CompletedProcess(argv, status or 0, stdout.getvalue(), stderr.getvalue())


def output_of(done, status=0):
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def content_of(path):
    content = path.read_bytes()
    return lzma.decompress(content) if path.suffix == ".xz" else content


def load(path):
    return json.loads(content_of(path))


def unescaped(markdown):
    return re.sub(r"\\([^\w\s])", r"\1", markdown)


def rows_of_cases(text):
    """Parse the Markdown tables that have a `name` column into a dict of cells for each row."""
    rows = []
    for table in re.findall(r"(?:^\|.*\n?)+", text, re.MULTILINE):
        lines = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table.splitlines())
        headings, _, *body = ([unescaped(cell.strip()) for cell in line] for line in lines)
        if "name" in headings:
            rows += [dict(zip(headings, cells, strict=True)) for cells in body]
    return rows


def cases_in(path):
    return {case["name"]: case for case in load(path)["tensorbench"]["cases"]}


def losses(released, current, path=""):
    """How `current` differs from `released`, but for new keys. Empty if all is kept."""
    if isinstance(released, dict) and isinstance(current, dict):
        gone = [f"{path}/{key} is gone" for key in released if key not in current]
        pairs = [(key, value, current[key]) for key, value in released.items() if key in current]
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        gone, pairs = [], zip(range(len(released)), released, current, strict=True)
    else:
        return [] if _same(released, current) else [f"{path} was {released!r}, is {current!r}"]
    return gone + [loss for key, old, new in pairs for loss in losses(old, new, f"{path}/{key}")]


def _same(released, current):
    if released == current:
        return isinstance(released, bool) == isinstance(current, bool)
    # The last digit of a sum of floats depends on Python's version. Exports hold floats as text.
    if isinstance(released, float | str) and type(released) is type(current):
        with suppress(ValueError):
            return float(current) == pytest.approx(float(released), rel=1e-12, abs=0)
    return False
