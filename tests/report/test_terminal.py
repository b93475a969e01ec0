"""The layouts for a terminal, from made-up records. end_to_end/test_terminal.py has a real one."""

import logging
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wcwidth import wcswidth

from records import gpu_record, record, results
from support import options
from tensorbench.analysis.ranking import Ranking
from tensorbench.report.render import markdown, terminal
from tensorbench.report.render.live import LiveRows, status_line
from tensorbench.report.render.progress import ProgressDisplay
from tensorbench.report.render.screen import Screen
from tensorbench.report.table import cases, side_by_side, summary
from tensorbench.report.table.model import Cell, Column, Table
from tensorbench.report.units import Units
from tensorbench.results.outcomes import Unmeasured

GROUPED = Units(grouped=True)


def steady(problem, backend, ns, family=None, axes=None, **keywords):
    """Five rounds that agree."""
    rounds = ([ns * scale] * 2 for scale in (1, 1.001, 0.999, 1, 1))
    return replace(record(problem, backend, *rounds, **keywords), family=family, axes=axes or {})


def shown(*records, width=80, units=GROUPED, **screen):
    return terminal.document(side_by_side.report(results(*records), units), Screen(width, **screen))


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_the_largest_contraction_has_its_backends_side_by_side_in_80_columns():
    flops = 250 * 10**9
    text = shown(
        steady("contraction_NxNxN/5000", "numba", 3_203_788_166, flops=flops),
        steady("contraction_NxNxN/5000", "numpy", 4_805_682_249, flops=flops),
        steady("contraction_NxNxN/5000", "numba", 1.7e9, flops=flops, threads=2),
    )
    assert text.splitlines()[:7] == [
        "contraction_NxNxN",
        "                 ─────── numba ────────  ─────── numpy ────────",
        "     N  threads          ns/op  GFLOP/s          ns/op  GFLOP/s  fastest",
        "  5000        1  3,203,788,166     78.0  4,805,682,249     52.0  numba 1.50x",
        "              2  1,700,000,000      147",
        "",
        "Hidden to fit the terminal: MiB/s, noise, iterations. Add `| cat` to see all.",
    ]


def test_a_wide_terminal_leaves_nothing_out():
    text = shown(gpu_record(640, 5000), gpu_record(640, 9000, backend="stock"), width=160)
    assert words(text)[2] == "N" + " ns/op MiB/s noise batch ns host ns iterations" * 2 + " fastest"
    assert "Hidden" not in text


def test_backends_that_do_not_fit_side_by_side_get_a_row_each():
    text = shown(*(steady("copy/5000", f"b{i}", i * 1e9) for i in range(1, 6)))
    assert words(text)[1:4] == [
        "N backend ns/op MiB/s noise iterations vs best",
        "5000 b1 1,000,000,000 1.00 0.1% 40 best",
        "b2 2,000,000,000 0.500 0.1% 40 2.00x",
    ]


def test_in_a_row_each_a_lead_within_the_noise_is_a_tie():
    noisy = record("copy/5000", "noisy", [0.9e9], [1.7e9], [1.3e9])
    others = (steady("copy/5000", f"b{i}", i * 1e9) for i in (1, 20, 30, 40))
    lines = words(shown(noisy, *others))
    assert [line.rpartition(" ")[2] for line in lines[2:5]] == ["tie", "tie", "20.0x"]
    assert "- tie: the measurements do not show which is faster" in lines


def test_a_tie_of_some_backends_names_them():
    three = (steady("x/1", name, ns) for name, ns in [("a", 100), ("b", 100.5), ("c", 300)])
    assert shown(*three, width=120).splitlines()[3].endswith("  tie: a and b")


@pytest.mark.parametrize(
    ("rival", "verdict"),
    [
        (steady("x/1", "b", 200), "a 2.00x"),
        (steady("x/1", "b", 100.5), "tie"),
        (record("x/1", "b", [90], [170], [130]), "tie"),
    ],
)
def test_only_a_shown_winner_is_named_or_colored(rival, verdict):
    both = steady("x/1", "a", 100), rival
    assert shown(*both).splitlines()[3].endswith(f"  {verdict}")
    assert ("\x1b[32m" in shown(*both, color=True)) == (verdict == "a 2.00x")


def test_a_wrong_case_keeps_its_place_and_its_reason():
    wrong = record("x/1", "mine").after(Unmeasured("wrong", "out[0] is 1, expected 2"))
    lines = words(shown(steady("x/1", "numba", 100), wrong))
    assert lines[3].endswith("wrong a")
    assert "- a: out[0] is 1, expected 2" in lines


@pytest.mark.parametrize(
    ("ns", "text"),
    [(2.5, "2.500 ns"), (999.96, "1.000 µs"), (51_690, "51.69 µs"), (3.2e9, "3.200  s")],
)
def test_automatic_units(ns, text):
    assert Units(auto=True).time(ns) == Cell(text, ns)


def test_automatic_units_reach_every_time_and_the_bandwidth():
    case, auto = gpu_record(640, 5000), Units(auto=True)
    assert words(shown(case, units=auto))[1:3] == [
        "N time GB/s noise batch host iterations",
        "640 5.000 µs 210 0.9% 2.500 µs 20.00 µs 6",
    ]
    assert "| 5.000 µs |  210 |" in markdown.document(cases.report(results(case), auto))


def test_an_ascii_terminal_gets_only_ascii():
    both = steady("größe/1", "a", 2000), steady("größe/1", "b", 4000)
    text = shown(*both, units=Units(auto=True), encoding="ascii")
    assert text.isascii()
    assert "2.000 us" in text


def tiled(size, tile, ns):
    variant = "" if tile == 32 else f"/tile:{tile}"
    axes = {"N": size, "dtype": "float32", "tile": tile}
    return steady(f"gemm/{size}", "mine", ns, axes=axes, variant=variant)


TILES = [tiled(256, 32, 10), tiled(256, 64, 20), tiled(512, 32, 90), tiled(512, 64, 30)]


def test_a_swept_axis_is_labelled_at_its_default_too():
    lines = words(shown(*TILES))
    assert [line.split()[:2] for line in lines[1:3]] == [["N", "tile"], ["256", "32"]]
    assert "float32" not in "".join(lines), "an axis that is not swept stays out"
    assert "| gemm/256/mine/threads:1 " in cases.render(results(*TILES)), "names do not change"


def test_a_comparison_says_which_of_a_backends_cases_stands_for_it():
    sentence = "Against other backends, mine counts only at its default tile."
    rival = steady("gemm/512", "other", 60)
    assert sentence in shown(*TILES, rival)
    assert sentence in cases.render(results(*TILES, rival))
    assert "Against" not in shown(*TILES)


def test_the_best_value_at_each_size():
    ties = [*TILES, tiled(512, 128, 30.1)]
    assert words(shown(*ties))[-6:-2] == [
        "Best tile of gemm threads:1 mine",
        "N tile ns/op over default",
        "256 32 10.00",
        "512 tie: 64 and 128 30.00 3.00x",
    ]
    assert cases.render(results(*ties)).splitlines()[-3:-1] == [
        "At gemm/256/mine/threads:1, the best tile is 32.",
        "At gemm/512/mine/threads:1, the best tile is a tie between 64 and 128 "
        "(3.00x as fast as the default).",
    ]


def test_a_benchmarks_axis_has_a_best_value_only_if_the_work_is_the_same():
    small, large = (steady(f"sum/block:{block}", "a", block) for block in (8, 16))
    assert "the best block is 8" in cases.render(results(small, large))
    assert "the best block" not in cases.render(results(small, replace(large, bytes=1)))


def sentences(*records):
    return [line.text for line in summary.in_sentences(Ranking(results(*records)))[:-1]]


NINE = [f"backend{index}" for index in range(9)]
OF_NINE = [
    *(steady("copy/1", name, 900 / (i + 1), "copies") for i, name in enumerate(NINE)),
    *(steady("sum/1", name, 100 if i == 1 else 900 - i, "sums") for i, name in enumerate(NINE)),
]


def test_nine_backends_each_meet_one_baseline():
    assert ["backend0" in sentence for sentence in sentences(*OF_NINE)] == [True] * 8
    lines = words(shown(*OF_NINE, width=140))
    start = lines.index("Speed-up over backend0 at threads:1 (geometric means)")
    assert [line.split()[:4] for line in lines[start + 2 : start + 5]] == [
        ["copies", "1", "backend8", "2.00x"],
        ["sums", "1", "backend1", "9.00x"],
        ["all", "2", "backend1", "4.24x"],
    ]


def test_the_summary_marks_ties_and_gaps():
    noisy = [250], [550], [320]
    lines = words(
        shown(
            *(steady(f"x/{n}", "base", 400, "f") for n in (1, 2)),
            *(replace(record(f"x/{n}", "noisy", *noisy), family="f") for n in (1, 2)),
            steady("x/1", "partial", 100, "f"),
        )
    )
    assert "f 2 partial * 1.25x tie 4.00x *" in lines
    assert "- *: it ran only some of these problems" in lines


def test_backends_that_never_meet_the_baseline_are_still_compared():
    pairs = {"x/1": "ab", "x/2": "ab", "y/1": "cd"}
    records = [steady(p, n, 100 * (i + 1)) for p, two in pairs.items() for i, n in enumerate(two)]
    assert sentences(*records)[1].startswith("At threads:1, c is 2.00x as fast as d (")
    assert "At threads:1, c is 2.00x as fast as d" in shown(*records)
    text = shown(*records, steady("y/1", "e", 400))
    assert "Speed-up over b" in text
    assert "Speed-up over e" in text
    assert "tie" not in text


def test_a_problem_that_is_a_tie_is_not_counted_as_faster():
    times = {("x/1", "a"): 100, ("x/1", "b"): 400, ("x/2", "a"): 100, ("x/2", "b"): 101}
    (sentence,) = sentences(*(steady(*key, ns) for key, ns in times.items()))
    assert "and faster in 1 of them, with 1 too close to call" in sentence


def test_after_an_interruption_what_never_ran_is_only_counted():
    begun = replace(record("x/1", "a", [100]), rounds_planned=3)
    text = shown(begun, *(record(f"later/{n}", "a") for n in range(40)))
    assert "later" not in text
    assert text.endswith(
        "The run ended early: 40 cases did not run, and 1 had fewer rounds than planned.\n"
    )
    assert shown(record("x/1", "a")).startswith("1 case: 1 pending.")


def test_a_live_row_is_provisional_until_its_last_round():
    def after(*rounds):
        case = replace(record("x/1", "a", *rounds), rounds_planned=2)
        rows.update(case)
        return words("\n".join(rows.lines(Screen(80), 10)))

    rows = LiveRows([record("x/1", "a")], GROUPED)
    assert after([1000]) == [
        "~ is not final yet round ns/op MiB/s",
        "x/1/a/threads:1 1/2 ~1,000 1,000,000",
    ]
    assert after([1000], [3000]) == [
        "round ns/op MiB/s",
        "x/1/a/threads:1 2/2 2,000 500,000",
    ]
    rows.update(record("x/1", "a").after(Unmeasured("wrong", "later")))
    assert words(rows.lines(Screen(80), 10)[1]) == ["x/1/a/threads:1 wrong"]


@pytest.mark.parametrize("width", [40, 80, 120])
def test_live_rows_fit_and_keep_the_newest(width):
    records = [record(f"{'long' * size}/{size}", "a", [2**size]) for size in range(1, 30)]
    rows, screen = LiveRows(records, GROUPED), Screen(width)
    for case in records:
        rows.update(case)
        lines = [*rows.lines(screen, 8), status_line(screen, 0.5, 4000, "round 1 of 3", case.name)]
        assert len(lines) <= 9
        assert max(map(len, lines)) <= width
        assert case.name[-12:] in lines[-2]


def test_the_status_line():
    assert status_line(Screen(80), 0.3, 125, "round 2 of 3", "x/1") == (
        "━━━─────── 02:05 left, round 2 of 3: x/1"
    )
    assert status_line(Screen(80), 0, 4000, "", "") == "────────── 1:06:40 left, starting"


def test_live_rows_label_a_swept_axis():
    rows = LiveRows(TILES, GROUPED)
    rows.update(TILES[0])
    assert rows.lines(Screen(80), 9)[1].split()[0] == "gemm/256/tile:32/mine/threads:1"


@pytest.mark.parametrize(("seconds", "logged"), [(5, 0), (600, 2)])
def test_the_log_of_a_long_run_gets_rows(caplog, seconds, logged):
    caplog.set_level(logging.INFO, "tensorbench")
    display = ProgressDisplay([record("x/1", "a")], 3, options())
    display.refresh(seconds)
    for done in (1, 2, 3):
        display.ended(replace(record("x/1", "a", *[[50]] * done), rounds_planned=3))
    rows = [
        "x/1/a/threads:1: 50.00 ns/op (provisional: round 1 of 3)",
        "x/1/a/threads:1: 50.00 ns/op",
    ]
    assert caplog.messages == rows[:logged]


texts = st.text("ab /_,1漢é\x1b\n", max_size=60)
cells = st.builds(Cell, texts, st.sampled_from([None, 1]), mark=st.sampled_from(["", "a", "* tie"]))
columns = st.builds(
    Column,
    heading=texts,
    cells=st.lists(cells, min_size=2, max_size=2),
    label=st.booleans(),
    rank=st.integers(0, 2),
    group=st.sampled_from(["", "one", "漢" * 30]),
)


def drawn(table, width):
    return terminal.document([[table]], Screen(width))


@settings(max_examples=60)
@given(texts, st.lists(columns, min_size=1, max_size=9), st.integers(40, 130))
def test_any_table_fits(title, own, width):
    lines = drawn(Table(own, title * 3, title), width).splitlines()
    assert all(0 <= wcswidth(line) <= width for line in lines)


@settings(max_examples=60)
@given(st.lists(st.text("ab /,漢", max_size=90), min_size=1, max_size=6), st.integers(40, 130))
def test_folding_loses_no_character_of_a_cell(own, width):
    text = drawn(Table([Column("", [Cell(text)]) for text in own]), width)
    assert sorted("".join(text.split())) == sorted("".join(own).replace(" ", ""))


def test_a_long_name_is_folded_between_its_parts():
    assert Screen(40).wrapped("- conv_FWD_8x32x28x28_pad1/algo:eng0/cudnn/device:0") == [
        "- conv_FWD_8x32x28x28_pad1/algo:eng0/",
        "  cudnn/device:0",
    ]


def test_a_folded_cell_does_not_look_like_another_row():
    names = Column.of_text("name", ["a name that is too long for so narrow a screen", "short"])
    assert drawn(Table([names]), 40).splitlines()[1:] == [
        "  a name that is too long for so narrow",
        "   a screen",
        "  short",
    ]


@given(st.text("ab /_,漢-", max_size=300), st.integers(40, 90))
def test_wrapping_loses_nothing(text, width):
    lines = Screen(width).wrapped(text)
    assert max(map(wcswidth, lines)) <= width
    assert re.sub(" ", "", "".join(lines)) == re.sub(" ", "", text)


@pytest.mark.parametrize("width", range(40, 100, 3))
def test_a_table_that_goes_on_below_loses_no_cell_and_parts_no_mark_from_it(width):
    own = [Column(f"column{index}", [Cell(f"{index}.5x", 1, mark="?")]) for index in range(12)]
    text = drawn(Table([Column.of_text("row", ["label"], label=True), *own]), width)
    assert re.findall(r"(\d+)\.5x \?", text) == list(map(str, range(12)))
