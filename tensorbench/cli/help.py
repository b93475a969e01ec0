"""What `-h` says on one screen, and what `--help` says of every option, by topic."""

import re
import shutil
import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tensorbench.api import ASKING, MEASURING, OUTPUT, SELECTING, SWEEPS, Option
from tensorbench.plan.request import Use
from tensorbench.report.text import printable, sections
from tensorbench.results.record import grouped

NARROWEST, WIDEST = 40, 100
OPTION_COLUMN, EXAMPLE_COLUMN = 26, 44
"""Where the words about each begin."""

_CRITERIA = "with --stopping-criterion"
_PLUGINS = ""
_ORDER = (SELECTING, OUTPUT, MEASURING, _CRITERIA, SWEEPS, _PLUGINS, ASKING)


class Page(NamedTuple):
    """What a command's help says besides its options."""

    usage: Sequence[str]
    description: str
    examples: Sequence[tuple[str, str]]


RUN = Page(
    [
        "tensorbench [run | check] [PATTERN...] [OPTION...] [-b NAME OPTION...]",
        "tensorbench {compare | report | merge} ..., each with its own -h",
    ],
    "Checks tensor kernels against a float64 reference, then times them.",
    [
        ("tensorbench shuffling --quick", "a first answer, in seconds"),
        ("tensorbench 'contraction.*' -o new.json", "every contraction, saved"),
        ("tensorbench -p mine.py softmax", "a kernel of your own"),
        ("tensorbench check --backend numba", "correctness only, at awkward sizes"),
        ("tensorbench compare old.json new.json", "did my change help?"),
        ("tensorbench report new.json -o new.html", "a page of plots"),
    ],
)

_COMMON_OPTIONS = (
    ("PATTERN", "run the cases whose name has this regular expression"),
    ("-l, --list", "show the devices, backends and benchmarks"),
    ("-a N=100,333", "choose sizes, or another axis such as dtype=float16"),
    ("--backend A,B", "choose backends; --threads 1,4 and -d 0 say where"),
    ("--quick", "one round, short budgets, the same checks"),
    ("--budget 60s", "end within that time; --dry-run only estimates it"),
    ("--units auto", "show µs, ms and GB/s in place of ns/op and MiB/s"),
    ("-o FILE", "write the results file; --csv FILE writes a table"),
)
_MORE_EXAMPLES = (
    ("tensorbench check memcpy/640/numba", "a case of a run again, on its data"),
    ("tensorbench memcpy -a 'N=[100,333]' --backend numba --threads 1,2", ""),
    ("tensorbench -b memcpy -a 'N[pow2]=[6:10:2]' -b shuffling --min-samples 20", ""),
)
_PATTERN = "run the cases in whose name this regular expression is found, in any letter case"
_SCOPES = (
    "An option marked * applies to all benchmarks before the first -b, and after a -b only to "
    "that one."
)
_GOOGLES = (
    "Google Benchmark's --benchmark_min_time, --benchmark_repetitions, --benchmark_list_tests "
    "and --benchmark_format work too."
)


class Screen(NamedTuple):
    """Wraps the help. It does without rich, whose import would slow `-h` down."""

    width: int

    def wrapped(self, text: str, hang: int = 0) -> list[str]:
        indent = " " * hang
        return textwrap.wrap(
            printable(text), self.width, subsequent_indent=indent, break_on_hyphens=False
        )


def of_run(declared: Collection[Option], uses: Sequence[Use], words: Sequence[str]) -> str:
    """`words` may name topics."""
    screen, topics = _screen(), _topics(declared)
    if all(use.flag == "-h" for use in uses if use.option.name == "help"):
        return sections(*_one_screen(screen))
    if wanted := [topic for topic in topics if any(w.lower() in topic.lower() for w in words)]:
        parts = [_options(screen, topic, topics[topic], RUN) for topic in wanted]
        marked = any(option.scoped for topic in wanted for option in topics[topic])
        return sections(*parts, screen.wrapped(_SCOPES) if marked else [])
    offered = [_example(option.example) for option in declared if option.example]
    page = RUN._replace(examples=[*RUN.examples, *_MORE_EXAMPLES, *offered])
    notes = [*screen.wrapped(_SCOPES), *screen.wrapped(_GOOGLES)]
    parts = [_options(screen, topic, own, RUN) for topic, own in topics.items()]
    return sections(*_opening(screen, page), notes, *parts)


def of_command(page: Page, declared: Collection[Option]) -> str:
    """These have few options, so `-h` is `--help`, and only a command's own topics are named."""
    screen, topics = _screen(), _topics(declared)
    shared = [option for topic in _ORDER for option in topics.pop(topic, ())]
    parts = [_options(screen, t, own, page) for t, own in {**topics, "options": shared}.items()]
    return sections(*_opening(screen, page), *parts)


def _screen() -> Screen:
    return Screen(max(min(shutil.get_terminal_size().columns, WIDEST), NARROWEST))


def _one_screen(screen: Screen) -> list[list[str]]:
    common = [line for pair in _COMMON_OPTIONS for line in _entry(screen, *pair, column=18)]
    more = "--help has every option, and --help TOPIC a few: try output, measuring or GPU."
    return [*_opening(screen, RUN), ["common options:", *common], screen.wrapped(more)]


def _opening(screen: Screen, page: Page) -> list[list[str]]:
    leads = ["usage: ", *[" " * len("usage: ")] * (len(page.usage) - 1)]
    usage = [
        line
        for lead, form in zip(leads, page.usage, strict=True)
        for line in screen.wrapped(lead + form, hang=len(lead))
    ]
    examples = [line for pair in page.examples for line in _entry(screen, *pair, EXAMPLE_COLUMN)]
    return [[*usage, *screen.wrapped(page.description)], ["examples:", *examples]]


def _example(line: str) -> tuple[str, str]:
    """Two blanks or more set a command off from the words about it."""
    command, *words = re.split(r" {2,}", line, maxsplit=1)
    return command, "".join(words)


def _topics(declared: Collection[Option]) -> dict[str, list[Option]]:
    def rank(option: Option) -> int:
        topic = _CRITERIA if option.group.startswith(_CRITERIA) else option.group
        return _ORDER.index(topic if topic in _ORDER else _PLUGINS)

    return grouped(sorted(declared, key=rank), lambda option: option.group)


def _options(screen: Screen, topic: str, options: Sequence[Option], page: Page) -> list[str]:
    entries = [("PATTERN", _PATTERN)] if page is RUN and topic == SELECTING else []
    entries += [(_spellings(option), _meaning(option)) for option in options]
    lines = [line for pair in entries for line in _entry(screen, *pair, OPTION_COLUMN)]
    return [*screen.wrapped(f"{topic}:"), *lines]


def _spellings(option: Option) -> str:
    flags = sorted(option.flags, key=lambda flag: flag.startswith("--"))
    value = f" {option.metavar or option.name.upper()}" if option.parse else ""
    return ", ".join(flags) + value


def _meaning(option: Option) -> str:
    default = "" if option.default is None else f" (default: {option.default})"
    return f"{'* ' if option.scoped else ''}{' '.join(option.help.split())}{default}"


def _entry(screen: Screen, term: str, meaning: str, column: int) -> Iterator[str]:
    """The meaning beside the term, or under one that is too long."""
    term, column = f"  {term}", min(column, screen.width * 3 // 5)
    if not meaning or len(term) + 2 > column:
        yield from screen.wrapped(term)
        term = ""
    if meaning:
        yield from screen.wrapped(term.ljust(column) + meaning, hang=column)
