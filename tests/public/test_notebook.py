"""Results as a data frame, a plot and HTML."""

import math
import re
import sys
from dataclasses import replace
from html import unescape

import pytest

import tensorbench as tb
from records import gpu_record, record, results
from tensorbench.api.axes import label
from tensorbench.results.outcomes import Unmeasured


def case(backend, ns, own=None, threads=1, **point):
    """`own` are the backend's axes."""
    problem = "".join(["mm", *(f"/{name}:{label(value)}" for name, value in point.items())])
    variant = "".join(f"/{name}:{label(value)}" for name, value in (own or {}).items())
    made = record(problem, backend, [ns or 1] * 3, [ns or 1] * 3, threads=threads, variant=variant)
    made = replace(made, axes={**point, **(own or {})})
    return made if ns else made.after(Unmeasured("wrong", "out[0] is <b>off</b>"))


def held(*cases):
    return tb.Results(**vars(results(*cases)))


def test_a_frame_has_a_row_a_case_and_a_column_an_axis_or_figure():
    pytest.importorskip("pandas")
    cases = case("a", 50, {"tile": (8, 16)}, M=2, status="x"), case("b", None, M=4)
    frame = held(*cases, gpu_record(64, 900)).to_pandas()
    assert list(frame.columns[3:8]) == ["backend", "M", "status (axis)", "tile", "N"]
    assert list(frame["status"]) == ["ok", "wrong", "ok"]
    assert list(frame["ns_per_op"]) == pytest.approx([50, math.nan, 900], nan_ok=True)
    assert (frame["tile"][0], frame["batch_ns"][2]) == ((8, 16), 450)
    assert held(cases[1]).to_pandas()["ns_per_op"].dtype == float
    assert held().to_pandas()["name"].empty


def lines(axes):
    return {one.get_label(): [round(y, 6) for y in one.get_ydata()] for one in axes.lines}


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_a_plot_has_a_line_a_backend_and_a_panel_for_each_other_value():
    pytest.importorskip("matplotlib")
    swept = held(*(
        case(backend, n * scale, n=n, kind=kind)
        for kind in ("$x^$", "b") for n in (64, 4, 16) for backend, scale in (("_a", 1), ("b", 3))
    ))  # fmt: skip
    figure = swept.plot()
    first, second = figure.axes
    assert (first.get_xlabel(), first.get_xscale(), second.get_title()) == ("n", "log", "mm/kind:b")
    assert lines(first) == {"_a": [4, 16, 64], "b": [12, 48, 192]}
    assert list(first.lines[0].get_xdata()) == [4, 16, 64]
    assert texts(first.get_legend().get_texts()) == ["_a", "b"]
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert texts(swept.plot("kind").axes[2].get_xticklabels()) == ["$x^$", "b"]


def test_a_backends_tuples_are_plotted_against_the_other_backends_level():
    pytest.importorskip("matplotlib")
    tiles = [case("a", ns, {"tile": (side, 4)}) for side, ns in ((16, 30), (8, 20), (2, None))]
    (axes,) = held(*tiles, case("b", 25)).plot().axes
    assert texts(axes.get_xticklabels()) == ["16x4", "8x4", "2x4"]
    assert lines(axes)["a (1 wrong)"] == pytest.approx([30, 20, math.nan], nan_ok=True)
    assert lines(axes)["b: 25.0 ns/op"] == [25, 25]
    assert [line.get_linestyle() for line in axes.lines] == ["-", "--"]


def test_threads_are_lines_or_the_axis():
    pytest.importorskip("matplotlib")
    swept = held(*(case("a", n / t, threads=t, n=n) for n in (8, 16) for t in (1, 2, 4)))
    assert lines(swept.plot().axes[0])["a, 2 threads"] == [4, 8]
    assert lines(swept.plot(x="threads").axes[1]) == {"a": [16, 8, 4]}


@pytest.mark.parametrize(
    ("ns", "x", "cause"),
    [(5, "m", "they have n, threads"), (5, None, "no axis has more"), (None, "n", "has a time")],
)
def test_a_plot_that_cannot_be_made_says_why(ns, x, cause):
    pytest.importorskip("matplotlib")
    with pytest.raises(ValueError, match=cause):
        held(case("a", ns, n=1)).plot(x)


@pytest.mark.parametrize(("method", "package"), [("to_pandas", "pandas"), ("plot", "matplotlib")])
def test_a_missing_package_is_named(monkeypatch, method, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"^{method}.*: pip install {package}$"):
        getattr(held(case("a", 5, n=1)), method)()


@pytest.mark.parametrize("compared", [False, True])
def test_html_has_the_cells_of_the_text_and_no_markup_of_the_users(compared):
    name = "<script>*a*|[b](c)&amp;"
    shown = held(case(name, 5, n=1), case("plain", 7, n=1), case("bad", None, n=1))
    shown = tb.compare(shown, baseline="plain") if compared else shown
    html = shown._repr_html_()
    found = re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", html)
    cells = [" ".join(unescape(cell).split()) for cell in found]
    rows = [line for line in str(shown).splitlines() if line.startswith("| ")]
    written = [cell.strip() for row in rows for cell in row[2:-2].split(" | ")]
    assert cells == [re.sub(r"\\(.)", r"\1", cell) for cell in written]
    assert f"mm/n:1/{name}/threads:1" in cells
    assert "is &lt;b&gt;off&lt;/b&gt;</li>" in html
    assert not re.search("<(script|b|em|a)\\b", html)
