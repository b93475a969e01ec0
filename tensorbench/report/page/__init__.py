"""Writes the report page and its images. Only this package needs the `report` extra.

`sections` turns results into tables and plots as plain data. `render.html` and `plot.vega` draw
those.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import jinja2

from tensorbench.report.page import sections
from tensorbench.report.page.rows import Rows, are_shards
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
"""An image's name is cut to this length, well within the 255 bytes that file systems allow."""

MAX_NAMED = 2
"""The title names this many benchmarks or machines, and counts any more, to fit a line."""


def render(results: Results, more_warnings: Sequence[str] = ()) -> str:
    """Return one HTML page that needs no other file and no network."""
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
    rows = Rows(results)
    palette = Palette(results.cases)
    page = templates.get_template("page.html").render(
        title=_title(results),
        overview=_overview(results),
        warnings=[*warnings(results), *more_warnings],
        sections=sections.build(rows),
        palette=palette,
        spec=partial(vega.for_page, palette=palette),
        html_table=html.table,
        library=vega.library,
    )
    # A name from the command line can hold bytes that are not UTF-8.
    return page.encode(errors="backslashreplace").decode()


def images(results: Results) -> Iterator[tuple[str, bytes]]:
    """Yield each figure of the page, as a file name and a PNG."""
    rows = Rows(results)
    palette = Palette(results.cases)
    for section in sections.build(rows):
        # The number keeps names apart where case is ignored, and keeps them in the page's order.
        for number, chart in enumerate(section.charts, 1):
            words = re.findall(r"\w+", chart.title, re.ASCII)
            stem = "-".join([section.anchor, f"{number:02}", *words])[:LONGEST_FILE_STEM]
            yield f"{stem}.png", vega.png(chart, palette)


def _title(results: Results) -> str:
    """Say what ran, and on what."""

    def named(names: Sequence[str], noun: str) -> str:
        distinct = list(dict.fromkeys(names))
        return listed(distinct) if 0 < len(distinct) <= MAX_NAMED else counted(len(distinct), noun)

    benchmarks = named([case.benchmark for case in results.cases], "benchmark")
    if len(set(hosts(results.machines))) > 1 or not results.cases:
        return f"{benchmarks} on {named(hosts(results.machines), 'machine')}"
    cpu = results.machines[0]["cpu"]
    processors = [str(device_of(case, results).get("name", cpu)) for case in results.cases]
    return f"{benchmarks} on {named(processors, 'processor')}"


def _overview(results: Results) -> dict[str, object]:
    """Return the facts for the head of the page: the counts, the commands and the machines."""
    runs = results.settings.get("merged") or [results.settings]
    facts = header.blocks(results.machines)
    revisions = set(map(Revision.of, results.machines))
    of_functions = any(case.baseline for case in results.cases)

    def command(arguments: Sequence[str]) -> str:
        """Return a run's command line. A call of `tb.timeit` has none."""
        return "" if of_functions and not arguments else shlex.join(["tensorbench", *arguments])

    return {
        "cases": counted(len(results.cases), "case"),
        "statuses": Counter(record.status for record in results.cases),
        "runs": [{**run, "command": command(run["arguments"])} for run in runs],
        "machines": grouped(facts, lambda label: tuple(facts[label])),
        "revision": str(revisions.pop()) if len(revisions) == 1 else "",
        "sharded": are_shards(results),
    }
