"""The heat map: how many times as fast one backend is as each of the others."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from statistics import geometric_mean

from tensorbench.report import standings
from tensorbench.report.page.rows import Row
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import Chart, heat_maps
from tensorbench.report.text import joined
from tensorbench.results.merging import is_one_run
from tensorbench.results.record import Results, grouped

Pairs = list[tuple[Row, Row]]

MAX_FINDINGS = 3
TEXT = (
    "How many times as fast one backend is as another, on the same problem, machine and threads or "
    "GPU. Blue, above 1, is faster, and red is slower. --by-family BACKEND chooses the backend."
)
WANTED = "Run two backends on one problem, as with --backend numba,numpy."

titled = partial(Section, "speed-up", "Speed-up")


def section(rows: Sequence[Row], results: Results) -> Section:
    ordered = sorted(rows, key=lambda row: row.place_order)
    chosen = results.settings.get("by_family")
    charts: list[Chart] = []
    findings: dict[tuple[str, str], str] = {}
    for (place, machine), own in grouped(ordered, lambda row: (row.place, row.machine)).items():
        if not (matches := _matches(own, chosen)):
            continue
        baseline = matches[0][0][0].backend
        absent = f" ({chosen} has no rival here)" if chosen and chosen != baseline else ""
        for pairs in matches:
            title = joined(f"{baseline} over {pairs[0][1].backend}{absent}", place, machine)
            speed_ups = {(row.operation, row.size): row.lead_over(rival) for row, rival in pairs}
            charts += heat_maps(title, own[0].size_axis, speed_ups)
        if (baseline, machine) not in findings:
            findings[baseline, machine] = _finding(min(matches, key=_mean), results)
    if not charts:
        return titled(WANTED)
    sentences = [*findings.values()][:MAX_FINDINGS] + standings.swept_backends(results)
    return titled(TEXT, charts, finding=" ".join(sentences))


def _matches(rows: Sequence[Row], chosen: str | None) -> list[Pairs]:
    """At one place, for each rival: the baseline's row and the rival's, of every problem."""
    problems = []
    for own in grouped(rows, lambda row: (row.operation, row.size)).values():
        standing = standings.representatives([(row.record, row.ns) for row in own])
        if len(standing) > 1:
            problems.append({row.backend: row for row in own if row.record in standing})
    entries = Counter(backend for problem in problems for backend in problem)
    if not entries:
        return []
    baseline = chosen if chosen and chosen in entries else entries.most_common(1)[0][0]
    pairs = (
        (problem[baseline], row)
        for problem in problems
        for backend, row in problem.items()
        if baseline in problem and backend != baseline
    )
    return list(grouped(pairs, lambda pair: pair[1].backend).values())


def _mean(pairs: Pairs) -> float:
    return geometric_mean(row.lead_over(rival) for row, rival in pairs)


def _finding(pairs: Pairs, results: Results) -> str:
    first = pairs[0][0]
    where = " of ".join(filter(None, [first.place or "the CPU", first.machine]))
    records = [(row.record, rival.record) for row, rival in pairs]
    return f"On {where}, {standings.claim(records, is_one_run(results))}."
