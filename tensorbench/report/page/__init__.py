"""The report page and its figures. Only this package needs the `report` extra.

`sections` turns results into the plain data of `content`, and `drawing` turns that into pictures.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import jinja2

from tensorbench.report.page import sections
from tensorbench.report.page.rows import Row, are_shards, rows_of
from tensorbench.report.plot import vega
from tensorbench.report.plot.look import Palette
from tensorbench.report.plot.model import HeatMap
from tensorbench.report.render import html
from tensorbench.report.table import header
from tensorbench.report.text import counted, listed, printable
from tensorbench.results.machines import device_of, hosts, warnings
from tensorbench.results.record import Results, grouped
from tensorbench.results.revisions import Revision

LONGEST_FILE_STEM = 100
MAX_NAMED = 2


def render(results: Results, more_warnings: Sequence[str] = ()) -> str:
    """One HTML page that needs no other file and no network."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.tests["heat_map"] = lambda chart: isinstance(chart, HeatMap)
    templates.filters["printable"] = printable
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    rows = rows_of(results)
    palette = Palette(results.cases)
    page = templates.get_template("page.html").render(
        title=_title(rows, results),
        overview=_overview(results),
        warnings=[*warnings(results), *more_warnings],
        sections=sections.build(rows, results),
        palette=palette,
        spec=partial(vega.for_page, palette=palette),
        html_table=html.table,
        library=vega.library,
    )
    # A name from the command line can hold bytes that are not UTF-8.
    return page.encode(errors="backslashreplace").decode()


def images(results: Results) -> Iterator[tuple[str, bytes]]:
    """Each figure of the page, as a file name and a PNG."""
    rows = rows_of(results)
    palette = Palette(results.cases)
    for section in sections.build(rows, results):
        # The number keeps names apart where case is ignored, and keeps them in the page's order.
        for number, chart in enumerate(section.charts, 1):
            words = re.findall(r"\w+", chart.title, re.ASCII)
            stem = "-".join([section.anchor, f"{number:02}", *words])[:LONGEST_FILE_STEM]
            yield f"{stem}.png", vega.png(chart, palette)


def _title(rows: Sequence[Row], results: Results) -> str:
    """What ran, and on what."""

    def named(names: Sequence[str], noun: str) -> str:
        distinct = list(dict.fromkeys(names))
        return listed(distinct) if 0 < len(distinct) <= MAX_NAMED else counted(len(distinct), noun)

    benchmarks = named([row.record.benchmark for row in rows], "benchmark")
    if len(set(hosts(results.machines))) > 1 or not rows:
        return f"{benchmarks} on {named(hosts(results.machines), 'machine')}"
    cpu = results.machines[0]["cpu"]
    processors = [str(device_of(row.record, results).get("name", cpu)) for row in rows]
    return f"{benchmarks} on {named(processors, 'processor')}"


def _overview(results: Results) -> dict[str, object]:
    """The head of the page: what ran, and on what."""
    runs = results.settings.get("merged") or [results.settings]
    facts = header.blocks(results.machines)
    revisions = set(map(Revision.of, results.machines))
    return {
        "cases": counted(len(results.cases), "case"),
        "statuses": Counter(record.status for record in results.cases),
        "runs": [{**r, "command": shlex.join(["tensorbench", *r["arguments"]])} for r in runs],
        "machines": grouped(facts, lambda label: tuple(facts[label])),
        "revision": str(revisions.pop()) if len(revisions) == 1 else "",
        "sharded": are_shards(results),
    }
