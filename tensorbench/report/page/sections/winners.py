"""Shows which backend to use for each problem."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from tensorbench.analysis.ranking import TIE, Contest
from tensorbench.analysis.speedup import mean_ratio
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import UNITS, Section, explained
from tensorbench.report.page.sections.algorithms import differ_only_in_algorithm
from tensorbench.report.table.labels import with_math
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.table.summary import winner_or_tie
from tensorbench.report.text import counted, joined, listed, ratio_text
from tensorbench.results.record import Record, grouped

TEXT = (
    "The fastest case of each problem, on any backend, thread count, GPU or machine. Under it "
    "stand the cases that tie with it, each with its time over the fastest's. A tie means that "
    "the measurements do not show which is faster. More rounds may settle it."
)
WANTED = "Run two backends on one problem, as with --backend numba,numpy."
MEANINGS = {
    "wait": "How long the caller waits for one call. On a GPU, that counts the launch but no "
    "transfers.",
    "runner-up": "The fastest case of any other backend or machine.",
    "lead": "The runner-up's time over the fastest case's.",
}
PLACE_MEANING = "The fastest backend there by its own time, if more than one ran there."

MAX_NAMED = 4
"""The finding names this many backends, so that it stays a short sentence."""

titled = partial(Section, "fastest", "Fastest backend")


def section(rows: Rows) -> Section:
    places = dict.fromkeys(row.place for row in sorted(rows.ranked, key=lambda r: r.place_order))
    compared = [place for place in places if place] if len(places) > 1 else []
    time = "wait" if any(row.on_gpu for row in rows.ranked) else "time"
    table, winners = [], []
    for rivals in grouped(rows.ranked, lambda r: (r.record.problem, r.record.key.methods)).values():
        if differ_only_in_algorithm(rivals, rows.results.metrics):
            continue  # The section on algorithms ranks them, by their own times.
        contest = rows.ranking.rank(row.record for row in rows.with_host_times(rivals))
        cells = _fastest_cells(contest, time, rows)
        if "runner-up" in cells:
            winners.append({_backend_name(rows.of(case)) for case in contest.leaders})
        by_place = grouped(rivals, lambda row: row.place)
        table.append(cells | {at: _at_place(by_place.get(at, []), rows) for at in compared})
    if not table:
        return titled(WANTED)
    headings = ["problem", "fastest", time, "runner-up", f"its {time}", "lead", *compared]
    shown = Table.from_rows([{name: row.get(name, Cell()) for name in headings} for row in table])
    meanings = MEANINGS | dict.fromkeys(compared, PLACE_MEANING)
    return titled(TEXT, tables=[explained(shown, meanings)], finding=_finding(winners))


def _backend_name(row: Row) -> str:
    name = with_math(row.backend, [row.record])
    return f"{name} on {row.machine}" if row.machine else name


def _fastest_cells(contest: Contest, time: str, rows: Rows) -> dict[str, Cell]:
    def name(case: Record) -> str:
        return rows.of(case).label_with_machine

    best, *tied = contest.leaders
    ties = [f"{TIE}: {name(case)} ({ratio_text(contest.standing(case).ratio)})" for case in tied]
    cells = {
        "problem": Cell(rows.of(best).problem),
        "fastest": Cell(name(best), items=ties),
        time: UNITS.time(best.ns_per_op),
    }
    for case in contest.fastest_first:
        if _backend_name(rows.of(case)) != _backend_name(rows.of(best)):
            return cells | {
                "runner-up": Cell(name(case)),
                f"its {time}": UNITS.time(case.ns_per_op),
                "lead": Cell.ratio(mean_ratio([(best, case)])),
            }
    return cells


def _at_place(here: Sequence[Row], rows: Rows) -> Cell:
    """Name the winner or the tied backends, for each machine on which several backends ran."""
    parts = []
    for machine, own in grouped(here, lambda row: row.machine).items():
        contest = rows.ranking.contest_of(own[0].record)
        if contest and len(contest.by_backend) > 1:
            names = list(dict.fromkeys(rows.of(case).backend for case in contest.leaders))
            parts.append(joined(winner_or_tie(names), machine))
    return Cell("; ".join(parts))


def _finding(winners: Sequence[set[str]]) -> str:
    """Count each backend's wins. `winners` has the backends in first place on each problem."""
    if len(winners) == 1:
        (names,) = map(sorted, winners)
        return f"{listed(names)} {'is the fastest' if len(names) == 1 else 'tie for first place'}."
    wins = Counter(name for names in winners if len(names) == 1 for name in names)
    problems, ties = counted(len(winners), "problem"), len(winners) - wins.total()
    if not wins:
        return f"The fastest backends tie in {ties:,} of {problems}." if ties else ""
    (leader, most), *others = named = wins.most_common(MAX_NAMED)
    parts = [f"{leader} is the fastest in {most:,} of {problems}"]
    parts += [f"{name} in {count:,}" for name, count in others]
    if rest := wins.total() - sum(count for _, count in named):
        parts.append(f"others in {rest:,}")
    return f"{listed(parts)}." + (f" The fastest backends tie in {ties:,}." if ties else "")
