"""What the user asked for, and which option applies to what."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from typing import Any, NamedTuple, Self

from tensorbench.api import Criterion, Option, Options, UsageError, parsers
from tensorbench.api.options import PLUGIN_PREFIX
from tensorbench.plan.axis_spec import AxisSpec
from tensorbench.registry.catalog import CRITERION_GROUP, Catalog
from tensorbench.results.record import grouped

LONGEST_VALUE = 100
"""How many characters of a bad value a message repeats, which is about one line."""

log = logging.getLogger(__name__)


class Use(NamedTuple):
    """One appearance of an option, as a flag or as a keyword."""

    option: Option
    value: Any
    flag: str
    text: str | None = None
    """The text that it was parsed from, unless it is a switch."""

    @classmethod
    def parse(cls, option: Option, flag: str, text: str | None = None) -> Self:
        """Parse an option's text, or raise UsageError that quotes it."""
        try:
            return cls(option, option.parse(text or "") if option.parse else True, flag, text)
        except UsageError:
            raise
        except ValueError as error:
            shown = f"{text[:LONGEST_VALUE]}..." if text and text[LONGEST_VALUE:] else text
            raise UsageError(f"{flag}: bad value {shown!r}: {error}") from None

    @property
    def typed(self) -> str:
        """The flag and the text, as a message quotes them."""
        return self.flag if self.text is None else f"{self.flag} {self.text!r}"


def spell(patterns: Sequence[str], uses: Iterable[Use], command: str = "run") -> list[str]:
    """Return the command line of a run with these patterns and options."""
    flags = [use.option.flag + ("" if use.text is None else f"={use.text}") for use in uses]
    # This keeps the dash of a pattern, or of a file to judge, from starting a flag.
    escape = "./" if command == "judge" else "\\"
    return [command, *(escape + p if p.startswith("-") else p for p in patterns), *flags]


@dataclass(frozen=True)
class Scope:
    """One `-b`, and what follows it."""

    benchmark: str
    """The benchmark's name or index, as it was typed."""

    axes: tuple[AxisSpec, ...]
    options: Options
    """All the options that are in force for it, including the request's."""


@dataclass(frozen=True)
class Change:
    """One use of a device's setting, such as `--lock-gpu-clocks base`."""

    kind: str
    devices: tuple[int, ...] | None
    """The devices of the latest `-d`, or None for all."""

    setting: str
    value: Any


@dataclass(frozen=True)
class Request:
    """A parsed command that selects cases."""

    command: str
    arguments: Sequence[str]
    """The command line that asks for it."""

    patterns: Sequence[str]
    uses: Sequence[Use]
    axes: tuple[AxisSpec, ...]
    options: Options
    scopes: Sequence[Scope]
    changes: tuple[Change, ...]

    @property
    def selects(self) -> bool:
        """Whether it names what it wants, and so may get benchmarks that are not default."""
        return bool(self.patterns or self.scopes) or "benchmark_filter" in self.options.given

    @property
    def axes_as_typed(self) -> str:
        """Its `-a` arguments, for a message that blames them for a plan's size."""
        specs = [*self.axes, *(spec for scope in self.scopes for spec in scope.axes)]
        return " with ".join(repr(spec.text) for spec in specs) or "the selection"

    def settings(self) -> dict[str, Any]:
        """Return what a results file records of it."""
        return {
            **self.options,
            "arguments": list(self.arguments),
            "patterns": self.patterns,
            "axes": [spec.text for spec in self.axes],
            "given": sorted(self.options.given),
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
        }


_STRUCTURE = ("benchmark", "axis")
"""The options that become parts of the request instead of values."""

_LISTS = (parsers.words, parsers.thread_counts, parsers.indices)
"""The parsers of comma-separated lists."""


def make_request(
    command: str, arguments: list[str], patterns: Sequence[str], uses: list[Use], catalog: Catalog
) -> Request:
    """Sort the uses of options into scopes, and refuse those that do not go together."""
    common, sections = _split_at_benchmarks(uses)
    for own in (common, *sections):
        _warn_of_replaced_axes(own)
    common = _with_lists_joined(common)
    options = _options(common, catalog)
    if options["retry_failed"]:
        options = options.replacing(resume=True)
    if options["by_family"] not in (None, *catalog.backends):
        raise UsageError(f"--by-family: unknown backend {options['by_family']!r}")
    if options["gtest_filter"] is not None and command != "check":
        raise UsageError("--gtest_filter is an option of: tensorbench check")
    if options["budget"] and command == "check":
        raise UsageError("check takes no --budget, since no check is ever given up")
    scopes = []
    for heading, *own in sections:
        in_force = _options([*common, *_with_lists_joined(own)], catalog)
        _refuse_foreign_parameters(own, [in_force], catalog)
        scopes.append(Scope(heading.value, _axes(own), in_force))
    _refuse_foreign_parameters(common, [options, *(scope.options for scope in scopes)], catalog)
    changes = tuple(_changes(uses, catalog))
    _refuse_unfit_long_run(options, changes)
    return Request(command, arguments, patterns, uses, _axes(common), options, scopes, changes)


def _refuse_unfit_long_run(options: Options, changes: Sequence[Change]) -> None:
    if (options["resume"] or options["slurm"]) and not options["output"]:
        resuming = "--retry-failed" if options["retry_failed"] else "--resume"
        flag = resuming if options["resume"] else "--slurm"
        raise UsageError(f"{flag} needs the results file: add -o FILE")
    if options["slurm_option"] and not options["slurm"]:
        raise UsageError("--slurm-option needs --slurm N")
    if options["slurm"] and options["shard"]:
        raise UsageError("--slurm makes the shards itself, so it takes no --shard")
    if options["slurm"] and changes:
        raise UsageError("--slurm cannot change the settings of a node's devices")


def _split_at_benchmarks(uses: Sequence[Use]) -> tuple[list[Use], list[list[Use]]]:
    """Return the uses that apply to all benchmarks, and each `-b` with those that follow it."""
    common: list[Use] = []
    sections: list[list[Use]] = []
    for use in uses:
        if use.option.name == "benchmark":
            sections.append([use])
        else:
            (sections[-1] if sections and use.option.scoped else common).append(use)
    return common, sections


def _with_lists_joined(uses: Sequence[Use]) -> list[Use]:
    """Let each use of an option that takes a list, such as `--backend`, add to the earlier ones."""
    joined, earlier = [], dict[str, Any]()
    for use in uses:
        name, parse = use.option.name, use.option.parse
        if parse in _LISTS and not use.option.repeats:
            both = earlier.get(name, ()), use.value
            # None stands for all devices.
            earlier[name] = None if None in both else parse(",".join(map(str, chain(*both))))
        joined.append(use._replace(value=earlier.get(name, use.value)))
    return joined


def _axes(uses: Sequence[Use]) -> tuple[AxisSpec, ...]:
    return tuple(use.value for use in uses if use.option.name == "axis")


def _warn_of_replaced_axes(uses: Sequence[Use]) -> None:
    for name, (*earlier, last) in grouped(_axes(uses), lambda spec: spec.name).items():
        for spec in earlier:
            log.warning(f"-a {last.text} replaces -a {spec.text}; to run both, write {name}=A,B")


def options_in_force(uses: Sequence[Use], known: Iterable[Option]) -> Options:
    """Return the value of each known option: the one that was given, or its default."""
    given: dict[str, Any] = {}
    for option, value, *_ in uses:
        if option.name not in _STRUCTURE:
            given[option.name] = (*given.get(option.name, ()), value) if option.repeats else value
    declared = [option for option in known if option.name not in _STRUCTURE]
    defaults = {o.name: () if o.repeats else o.default if o.parse else False for o in declared}
    if given.get("quick"):
        defaults |= {option.name: option.quick for option in declared if option.quick is not None}
    split = frozenset(option.name for option in declared if option.split)
    return Options(defaults | given, frozenset(given), split)


def _options(uses: Sequence[Use], catalog: Catalog) -> Options:
    options = options_in_force(uses, catalog.options.values())
    criterion = _criterion(options, catalog)
    if samples := criterion.fixed_samples(catalog.options_for(criterion, options)):
        fewest = options["min_samples"]
        fewest = fewest if "min_samples" in options.given else min(fewest, samples)
        return options.replacing(rounds=min(options["rounds"], samples), min_samples=fewest)
    return options


def _criterion(options: Options, catalog: Catalog) -> type[Criterion]:
    name = options["stopping_criterion"]
    if name not in catalog.criteria:
        known = ", ".join(catalog.criteria)
        raise UsageError(f"unknown stopping criterion {name!r}; the criteria are {known}")
    return catalog.criteria[name]


def _refuse_foreign_parameters(
    uses: Sequence[Use], reached: Sequence[Options], catalog: Catalog
) -> None:
    """Refuse a criterion's parameter that reaches no scope with that criterion."""
    owners = {CRITERION_GROUP + name: name for name in catalog.criteria}
    chosen = dict.fromkeys(options["stopping_criterion"] for options in reached)
    for use in uses:
        if (owner := owners.get(use.option.group)) and owner not in chosen:
            raise UsageError(
                f"{use.typed} is a parameter of --stopping-criterion {owner}, "
                f"not of {' or '.join(chosen)}"
            )


def _changes(uses: Sequence[Use], catalog: Catalog) -> Iterator[Change]:
    kinds = catalog.device_settings
    relevant = [use for use in uses if use.option.name in (*kinds, "devices")]
    devices = None
    for use in relevant:
        if use.option.name == "devices":
            devices = use.value
        elif relevant[-1].option.name == "devices":
            # Taken as written, it could change devices that the user meant to leave alone.
            raise UsageError(f"{relevant[-1].typed} must come before the change that it is for")
        else:
            setting = use.option.name.removeprefix(PLUGIN_PREFIX)
            yield Change(kinds[use.option.name], devices, setting, use.value)
