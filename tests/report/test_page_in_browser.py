"""The page in Chromium and Firefox, as on a phone and on a laptop, with stored runs."""

import io
import lzma
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

pytest.importorskip("vl_convert", reason="the page needs the report extra")
pytest.importorskip("playwright")

from matplotlib.image import imread
from playwright.sync_api import expect, sync_playwright

import tensorbench as tb
from tensorbench.report.page import render

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
STORED = {
    "mixed": HERE / "cpu-and-gpu.json.xz",
    "cudnn": HERE.parent / "compatibility/released/c1fec52/results/gpu.json.xz",
}
SKIPPED = 23
COMMITS = ("1234567", "12e4567")
expect.set_options(timeout=60_000)  # A busy machine is no failure.

CUT_TEXTS = r"""() => {
  const cut = new Set();
  const pieces = (text, start, end) => {
    const range = new Range();
    range.setStart(text, start);
    range.setEnd(text, end);
    return [...range.getClientRects()];
  };
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  for (let text; (text = walker.nextNode()); ) {
    const parent = text.parentElement;
    if (!text.data.trim() || !parent.checkVisibility()) continue;
    const rooms = [parent.closest("td, th"), parent.closest("figure"), document.body]
      .filter(Boolean)
      .map((box) => box.getBoundingClientRect());
    const outside = ({ left, right }) =>
      rooms.some((r) => r.left - left > 1 || right - r.right > 1);
    const inTwo = ({ index, 0: number }) =>
      new Set(pieces(text, index, index + number.length).map(({ top }) => top)).size > 1;
    const numbers = parent.closest("table") ? [...text.data.matchAll(/\d[\d,.]*\d/g)] : [];
    const shortened = text.data.includes("…");
    if (shortened || pieces(text, 0, text.length).some(outside) || numbers.some(inTwo)) {
      cut.add(text.data);
    }
  }
  return [...cut];
}"""
"""Every text that leaves its cell, its figure or the screen, or has a number broken in two."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for name, stored in STORED.items():
        (folder / f"{name}.json").write_bytes(lzma.decompress(stored.read_bytes()))
        (folder / f"{name}.html").write_text(render(tb.load(folder / f"{name}.json")))
    run = tb.load(folder / "mixed.json")
    skipped = {"status": "skipped", "reason": "too large", "rounds": ()}
    cases = [replace(case, **skipped) for case in run.cases[:SKIPPED]]
    (folder / "skipped.html").write_text(render(replace(run, cases=cases)))
    revised = [
        {**run.machines[0], "revision": {"commit": commit.ljust(40, "0"), "order": [order, 1]}}
        for order, commit in enumerate(COMMITS)
    ]
    cases = [replace(case, machine=index) for index in range(2) for case in run.cases[:3]]
    (folder / "history.html").write_text(render(replace(run, machines=revised, cases=cases)))
    (folder / "elsewhere.html").write_text("<p>Another page")
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return tb.load(folder / "mixed.json")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    name = request.param
    if not (path := shutil.which(f"{name}-esr") or shutil.which(name)):
        pytest.skip(f"{name} is missing")
    # This channel drives an ordinary Firefox, and not Playwright's own build.
    channel = "moz-firefox" if name == "firefox" else None
    with sync_playwright() as driver:
        browser = driver[name].launch(executable_path=path, channel=channel)
        yield browser
        browser.close()


@pytest.fixture(scope="module", params=[390, 1280])
def tab(request, browser):
    context = browser.new_context(viewport={"width": request.param, "height": 800}, has_touch=True)
    yield context.new_page()
    context.close()


@pytest.fixture
def visit(tab, folder):
    """Opens a page. The test fails if that logs an error or asks for any other file."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "request": lambda request: request.is_navigation_request() or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def opened(name):
        tab.goto((folder / f"{name}.html").as_uri())
        return tab

    yield opened
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def names(page):
    return page.locator("#cases tbody td:first-child").all_text_contents()


def first_plot(page):
    figure = page.locator("#throughput figure").first
    figure.scroll_into_view_if_needed()
    figure.locator(".points_marks path").first.wait_for()
    return figure


def in_chromium(page):
    """Playwright can touch the screen and change the theme only there."""
    return page.context.browser.browser_type.name == "chromium"


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


@pytest.mark.parametrize("name", STORED)
def test_every_figure_is_drawn_and_nothing_is_clipped(visit, name):
    page = visit(name)
    page.locator("#cases .more").click()
    page.locator("summary").click()
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".plot:not(:has(.points_marks path))")).to_have_count(0)
    assert page.locator(".plot").count() > 5
    assert page.evaluate(CUT_TEXTS) == []
    assert page.locator("html").evaluate("root => root.scrollWidth - root.clientWidth") == 0
    if page.viewport_size["width"] == 1280:  # There is room for a row's numbers on one line.
        tops = "cells => new Set(cells.map((cell) => cell.offsetTop)).size"
        assert page.locator("#cases tbody tr").last.locator(".number").evaluate_all(tops) == 1

    page.add_style_tag(content="td.number { max-width: 20px; overflow: hidden }")
    assert page.evaluate(CUT_TEXTS), "the check misses a clipped number"


def test_sorting_is_by_value_over_all_rows_and_shows_the_first(visit, run):
    page = visit("mixed")
    by_time = [case.name for case in sorted(run.cases, key=lambda case: case.ns_per_op)]
    heading = page.locator("#cases").get_by_role("button", name=re.compile("^time"))
    heading.click()
    assert names(page) == by_time[:20]

    page.locator("#cases .more").click()
    page.locator("#cases tbody tr").nth(50).scroll_into_view_if_needed()
    heading.click()
    assert [run[name].ns_per_op for name in names(page)] == [
        run[name].ns_per_op for name in reversed(by_time)
    ]
    expect(page.locator("#cases tbody tr").first).to_be_in_viewport()


def test_a_filter_matches_whole_numbers_in_names_and_holds_after_back(visit, run):
    page = visit("mixed")
    box = page.locator("#cases input")
    for size in (10, 80, 640):
        box.fill(str(size))
        assert names(page) == [case.name for case in run.cases if case.axes["N"] == size]
    box.fill("64")
    assert names(page) == []

    box.fill("CUPY-stock 2560 (")
    assert names(page) == []
    box.fill("CUPY-stock 2560")
    wanted = [case.name for case in run.cases if "/2560/cupy-stock/" in case.name]
    assert names(page) == wanted
    visit("elsewhere").evaluate("setTimeout(() => history.back())")
    # Playwright's locators do not follow Firefox to a page that it restores from its cache.
    restored = """([words, rows]) => document.querySelector("#cases input")?.value === words
        && document.querySelectorAll("#cases tbody tr").length === rows"""
    page.wait_for_function(restored, arg=["CUPY-stock 2560", len(wanted)], polling=100)
    counted = page.evaluate("document.querySelector('#cases output').value")
    assert counted == f"{len(wanted)} of {len(run.cases)} rows"


def test_a_filter_finds_the_words_among_numbers_and_the_winner_above_its_ties(visit):
    page = visit("mixed")
    page.locator("#cases .more").click()
    marked = page.locator("#cases td[data-heading='vs best']").all_text_contents()
    page.locator("#cases input").fill("best")
    assert len(names(page)) == marked.count("best") > 0

    row = page.locator("#fastest tbody tr:has(li)").first
    problem, fastest = row.evaluate("row => [0, 1].map((i) => row.cells[i].innerText)")
    page.locator("#fastest input").fill(f"{problem} {fastest.splitlines()[0]}")
    expect(page.locator("#fastest tbody td:first-child")).to_have_text([problem])


def test_a_filter_finds_ties_ceilings_and_places(visit, run):
    page = visit("mixed")
    page.locator("#cases .more").click()
    ties = page.locator("#cases td[data-heading='vs best']").all_text_contents().count("tie")
    expected = {
        "tie": ties,
        "memory": sum(case.bound_by == "memory" for case in run.cases),
        "GPU 0": sum(case.device == 0 for case in run.cases),
        "8 threads": sum(case.threads == 8 for case in run.cases),
    }
    assert min(expected.values()) > 0
    for words, count in {**expected, "GPU 1": 0}.items():
        page.locator("#cases input").fill(words)
        assert (words, len(names(page))) == (words, count)


def test_a_filter_finds_a_commit_that_starts_with_digits(visit):
    page = visit("history")
    for words in (*COMMITS, "12e4"):
        page.locator("#cases input").fill(words)
        assert (words, len(names(page))) == (words, 3)


def test_printing_gives_every_row_and_every_name(visit):
    page = visit("skipped")
    for event, rows, listed in (("beforeprint", SKIPPED, SKIPPED), ("afterprint", 20, 5)):
        page.evaluate(f"dispatchEvent(new Event('{event}'))")
        assert (len(names(page)), page.locator("#failures li").count()) == (rows, listed)


def test_a_filter_finds_the_names_that_are_folded_away(visit, run):
    page = visit("skipped")
    shown, last = page.locator("#failures li"), run.cases[SKIPPED - 1].name
    assert last not in shown.all_text_contents()
    page.locator("#failures input").fill(f"skipped {last}")
    count = page.locator("#failures td[data-heading='cases']")
    assert (shown.all_text_contents(), count.text_content()) == ([last], f"1 of {SKIPPED}")
    page.locator("#failures input").fill("")
    assert count.text_content() == str(SKIPPED)
    page.get_by_role("button", name="and 18 more").click()
    expect(shown).to_have_count(SKIPPED)


def test_a_mark_gives_the_values_at_its_size_and_a_series_can_be_switched_off(visit, run):
    page = visit("mixed")
    figure, readout = first_plot(page), page.locator("#readout")
    marks = figure.locator(".points_marks path")
    cases = [case for case in run.cases if case.problem == "coeffWiseOp/2560"]
    rates = {case.backend: case.bytes / case.ns_per_op for case in cases}

    def readings():
        rightmost = max(map(centre, marks.all()))
        touches = page.viewport_size["width"] == 390 and in_chromium(page)
        (page.touchscreen.tap if touches else page.mouse.move)(*rightmost)
        expect(readout.locator("h3")).to_have_text("N = 2560")
        expect(readout).to_be_in_viewport(ratio=1)
        lines = (
            re.match(r"(.+?),.*\n([\d,.]+) GB/s", t) for t in readout.locator("p").all_inner_texts()
        )
        return {line[1]: float(line[2].replace(",", "")) for line in lines}

    assert readings() == pytest.approx(rates, rel=0.005)
    drawn, key = marks.count(), figure.get_by_role("button", name="cupy, GPU 0")
    key.click()
    expect(readout).to_be_hidden()
    expect(marks).to_have_count(drawn - 4)
    assert set(readings()) == set(rates) - {"cupy"}
    key.click()
    expect(marks).to_have_count(drawn)


def test_the_page_and_its_plots_follow_the_dark_theme(visit):
    page = visit("mixed")
    if not in_chromium(page):
        pytest.skip("Playwright cannot change Firefox's theme")
    label = first_plot(page).locator(".role-axis-label text").first

    def brightness():
        """Of the screen, and of the text in a plot."""
        ink = re.findall(r"\d+", label.evaluate("text => getComputedStyle(text).fill"))
        return imread(io.BytesIO(page.screenshot()))[..., :3].mean(), sum(map(int, ink)) / 765

    light_screen, dark_ink = brightness()
    page.emulate_media(color_scheme="dark")
    dark_screen, light_ink = brightness()
    page.emulate_media(color_scheme="light")
    assert max(dark_screen, dark_ink) < 0.25
    assert min(light_screen, light_ink) > 0.75
