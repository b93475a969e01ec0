"""How the table ends on a terminal: the best backends, the best values of an axis, and a count."""

from collections.abc import Iterator, Mapping, Sequence

from tensorbench.analysis.speedup import Speedup, speedup
from tensorbench.analysis.verdicts import Verdict
from tensorbench.report import best_values, standings
from tensorbench.report.best_values import Choice
from tensorbench.report.families import ALL
from tensorbench.report.render import grid
from tensorbench.report.render.grid import Block, Column
from tensorbench.report.render.layout import Layout
from tensorbench.report.render.screen import Screen
from tensorbench.report.standings import DOUBT, DOUBT_MEANS, Lineup
from tensorbench.report.table import labels
from tensorbench.report.table.cases import status_tally
from tensorbench.report.text import ratio_text
from tensorbench.report.units import Units
from tensorbench.results import machines, merging
from tensorbench.results.record import Record, Results, grouped

PARTLY = "*"
_LEGEND = {
    DOUBT: DOUBT_MEANS,
    PARTLY: "on only some of these problems",
}


def parts(results: Results, screen: Screen, units: Units) -> Iterator[list[str]]:
    layout, places = Layout(screen), standings.lineups(results)
    one_run = merging.is_one_run(results)
    choices = grouped(best_values.choices(results), lambda one: (one.best.benchmark, *one.axes))
    blocks = [_best_values(own, results, units) for own in choices.values()]
    sentences = []
    if all(map(_suits_a_sentence, places.values())):
        sentences = standings.summary(results)
    else:
        baselines = grouped(places.items(), lambda place: standings.baseline(place[1]))
        blocks[:0] = [_best_backends(name, dict(own), one_run) for name, own in baselines.items()]
    sentences += standings.swept_backends(results)
    marks = "".join(grid.cells_under("", blocks))
    legend = [f"- {mark}: {text}" for mark, text in _LEGEND.items() if mark in marks]
    yield grid.lines(blocks, screen)
    yield layout.prose(legend)
    yield [*layout.prose(sentences), *_count(results.cases, layout)]


def _suits_a_sentence(lineups: Sequence[Lineup]) -> bool:
    backends = {backend for lineup in lineups for backend in lineup}
    return len(backends) == 2 and len(set(map(_family, lineups))) == 1


def _family(lineup: Lineup) -> str:
    record = next(iter(lineup.values()))
    return record.family or record.benchmark


def _best_backends(baseline: str, places: Mapping[str, list[Lineup]], one_run: bool) -> Block:
    rows: dict[tuple[str, str], list[Lineup]] = {}
    for place, lineups in places.items():
        families = grouped(lineups, _family)
        families |= {ALL: lineups} if len(families) > 1 else {}
        rows |= {(place, family): own for family, own in families.items()}
    members = list(rows.values())
    best = [standings.unbeaten(own, one_run) for own in members]
    partly = [
        any(name not in lineup for name in names for lineup in own)
        for names, own in zip(best, members, strict=True)
    ]
    columns = [
        *([Column("at", [place for place, _ in rows], label=True)] if len(places) > 1 else []),
        Column("family", [family for _, family in rows], label=True),
        Column("problems", [str(len(own)) for own in members]),
        Column("best", [best_values.either(names) or Verdict.UNSURE for names in best]),
        Column("", [PARTLY * flag for flag in partly]),
    ]
    backends = dict.fromkeys(name for own in members for lineup in own for name in lineup)
    for backend in (name for name in backends if name != baseline):
        ratios, marks = [], []
        for own in members:
            pairs = standings.meetings(own, backend, baseline)
            found = speedup(pairs, one_run) if pairs else None
            ratios.append(ratio_text(found.ratio) if found else "")
            marks.append(_doubt(found) + PARTLY * (0 < len(pairs) < len(own)))
        styles = ["best" if names == [backend] else "" for names in best]
        columns += [Column(backend, ratios, styles=styles), Column("", marks)]
    at = f" at {next(iter(places))}" if len(places) == 1 else ""
    return Block(f"Speed-up over {baseline}{at}", columns, "(geometric means)")


def _best_values(choices: Sequence[Choice], results: Results, units: Units) -> Block:
    records, axes = [choice.best for choice in choices], choices[0].axes
    others, hosts = labels.named_axes(records) - set(axes), machines.labels(results.machines)
    rows = [
        (
            labels.of_axes(record, others),
            labels.of_place(record),
            {machines.heading(results.machines): hosts[record.machine]} if len(hosts) > 1 else {},
            labels.of_backend(record),
        )
        for record in records
    ]
    columns, subtitle = labels.split(rows)
    gains = [choice.gain for choice in choices]
    columns += [
        Column("/".join(axes), [best_values.either(choice.values) for choice in choices]),
        Column(units.time_heading, [units.time(record.ns_per_op) for record in records]),
        Column("over default", [ratio_text(gain.ratio) if gain else "" for gain in gains]),
        Column("", list(map(_doubt, gains))),
    ]
    return Block(f"Best {' and '.join(axes)} of {records[0].benchmark}", columns, subtitle)


def _doubt(found: Speedup | None) -> str:
    return DOUBT if found and found.verdict == Verdict.UNSURE else ""


def _count(records: Sequence[Record], layout: Layout) -> list[str]:
    faulty = any(record.faulty for record in records)
    lines = layout.prose([status_tally(records)], "failed" if faulty else "bold")
    pending = sum(record.status == "pending" for record in records)
    short = sum(record.unfinished for record in records) - pending
    gaps = [f"{pending} got no time"] if pending else []
    gaps += [f"{short} had fewer rounds than planned"] if short else []
    if gaps:
        lines += layout.prose([f"The run ended early: {', and '.join(gaps)}."], "warning")
    return lines
