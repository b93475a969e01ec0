# ruff: noqa: E501
import re
import subprocess
import sys
from dataclasses import replace
from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from records import gpu_record, record, results
from tensorbench.api import Metric, duration
from tensorbench.report.render import html, markdown, terminal
from tensorbench.report.render.live import LiveRows
from tensorbench.report.render.screen import Screen
from tensorbench.report.table import cases as table
from tensorbench.report.table import side_by_side
from tensorbench.report.table.model import Cell, Column, Line, Table
from tensorbench.report.units import Units
from tensorbench.results.file import dumps
from tensorbench.results.outcomes import Unmeasured


def test_table():
    wrong = Unmeasured("wrong", "out[0] is 1, expected 2")
    shown = results(
        record("add/10", "numba", [2.5, 2.5], flops=5, notes={"simd": "avx2"}),
        record("add/10", "numpy", [490, 510], flops=5, warnings=["from Python"]),
        record("a|b/80", "numba", [4e9], notes={"simd": "avx2", "ran": "serially"}),
        record("a|b/80", "numpy", [2e9]),
        record("a|b/80", "mine").after(wrong),
    )
    assert table.render(shown).splitlines() == [
        "| name                    | iterations |      ns/op |     MiB/s | GFLOP/s | noise | vs best |",
        "|-------------------------|-----------:|-----------:|----------:|--------:|------:|--------:|",
        "| add/10/numba/threads:1  |          8 |      2.500 | 400000000 |    2.00 |  0.0% |  best   |",
        "| add/10/numpy/threads:1  |          8 |      500.0 |   2000000 |  0.0100 |  2.8% |  200x a |",
        "| a\\|b/80/numba/threads:1 |          4 | 4000000000 |     0.250 |         |       | 2.00x b |",
        "| a\\|b/80/numpy/threads:1 |          4 | 2000000000 |     0.500 |         |       |  best   |",
        "| a\\|b/80/mine/threads:1  |            |      wrong |           |         |       |       c |",
        "",
        "- a: from Python",
        "- b: ran: serially",
        "- c: out[0] is 1, expected 2",
        "- numba: simd: avx2",
        "",
        "At threads:1, numba is 10.0x as fast as numpy on average over 2 problems, and faster in 1 of them (95% interval: 2.50x to 40.0x).",
        "5 cases: 4 ok, 1 wrong.",
    ]


def test_the_widest_rows_of_the_suite_fit_120_characters():
    longest = "contraction_shapes/shape:512x80x13522"
    shown = results(
        record(longest, "numba", [1e7, 9e7], flops=10**9),
        record(longest, "numpy", [2e8], flops=10**9, warnings=["a note"]),
        record("contraction_NxNxN/5000", "numba", [3e9], flops=250 * 10**9),
        record("memcpy/10", "numba", [2000]),
        record("memcpy/10", "numpy", [2500], warnings=["a note"]),
    )
    rows = [line for line in table.render(shown).splitlines() if line.startswith("|")]
    assert max(map(len, rows)) <= 120


def test_the_machines_warnings_stay_with_the_table():
    shown = results(record("add/10", "numba", [1]))
    busy = replace(shown, machines=[{**shown.machines[0], "warnings": ["it is busy"]}])
    assert "\n- warning: it is busy\n" in table.render(busy)


def test_algorithms_get_columns_and_the_fastest_comes_first():
    def algorithm(name, *rounds):
        notes = {"algorithm": name, "workspace": "1 MiB"}
        return record("conv", "dnn", *rounds, variant=f"/algo:{name}", notes=notes, error=2e-4)

    lines = table.render(results(algorithm("slow", [9]), algorithm("fast", [3]))).splitlines()
    header, _, first, second = ([cell.strip() for cell in line.split("|")] for line in lines[:4])
    assert header[7:11] == ["algorithm", "workspace", "error", "vs best"]
    assert (first[7:11], second[7]) == (["fast", "1 MiB", "2.0e-04", "best"], "slow")


def every_output(shown, units):
    """The text of Markdown, a terminal, a notebook and the page's table."""
    report = table.report(shown, units)
    return [
        markdown.document(report),
        terminal.document(side_by_side.report(shown, units), Screen(200)),
        html.for_notebook(report),
        html.table(table.with_remarks(shown, units)),
    ]


@pytest.mark.parametrize(
    ("units", "heading", "cell"),
    [(Units(), "peak B", "3145728"), (Units(auto=True), "peak", "3 MiB")],
)
def test_one_declaration_puts_a_column_in_every_output(units, heading, cell):
    metric = Metric("peak_bytes", "peak", "B", meaning="The most that a call allocates.")
    case = record("x/1", "a", [100])
    case = replace(case, rounds=[replace(case.rounds[0], figures={"peak_bytes": 3 * 2**20})])
    live = LiveRows([case], units, [metric])
    live.update(case)
    outputs = every_output(replace(results(case), metrics=[metric]), units)
    for text in (*outputs, "\n".join(live.lines(Screen(120), 9))):
        assert re.search(rf"[ >]{heading}\b(?! B)", text)
        assert cell in text
    assert metric.meaning in outputs[-1]


def test_a_devices_table_is_drawn_from_its_last_round():
    earlier = [{"name": "stale", "calls": 1, "ns": 1.0}]
    latest = [{"name": "<gemm>", "calls": 2, "ns": 1500.0}, {"name": "copy", "moved_bytes": 2048}]
    case = replace(record("x/1", "a", [100]), facts={"kernels": [earlier, latest]})
    shown = replace(results(case), metrics=[Metric("kernels", "its kernels", hint="table")])
    piped, on_screen, in_notebook, _ = every_output(shown, Units(auto=True))
    assert piped.splitlines()[4:10] == [
        "x/1/a/threads:1 its kernels",
        "",
        "| name    | calls |     time | moved |",
        "|---------|------:|---------:|------:|",
        "| \\<gemm> |     2 | 1.500 µs |       |",
        "| copy    |       |          | 2 KiB |",
    ]
    assert "<gemm>      2  1.500 µs" in on_screen
    assert "&lt;gemm&gt;" in in_notebook


@pytest.mark.parametrize("fact", [5, "text", {"a": 1}, [], [1, 2], [{}]])
def test_a_fact_that_holds_no_rows_draws_no_table(fact):
    case = record("x/1", "a", [100])
    shown = replace(
        results(replace(case, facts={"k": [fact]})), metrics=[Metric("k", hint="table")]
    )
    assert table.render(shown) == table.render(results(case))


def test_a_column_sorts_by_the_number_that_it_shows():
    cases = [gpu_record(640, ns, backend=f"b{ns}") for ns in (5000, 5001, 9000, 123_456)]
    numeric = [column for column in table.with_remarks(results(*cases)).columns if column.numeric]
    assert {"ns/op", "MiB/s", "noise", "host ns", "vs best"} <= {c.heading for c in numeric}
    for cell in (cell for column in numeric for cell in column.cells):
        number = 1 if cell.text in ("best", "tie") else float(cell.text.rstrip("x%"))
        assert cell.value * (100 if "%" in cell.text else 1) == pytest.approx(number, rel=0.05)


@given(st.text("a1_*`[]()<>&;#!|\\~$:/", min_size=1, max_size=12))
def test_a_renderer_shows_any_text_as_it_is(text):
    document = [[Table([Column("name", [Cell(text)])])], [Line(f"- a: {text}")]]
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(markdown.document(document))
    assert f"<td>{escape(text)}</td>" in rendered
    assert f"<li>a: {escape(text)}</li>" in rendered


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 ns"), (2.5e-9, "2.5 ns"), (999.6e-9, "1 µs"), (1e-3, "1 ms"), (1234.5, "1230 s")],
)
def test_a_duration(seconds, text):
    assert duration(seconds) == text


def test_piped_output_does_not_pay_for_importing_rich(tmp_path):
    (tmp_path / "r.json").write_text(dumps(results(record("x/1", "a", [100]))))
    program = (
        "import sys; from tensorbench.cli.main import main; "
        "sys.exit(main(['-h']) or main(['report', 'r.json']) or 'rich' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert (done.returncode, b"| x/1/a/threads:1 " in done.stdout) == (0, True)
