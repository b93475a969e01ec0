"""Which backend to use for each problem."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from tensorbench.report.page.rows import Row, as_waits, beats, fastest_first
from tensorbench.report.page.section import Section, explained
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, joined, listed, ratio_text
from tensorbench.results.record import Results, grouped

TEXT = (
    "The fastest case of each problem, on any backend, thread count, GPU or machine. “Or” marks a "
    "tie: a case that the measurements do not show to be slower, with its time over the fastest's. "
    "More rounds may settle it."
)
WANTED = "Run two backends on one problem, as with --backend numba,numpy."
TERMS = {
    "wait ns": "What the caller waits for the fastest. On a GPU, that counts the launch but no "
    "transfers.",
    "lead": "How many times as fast it is as the best of any other backend or machine.",
}
OF_A_PLACE = "The fastest of the backends that met there, by ns/op. A lone one is left out."
MAX_TIED, MAX_NAMED = 2, 4

titled = partial(Section, "fastest", "Fastest backend")


def section(rows: Sequence[Row], results: Results) -> Section:
    places = list(dict.fromkeys(row.place for row in sorted(rows, key=lambda r: r.place_order)))
    places = [place for place in places if place] if len(places) > 1 else []
    time = "wait ns" if any(row.on_gpu for row in rows) else "ns/op"
    table = []
    wins: Counter[str | None] = Counter()
    for problem, rivals in grouped(rows, lambda row: row.problem).items():
        if len(rivals) == 1:
            continue
        best, *rest = fastest_first(as_waits(rivals, results))
        other = next((row for row in rest if _entrant(row) != _entrant(best)), None)
        if other:
            wins[_entrant(best) if beats(best, other, results) else None] += 1
        by_place = grouped(rivals, lambda row: row.place)
        table.append({
            "problem": Cell(problem),
            "fastest": Cell(best.whole_contender, items=list(_ties(best, rest, results))),
            time: Cell.number(best.ns),
            "lead": Cell.ratio(best.lead_over(other) if other else None),
            "over": Cell(other.whole_contender if other else ""),
            **{place: _at_place(by_place.get(place, []), results) for place in places},
        })  # fmt: skip
    if not table:
        return titled(WANTED)
    shown = explained(Table.from_rows(table), TERMS | dict.fromkeys(places, OF_A_PLACE))
    return titled(TEXT, table=shown, finding=_finding(wins))


def _entrant(row: Row) -> str:
    return f"{row.backend} on {row.machine}" if row.machine else row.backend


def _ties(best: Row, rest: Sequence[Row], results: Results) -> Iterator[str]:
    for row in rest[:MAX_TIED]:
        if beats(best, row, results):
            break
        yield f"or {row.whole_contender} ({ratio_text(best.lead_over(row))})"


def _at_place(rows: Sequence[Row], results: Results) -> Cell:
    """A line for each machine on which backends met."""
    lines = []
    for machine, rivals in grouped(rows, lambda row: row.machine).items():
        best, *rest = fastest_first(rivals)
        if second := next((row for row in rest if row.backend != best.backend), None):
            tie = "" if beats(best, second, results) else f" or {second.backend}{second.variant}"
            lines.append(joined(best.backend + best.variant + tie, machine))
    return Cell("; ".join(lines))


def _finding(wins: Counter[str | None]) -> str:
    """`None` counts the ties."""
    total, ties = wins.total(), wins[None]
    ranked = [(name, count) for name, count in wins.most_common() if name]
    if not ranked:
        return f"The measurements show no winner in {counted(total, 'problem')}." if ties else ""
    (leader, most), *others = ranked[:MAX_NAMED]
    parts = [f"{leader} is the fastest in {most:,} of {counted(total, 'problem')}"]
    parts += [f"{name} in {count:,}" for name, count in others]
    if rest := sum(count for _, count in ranked[MAX_NAMED:]):
        parts.append(f"others in {rest:,}")
    undecided = f" In {ties:,}, the measurements show no winner." if ties else ""
    return f"{listed(parts)}.{undecided}"
