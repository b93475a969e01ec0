"""Compares two results, two backends of one, or two environments."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tensorbench.analysis import caveats, verdicts
from tensorbench.analysis.backends import between_backends
from tensorbench.api import ASKING, LONG_RUNS, OUTPUT, Option, UsageError
from tensorbench.api.parsers import folder, percent, rounds
from tensorbench.plan.request import Use, options_in_force, spell
from tensorbench.registry.catalog import Catalog
from tensorbench.results import record
from tensorbench.results.file import dumps, write_atomically
from tensorbench.runner.environment import Environment
from tensorbench.runner.interleaving import Interleaving
from tensorbench.runner.outputs import claimed
from tensorbench.runner.results import Comparison, load
from tensorbench.runner.selection import NoMatch

log = logging.getLogger(__name__)

COMPARING = "comparing"
INTERLEAVING = "with --run"

MAX_ROUNDS = 24
"""The default `--max-rounds`. It is a judgement: three doublings of the default three rounds."""


def _kept_files(kept_in: Path | None) -> list[Path]:
    return [kept_in / "old.json", kept_in / "new.json"] if kept_in else []


OPTIONS = (
    Option(
        "--threshold",
        "the smallest change that matters (default: 5%)",
        percent,
        metavar="PERCENT",
        group=COMPARING,
    ),
    Option(
        "--require-all",
        "also fail on cases that are missing, unfinished, newly skipped or still faulty",
        group=COMPARING,
    ),
    Option("--strict", "as --require-all, and also fail on unsure cases", group=COMPARING),
    Option(
        "--baseline",
        "compare the other backends of one file with this one",
        str,
        metavar="BACKEND",
        group=COMPARING,
    ),
    Option(
        "--run",
        "measure two environments in turns; takes a run's options for selecting and measuring",
        group=INTERLEAVING,
    ),
    Option(
        "--max-rounds",
        "add rounds to the unsure cases, up to this many",
        rounds,
        MAX_ROUNDS,
        metavar="R",
        group=INTERLEAVING,
    ),
    Option(
        "--keep",
        "write old.json and new.json in this folder",
        folder,
        metavar="DIR",
        group=INTERLEAVING,
        writes=_kept_files,
    ),
)

RUN_USAGE = "tensorbench compare --run OLD_PYTHON NEW_PYTHON [PATTERN...]"
BRIEF_ROUND = "0.1"
"""The default `--max-time` of `--run`. It is short, since more rounds narrow an interval and more
samples do not."""

STOPPING_OPTIONS = ("quick", "stopping_criterion")
"""Options that, like any limit on a round's time, replace `BRIEF_ROUND` with the user's choice."""


def compare_runs(
    old: record.Results, new: record.Results, threshold: float, declared: Iterable[Option] = ()
) -> Comparison:
    """Judge two runs, with caveats such as a difference in one of the `declared` options."""
    found = verdicts.between_runs(old, new, threshold)
    found = replace(found, caveats=list(caveats.find(found, old, new, declared)))
    return Comparison(**vars(found))


class Compare:
    """The command `compare`. After `execute`, its `comparison` holds what it found."""

    def __init__(
        self, sides: Sequence[Any], uses: Sequence[Use], own: Sequence[Option], catalog: Catalog
    ) -> None:
        """Keep the `uses` of its `own` options, and pass the others to the runs of `--run`."""
        self._sides, self._catalog = sides, catalog
        self._options = options = options_in_force([u for u in uses if u.option in own], own)
        self._for_runs = [u for u in uses if u.option not in own or u.option.name == "plugin"]
        given = options["threshold"]
        self._threshold: float = verdicts.DEFAULT_THRESHOLD if given is None else given
        self.comparison: Comparison | None = None
        if options["run"] and options["baseline"]:
            raise UsageError("--baseline compares within one file, so it does not go with --run")
        for use in () if options["run"] else uses:
            foreign = use.option not in own and use.option.name != "plugin"
            if foreign or use.option.group == INTERLEAVING:
                advice = "" if use.option.group == OUTPUT else " without --run"
                raise UsageError(f"compare takes no {use.flag}{advice}")

    def execute(self) -> None:
        if self._options["run"]:
            declared = [*OPTIONS, *self._catalog.options.values()]
            of_runs = [use for use in self._for_runs if use.option.group != OUTPUT]
            options = {**self._options, **options_in_force(of_runs, self._catalog.options.values())}
            with claimed(declared, options, results_option="keep"):
                self._compare_environments()
        elif self._options["baseline"]:
            self._compare_backends(self._options["baseline"])
        elif len(self._sides) == 2:
            self._compare_runs(*map(_opened, self._sides))
        else:
            raise UsageError("expected: tensorbench compare OLD NEW; --help shows the other forms")

    def _compare_backends(self, baseline: str) -> None:
        if len(self._sides) != 1:
            raise UsageError("expected: tensorbench compare --baseline BACKEND RESULTS")
        results = _opened(side := self._sides[0])
        name = "the run" if side is results else side
        backends = dict.fromkeys(case.backend for case in results.cases if case.backend)
        if baseline not in backends:
            known = ", ".join(backends) or "none"
            raise UsageError(f"{name} has no backend {baseline!r}; it has {known}")
        if len(backends) == 1:
            raise UsageError(f"{name} has no other backend than {baseline}")
        found = between_backends(results, baseline, self._options["threshold"])
        self._keep(Comparison(**vars(found)))

    def _compare_runs(self, old: record.Results, new: record.Results) -> None:
        self._keep(found := compare_runs(old, new, self._threshold, self._catalog.options.values()))
        for caveat in found.caveats:
            log.warning(caveat)

    def _keep(self, found: Comparison) -> None:
        gates = {name: self._options[name] for name in ("require_all", "strict")}
        self.comparison = replace(found, **gates)

    def _compare_environments(self) -> None:
        if len(self._sides) < 2:
            raise UsageError(f"expected: {RUN_USAGE}")
        patterns, uses = self._sides[2:], list(self._for_each_round())
        old, new = (Environment(str(python), patterns, uses) for python in self._sides[:2])
        turns = Interleaving(old, new, *self._first_and_last_round())
        if not turns.keys:
            raise NoMatch("no case matches in either environment")
        kept = _kept_files(self._options["keep"])
        interruption = None
        try:
            turns.run(self._threshold)
        except KeyboardInterrupt as error:
            interruption = error
        finally:
            both = turns.results({"arguments": spell(patterns, self._for_runs)})
            for path, results in zip(kept, both or (), strict=False):
                write_atomically(path, dumps(results))
        if both:
            self._compare_runs(*both)
        if interruption:
            what = "the comparison is of what was measured" if both else "nothing was measured yet"
            log.error(f"interrupted: {what}")
            raise interruption

    def _first_and_last_round(self) -> tuple[int, int]:
        given = [use.value for use in self._for_runs if use.option.name == "rounds"]
        first = given[-1] if given else self._catalog.options["rounds"].default
        last = self._options["max_rounds"]
        if "max_rounds" not in self._options.given:
            return first, max(first, last)
        if given and first > last:
            raise UsageError(f"--rounds {first} is more than --max-rounds {last}")
        return first, last

    def _for_each_round(self) -> Iterator[Use]:
        unfit = {"roofline", "budget", *self._catalog.device_settings}
        if not any(
            use.option.name in STOPPING_OPTIONS or use.option.split for use in self._for_runs
        ):
            yield Use.parse(self._catalog.options["max_time"], "--max-time", BRIEF_ROUND)
        for use in self._for_runs:
            if use.option.group in (OUTPUT, ASKING, LONG_RUNS) or use.option.name in unfit:
                advice = "; --keep DIR writes the results" if use.option.group == OUTPUT else ""
                raise UsageError(f"compare --run takes no {use.flag}{advice}")
            yield use


def _opened(side: Any) -> record.Results:
    return side if isinstance(side, record.Results) else load(side)
