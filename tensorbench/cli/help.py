"""What `-h` says on one screen, and what `--help` says of every option, by topic."""

import argparse
import re
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise

from tensorbench.api import ASKING, LONG_RUNS, MEASURING, OUTPUT, SELECTING, Option, UsageError
from tensorbench.cli.command import Command, Invocation
from tensorbench.registry.catalog import CRITERION_GROUP
from tensorbench.results.record import grouped

WIDEST = 100
"""Longer lines of prose are hard to read, however wide the terminal is."""

OPTION_COLUMN = 26
"""Where the text about an option starts. Most flags fit before it, with their values."""

EXAMPLE_COLUMN = 44
"""Where the words about an example start. The examples of `-h` just fit before it."""

BRIEF_EXAMPLES = 6
"""With more examples, `-h` and the next prompt would not fit a screen of 24 lines."""

_PLUGINS = ""
_ORDER = (SELECTING, OUTPUT, MEASURING, CRITERION_GROUP, LONG_RUNS, _PLUGINS, ASKING)
"""The order of the topics. Every heading that a plugin makes up counts as `_PLUGINS`."""

_COMMON_OPTIONS = (
    ("PATTERN", "run the cases whose name has this regular expression"),
    ("-l, --list", "show the devices, backends and benchmarks"),
    ("-a N=100,333", "choose sizes, or another axis such as dtype=float16"),
    ("--backend A,B", "choose backends; --threads 1,4 and -d 0 say where"),
    ("--quick", "run one short round, with the same checks"),
    ("--budget 60s", "end within that time; --dry-run only estimates it"),
    ("--units auto", "show µs, ms and GB/s in place of ns/op and MiB/s"),
    ("-o FILE", "write the results file; --csv FILE writes a table"),
)
_MORE_EXAMPLES = (
    ("check memcpy/640/numba", "check a case of a run again"),
    ("memcpy -a 'N=[100,333]' --backend numba --threads 1,2", ""),
    ("-b memcpy -a 'N[pow2]=[6:10:2]' -b shuffling --min-samples 20", ""),
)
_PATTERN = "run the cases in whose name this regular expression is found, in any letter case"
_MORE = "--help has every option, and --help TOPIC a few: try output, measuring or GPU."
_SCOPES = (
    "An option marked * applies to all benchmarks if it comes before the first -b. After a -b, it "
    "applies only to that benchmark."
)
_GOOGLE_FLAGS = (
    "Google Benchmark's --benchmark_min_time, --benchmark_repetitions, --benchmark_list_tests "
    "and --benchmark_format work too."
)


def of_run(run: Command, others: Sequence[Command], call: Invocation) -> str:
    """Return the help of the program as a whole. The words of the line may name topics."""
    usage = [*run.usage, f"{{{' | '.join(one.name for one in others)}}} ..., each with its own -h"]
    opening = _opening(usage, run.description)
    examples = _spelled_out([*run.examples, *(one.examples[0] for one in others)])
    topics = _topics(call.own)
    refuse_unknown_topic(call, topics)
    wanted = [topic for topic in topics if any(_names(word, topic) for word in call.words)]
    if not wanted and all(use.flag == "-h" for use in call.uses if use.option.name == "help"):
        common = _section("common options", _COMMON_OPTIONS, OPTION_COLUMN)
        return "\n".join([opening, _examples(examples[:BRIEF_EXAMPLES]), common, _paragraph(_MORE)])
    entries = {topic: list(map(_entry, options)) for topic, options in topics.items()}
    entries[SELECTING].insert(0, ("PATTERN", _PATTERN))
    sections = {topic: _section(topic, entries[topic], OPTION_COLUMN) for topic in topics}
    if wanted:
        marked = any(option.scoped for topic in wanted for option in topics[topic])
        return "\n".join([sections[t] for t in wanted] + ([_paragraph(_SCOPES)] if marked else []))
    examples += _spelled_out(_MORE_EXAMPLES)
    examples += [_split_example(option.example) for option in call.own if option.example]
    notes = _paragraph(_SCOPES) + _paragraph(_GOOGLE_FLAGS)
    return "\n".join([opening, _examples(examples), notes, *sections.values()])


def of_command(command: Command, own: Iterable[Option]) -> str:
    """Return the help of a command with few options, for which `-h` and `--help` are the same."""
    topics = _topics(own)
    topics["options"] = [option for topic in _ORDER for option in topics.pop(topic, ())]
    sections = [_section(t, map(_entry, options), OPTION_COLUMN) for t, options in topics.items()]
    opening = _opening(command.usage, command.description)
    return "\n".join([opening, _examples(_spelled_out(command.examples)), *sections])


def word_after_flag(call: Invocation) -> str | None:
    """Return what help is asked about. An earlier word is the rest of an unfinished line."""
    flags = {use.flag for use in call.uses if use.option.name == "help"}
    pairs = pairwise(call.arguments)
    return next((word for flag, word in pairs if flag in flags and word in call.words), None)


def refuse_unknown_topic(call: Invocation, topics: Iterable[str] = ()) -> None:
    """Raise UsageError if help is asked about something else than one of these topics."""
    if (word := word_after_flag(call)) and not any(_names(word, topic) for topic in topics):
        known = f"the topics are: {'; '.join(topics)}" if topics else "this command has none"
        raise UsageError(f"there is no help topic {word!r}; {known}")


def _names(word: str, topic: str) -> bool:
    return word.lower() in topic.lower()


def _opening(usage: Sequence[str], description: str) -> str:
    forms = "\n       ".join(f"tensorbench {form}" for form in usage)
    return f"usage: {forms}\n{_paragraph(description)}"


def _spelled_out(examples: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(f"tensorbench {line}", words) for line, words in examples]


def _split_example(line: str) -> tuple[str, str]:
    """Split an option's example where two blanks or more set off the words about it."""
    command, *words = re.split(r" {2,}", line, maxsplit=1)
    return command, "".join(words)


def _examples(examples: Iterable[tuple[str, str]]) -> str:
    return _section("examples", examples, EXAMPLE_COLUMN)


def _topics(declared: Iterable[Option]) -> dict[str, list[Option]]:
    def rank(option: Option) -> int:
        topic = CRITERION_GROUP if option.group.startswith(CRITERION_GROUP) else option.group
        return _ORDER.index(topic if topic in _ORDER else _PLUGINS)

    return grouped(sorted(declared, key=rank), lambda option: option.group)


def _entry(option: Option) -> tuple[str, str]:
    """Return an option's spellings, and what it does."""
    flags = sorted(option.flags, key=lambda flag: flag.startswith("--"))
    value = f" {option.metavar or option.keyword.upper()}" if option.parse else ""
    default = "" if option.default is None else f" (default: {option.default})"
    return ", ".join(flags) + value, f"{'* ' if option.scoped else ''}{option.help}{default}"


def _section(title: str, entries: Iterable[tuple[str, str]], column: int) -> str:
    """Let argparse lay out a heading, and under it each term with its meaning."""
    formatter = partial(argparse.HelpFormatter, max_help_position=column, width=_width())
    parser = argparse.ArgumentParser(
        usage=argparse.SUPPRESS, add_help=False, formatter_class=formatter
    )
    group = parser.add_argument_group(title)
    for term, meaning in entries:
        group.add_argument("entry", metavar=term, help=meaning.replace("%", "%%"))
    return parser.format_help()


def _paragraph(text: str) -> str:
    return textwrap.fill(text, _width(), break_on_hyphens=False) + "\n"


def _width() -> int:
    return min(shutil.get_terminal_size().columns, WIDEST)
