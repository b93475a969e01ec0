"""The manual's code blocks run as they are pasted, and those that cannot run are still parsed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise, takewhile
from pathlib import Path

import pytest

import doc_blocks
from doc_blocks import DIRECTIVES, OTHER_LANGUAGES, PAGES, PYTHON, ROOT, SHELL, blocks_of
from nvml_guard import CHANGES_A_GPU
from support import in_process
from tensorbench.cli import syntax

INSTALLS = re.compile(r"(?m)^(\$ )?(\S*pip install|apt|sudo|make|git clone)\b")


def name_of(page):
    return str(page.relative_to(ROOT))


def run_page(page, folder, *flags):
    """Run a page in a folder that has what a reader would use of a clone."""
    for block in blocks_of(page):
        # The fake NVML is the second line of defence, and a block could set its own PYTHONPATH.
        runs_or_is_saved = block.is_run or "file" in block.directives
        assert not (runs_or_is_saved and CHANGES_A_GPU.search(block.text)), block.place
        assert not (block.is_run and INSTALLS.search(block.text)), block.place
    for part in ("benches", "docs/methods", "examples"):
        shutil.copytree(ROOT / part, folder / part)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, doc_blocks.__file__, page, *flags],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def pages_to_run():
    for page in PAGES:
        needs_gpu = {"gpu" in block.needs for block in blocks_of(page) if block.is_run}
        if False in needs_gpu:
            yield pytest.param(page, [], id=name_of(page), marks=pytest.mark.slow)
        if True in needs_gpu:
            yield pytest.param(page, ["gpu"], id=f"{name_of(page)}-gpu", marks=pytest.mark.gpu)


@pytest.mark.parametrize(("page", "flags"), list(pages_to_run()))
def test_a_page_runs_as_it_is_pasted(page, flags, tmp_path):
    done = run_page(page, tmp_path, *flags)
    print(done.stdout)
    assert done.returncode == 0
    wanted = [block for block in blocks_of(page) if flags or "gpu" not in block.needs]
    if missing := {module for block in wanted for module in block.missing_modules()}:
        pytest.skip(f"the other blocks ran, but some need {', '.join(sorted(missing))}")


class Parsed(BaseException):
    """The command line has been read, and nothing is to be done with it."""


def tensorbench_arguments(block):
    """Yield the arguments of each `tensorbench` command in a shell block."""
    for line in block.shell_lines():
        if found := re.search(r"(?:^|\s|bin/)tensorbench (.*)", line.partition("# ")[0]):
            words = shlex.shlex(found[1], posix=True, punctuation_chars=True)
            words.whitespace_split = True
            yield list(takewhile(lambda word: word[0] not in "|&;<>", words))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_that_may_not_run_are_parsed(page, monkeypatch):
    read = syntax.read

    def read_and_stop(*arguments):
        read(*arguments)
        raise Parsed

    def outcome_of(arguments):
        try:
            # With --help nothing would run, even if the parser were reached another way.
            return in_process(*without_own_plugins(arguments), "--help", cwd=ROOT).stderr
        except Parsed:
            return "parsed"

    monkeypatch.setattr(syntax, "read", read_and_stop)
    for block in blocks_of(page):
        if block.language in SHELL and (block.needs or not block.is_run):
            for arguments in tensorbench_arguments(block):
                assert outcome_of(arguments) == "parsed", block.place


def without_own_plugins(arguments):
    """Leave out each `-p FILE` that names a reader's own file."""
    own = [
        index
        for index, (flag, value) in enumerate(pairwise(arguments))
        if flag == "-p" and not (ROOT / value).exists()
    ]
    return [word for index, word in enumerate(arguments) if not {index, index - 1} & set(own)]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_blocks_say_what_they_are(page):
    for block in blocks_of(page):
        assert block.language in PYTHON + SHELL + OTHER_LANGUAGES, block.place
        assert block.directives.keys() <= set(DIRECTIVES), block.place
        assert all(block.directives.values()), block.place
        if block.language in PYTHON:
            assert block.compiled(), block.place
        elif block.language in SHELL:
            assert block.shell_lines(), block.place


@pytest.mark.parametrize(
    ("text", "passes"),
    [
        ("```python\nx = 1\n```\n```pycon\n>>> 1 / x\nnot compared\n```", True),
        ("```python\nx = 0\n```\n```pycon\n>>> 1 / x\n```", False),
        ("<!-- file: a.txt -->\n```text\nhi\n```\n```console\n$ grep hi \\\n a.txt\nhi\n```", True),
        ("```sh\nfalse | cat\ntrue\n```", False),
        ("<!-- exit status: 1 -->\n```sh\ntrue\nfalse\n```", True),
        ("<!-- exit status: 1 -->\n```sh\nfalse\nfalse\n```", False),
        ("<!-- exit status: 1 -->\n```sh\ntrue\n```", False),
        ("<!-- not run: a reason -->\n```sh\nfalse\n```", True),
        ("<!-- needs: gpu -->\n```sh\nfalse\n```", True),
        ("<!-- needs: json -->\n```sh\nfalse\n```", False),
    ],
)
@pytest.mark.slow
def test_a_broken_block_fails_its_page(text, passes, tmp_path):
    (page := tmp_path / "page.md").write_text(text)
    assert (run_page(page, tmp_path).returncode == 0) == passes


@pytest.mark.parametrize("line", ["echo --lock-gpu-clocks", "make --version"])
def test_a_block_that_could_change_the_machine_is_never_started(line, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```sh\n{line} >started\n```")
    with pytest.raises(AssertionError, match=r"page\.md:1"):
        run_page(page, tmp_path)
    assert not (tmp_path / "started").exists()
