"""Shows how many times as fast one backend is as another, on average and at each size."""

from collections.abc import Iterator, Sequence
from functools import partial

from tensorbench.analysis.ranking import TIE, Group, Matchup
from tensorbench.analysis.speedup import mean_ratio
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import HeatMap, heat_maps
from tensorbench.report.table import summary
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import joined
from tensorbench.results.record import Record

TEXT = (
    "How many times as fast one backend is as another, on the same problem, machine and threads or "
    "GPU. Each is set against the same baseline as in the terminal. The table has geometric means "
    "over the problems, and the figures have each problem. Blue, above 1, is faster, and red is "
    "slower. With --by-family BACKEND, the figures set that backend against each of the others."
)
WANTED = "Run two backends on one problem, as with --backend numba,numpy."

MAX_FINDINGS = 3
"""The top of the page has a sentence for this many places. The table has them all."""

titled = partial(Section, "speed-up", "Speed-up")


def section(rows: Rows) -> Section:
    groups = sorted(rows.ranking.places.values(), key=lambda group: _first(group, rows).place_order)
    table, findings = [], []
    charts: list[HeatMap] = []
    for group in groups:
        first, matchups = _first(group, rows), group.matchups()
        where = " of ".join(filter(None, [first.place or "the CPU", first.machine]))
        table += [_cells(where, matchup) for matchup in matchups]
        for pairs in _drawn_pairs(group, matchups, rows.results.settings.get("by_family")):
            charts += _charts(pairs, rows)
        widest = max(matchups, key=lambda matchup: matchup.speedup.ratio)
        findings.append(f"On {where}, {summary.matchup_words(widest)}.")
    if not table:
        return titled(WANTED)
    finding = " ".join(findings[:MAX_FINDINGS] + summary.qualifications(rows.ranking))
    return titled(TEXT, charts, [Table.from_rows(table)], finding=finding)


def _first(group: Group, rows: Rows) -> Row:
    return rows.of(group.contests[0].fastest)


def _drawn_pairs(
    group: Group, matchups: Sequence[Matchup], chosen: str | None
) -> list[Sequence[tuple[Record, Record]]]:
    """Return the pairs of cases for each heat map: the chosen backend's, if it ran here."""
    if chosen is None or chosen not in group.backends:
        return [matchup.pairs for matchup in matchups]
    return [pairs for other in group.backends if (pairs := group.pairs(chosen, other))]


def _charts(pairs: Sequence[tuple[Record, Record]], rows: Rows) -> Iterator[HeatMap]:
    first, rival = map(rows.of, pairs[0])
    title = joined(f"{first.backend} over {rival.backend}", first.place, first.machine)
    speed_ups = {(rows.of(p[0]).operation, rows.of(p[0]).size): mean_ratio([p]) for p in pairs}
    return heat_maps(title, rows.size_axis, speed_ups)


def _cells(where: str, matchup: Matchup) -> dict[str, Cell]:
    return {
        "backend": Cell(matchup.name),
        "over": Cell(matchup.rival),
        "on": Cell(where),
        "speed-up": Cell.ratio(matchup.speedup.ratio),
        "outcome": Cell(TIE if matchup.is_tie else "faster"),
        "problems": Cell.number(len(matchup.pairs), 1),
        "faster in": Cell.number(matchup.wins, 1),
        "tied in": Cell.number(matchup.ties or None, 1),
    }
