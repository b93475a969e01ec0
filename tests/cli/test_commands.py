"""A command is declared in one place, from which the parser, the help and the messages learn it."""

import pytest

from support import in_process
from tensorbench.api import Option
from tensorbench.cli import main
from tensorbench.cli.command import Command


@pytest.fixture
def calls(monkeypatch):
    """Add the command `greet`, and give the list of what it is called with."""
    calls = []

    def options(catalog):
        return [Option("--timeout", "its own", str), catalog.options["help"]]

    def execute(call):
        calls.append((call.words, call.options["timeout"]))
        return call.words != ["nobody"]

    greet = Command("greet", execute, options, ["greet NAME"], "Greets.", [("greet me", "hello")])
    monkeypatch.setitem(main.COMMANDS, "greet", greet)
    return calls


def test_it_gets_its_words_and_options_and_gives_the_status(calls):
    assert in_process("greet", "you", "--timeout", "soon").returncode == 0
    assert in_process("greet", "nobody").returncode == 1
    assert calls == [(["you"], "soon"), (["nobody"], None)]


def test_it_is_in_the_help_and_has_its_own(calls):
    assert "| greet}" in in_process("-h").stdout
    assert "tensorbench greet me" in in_process("--help").stdout
    assert in_process("greet", "-h").stdout.startswith("usage: tensorbench greet NAME\nGreets.")


def test_slips_are_named(calls):
    assert "greet takes no --quick" in in_process("greet", "--quick").stderr
    assert "greet must be the first word" in in_process("--backend", "numpy", "greet").stderr
    assert calls == []
