"""The report page: first the numbers of each section, then the page and its pictures."""

import io
import json
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import tensorbench as tb
from tensorbench.results.key import Place

pytest.importorskip("vl_convert", reason="the page needs the report extra")

from matplotlib.image import imread

from records import GPU, MACHINE, key, results
from support import in_process
from tensorbench.report import page
from tensorbench.report.page import sections
from tensorbench.report.page.rows import Rows
from tensorbench.results.file import dumps
from tensorbench.results.outcomes import Round
from tensorbench.results.reading import read
from tensorbench.results.record import Record

GB = 10**9
CEILING = {
    "device_kind": "cpu", "threads": 1, "device": None,
    "bytes_per_second": {"16384": 50e9, "1048576": 100e9, "2147483648": 10e9},
    "flops_per_second": {"float32": 200e9},
}  # fmt: skip


def timed(ns, spread=0.01, **figures):
    low, high = ns * (1 - spread), ns * (1 + spread)
    return Round(9, 1, ns, ns, 0, low * 0.99, low, high, high * 2, "criterion", figures)


def case(problem, backend, ns=None, *, threads=1, device=None, variant="", **fields):
    """It moves 1 GB. Without `ns` or `rounds`, it has no time."""
    size = next(filter(str.isdecimal, problem.split("/")[1:]), None)
    threads = threads if backend and device is None else None
    place = Place("cpu" if device is None else "cuda", threads, device)
    axes, rounds = {"N": int(size)} if size else {}, [timed(ns)] * 3 if ns else []
    made = replace(
        Record(key(problem, backend, place, variant), axes, GB, 0, rounds=rounds), **fields
    )
    return replace(made, status="ok") if made.rounds else made


def on_gpu(problem, ns, host_ns, **fields):
    return case(problem, "cupy", device=0, rounds=[timed(ns, host_ns=host_ns)] * 3, **fields)


def algorithm(name, ns, mib):
    notes = {"algorithm": [name], "workspace": [f"{mib:.1f} MiB"]}
    facts = {"workspace_mib": [mib], "heuristic": [name.endswith("(heuristic)")]}
    variant = f"/algo:{name.split()[0]}"
    return case("conv", "cudnn", ns, device=0, variant=variant, note_values=notes, facts=facts)


def merged(**hosts):
    """Like machines, each with its cases."""
    cases = [replace(c, machine=number) for number, own in enumerate(hosts.values()) for c in own]
    return replace(results(*cases), machines=[{**MACHINE, "hostname": host} for host in hosts])


def section(anchor, run):
    return next(one for one in sections.build(Rows(run)) if one.anchor == anchor)


def texts(anchor, run, *headings):
    """Those columns of a section's table."""
    table = section(anchor, run).tables[0]
    columns = [table.columns[table.headings.index(name)].cells for name in headings]
    return list(zip(*(map(shown_text, cells) for cells in columns), strict=True))


def shown_text(cell):
    return "\n".join([f"{cell.text} {cell.mark}".strip(), *cell.items])


def coordinates(line):
    return [pytest.approx((point.at, point.value)) for point in line.points]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts, self.specs = [], [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        if self.cdata_elem is None:
            self.texts.append(text)
        elif self.attributes[-1] == ("type", "application/json"):
            self.specs.append(json.loads(text))

    def values(self, *names):
        return [value for name, value in self.attributes if name in names]


def test_the_fastest_is_named_with_its_lead_and_a_tie_is_shown():
    times = {10: 50, 80: 80, 640: 101, 5000: 200}
    run = results(
        *(case(f"op/{n}", "a", ns) for n, ns in times.items()),
        *(case(f"op/{n}", "b", 100) for n in times),
    )
    assert texts("fastest", run, "problem", "fastest", "time", "its time", "lead") == [
        ("op/10", "a, 1 thread", "50.00 ns", "100.0 ns", "2.00x"),
        ("op/80", "a, 1 thread", "80.00 ns", "100.0 ns", "1.25x"),
        ("op/640", "b, 1 thread\ntie: a, 1 thread (1.01x)", "100.0 ns", "101.0 ns", "1.01x"),
        ("op/5000", "b, 1 thread", "100.0 ns", "200.0 ns", "2.00x"),
    ]
    assert section("fastest", run).finding == (
        "a is the fastest in 2 of 4 problems and b in 1. The fastest backends tie in 1."
    )


def test_every_case_that_ties_is_listed():
    run = results(*(case("op", name, 1000 + rank) for rank, name in enumerate("abcde")))
    ((fastest,),) = texts("fastest", run, "fastest")
    assert [line.split(",")[0] for line in fastest.splitlines()] == [
        "a",
        "tie: b",
        "tie: c",
        "tie: d",
        "tie: e",
    ]


def test_a_backend_that_ties_only_with_itself_still_wins():
    run = results(*(case("op", "a", 100, threads=t) for t in (1, 2)), case("op", "b", 300))
    assert section("fastest", run).finding == "a is the fastest."


def test_results_of_timeit_show_no_command():
    bare = "<code>tensorbench</code>"
    assert bare in page.render(results(case("op", "a", 100)))
    assert bare not in page.render(results(case("op", "a", 100, baseline="a")))


def test_the_lead_is_the_quotient_of_the_times_beside_it_also_in_one_process():
    def turns(name, *times):
        return case("op", name, rounds=list(map(timed, times)), one_process=True)

    # The median of these rounds' ratios is 2, and the ratio of their medians is 1.7.
    run = results(turns("a", 50, 100, 200), turns("b", 100, 170, 400))
    assert texts("fastest", run, "time", "its time", "lead") == [("100.0 ns", "170.0 ns", "1.70x")]
    assert texts("speed-up", run, "speed-up") == [("1.70x",)]


def test_a_wide_spread_never_puts_a_slower_case_first():
    run = results(
        case("op", "a", threads=1, rounds=[timed(ns, spread=0.6) for ns in (90, 217, 400)]),
        case("op", "a", threads=4, rounds=[timed(ns, spread=0.6) for ns in (300, 100, 95)]),
        case("op", "b", 150),
    )
    ((fastest, on_one),) = texts("fastest", run, "fastest", "1 thread")
    assert fastest.splitlines()[:2] == ["a, 4 threads", "tie: b, 1 thread (1.50x)"]
    assert on_one == "tie: b and a"


def test_the_fastest_counts_a_gpus_launch():
    run = results(
        *(case(f"op/{n}", "a", ns) for n, ns in {1: 100, 2: 900}.items()),
        *(on_gpu(f"op/{n}", 10, host_ns=200) for n in (1, 2)),
    )
    assert texts("fastest", run, "fastest", "wait", "runner-up") == [
        ("a, 1 thread", "100.0 ns", "cupy, GPU 0"),
        ("cupy, GPU 0", "200.0 ns", "a, 1 thread"),
    ]


def test_the_fastest_may_be_on_another_machine():
    run = merged(
        gpu=[on_gpu("op", 10, host_ns=17_600), case("op", "a", 20_000)], cpu=[case("op", "a", 100)]
    )
    found = texts("fastest", run, "fastest", "lead", "runner-up")
    assert found == [("a, 1 thread, cpu", "176x", "cupy, GPU 0, gpu")]


def test_tf32_is_no_rival_of_strict_float32():
    rounded = case("op", "b", 1, variant="/math:tf32", axes={"math": "tf32"})
    run = results(case("op", "a", 10), case("op", "b", 20), rounded)
    assert texts("fastest", run, "problem", "fastest") == [("op", "a, 1 thread")]


def test_throughput_is_the_median_round_and_its_spread_holds_every_rounds_quartiles():
    rounds = [timed(1e9, spread=0.5), timed(2e9), timed(4e9, spread=0.25)]
    run = results(case("op/80", "a", 1e8), case("op/10", "a", rounds=rounds))
    (plot,) = section("throughput", run).charts
    assert (plot.title, plot.unit) == ("op", "GB/s")
    assert [point[:4] for point in plot.series[0].points] == [
        pytest.approx((10, 0.5, 0.2, 2)),
        pytest.approx((80, 10, 10 / 1.01, 10 / 0.99)),
    ]


@pytest.mark.parametrize(
    ("counts", "unit", "value"),
    [
        ({"flops": 1}, "GB/s", 1),
        ({"flops": 5 * 10**9}, "GFLOP/s", 5),
        ({"bytes": 0}, "calls/s", 1),
    ],
)
def test_throughput_has_the_unit_that_suits_the_operation(counts, unit, value):
    (dots,) = section("throughput", results(case("op/10", "a", 1e9, **counts))).charts
    assert (dots.rows, dots.unit) == (["op/10"], unit)
    assert dots.series[0].points[0].value == pytest.approx(value)


def test_throughput_says_which_thread_counts_it_leaves_out():
    run = results(*(case(f"op/{n}", "a", 9, threads=t) for n in (1, 2) for t in (1, 4, 16)))
    shown = section("throughput", run)
    assert [series.label for series in shown.charts[0].series] == ["a, 1 thread", "a, 16 threads"]
    assert "leaves out 2 cases" in shown.left_out[0]


def test_a_plot_and_the_table_have_one_unit():
    run = results(case("op/10", "a", 8e8), case("op/80", "a", 8e4))
    (plot,) = section("throughput", run).charts
    assert coordinates(plot.series[0]) == [(10, 1.25), (80, 12_500)]
    assert texts("cases", run, plot.unit) == [("1.25",), ("12,500",)]


def test_a_gpus_columns_are_explained():
    run = results(case("op", "cupy", device=0, rounds=[timed(5, host_ns=9, batch_ns=2)]))
    terms = section("cases", run).glossary
    assert ("waits" in terms["host"], "back to back" in terms["batch"]) == (True, True)
    assert "host" not in section("cases", results(case("op", "a", 5))).glossary


def test_a_file_that_does_not_explain_its_columns_gets_the_plugins_explanation(tmp_path):
    run = results(on_gpu("op", 5, host_ns=9))
    bare = replace(run, metrics=[replace(metric, meaning="") for metric in run.metrics])
    (tmp_path / "r.json").write_text(dumps(bare))
    in_process("report", "r.json", "-o", "r.html", cwd=tmp_path)
    (meaning,) = (metric.meaning for metric in run.metrics if metric.name == "host_ns")
    assert meaning in map(str.strip, Parsed((tmp_path / "r.html").read_text()).texts)
    assert meaning


def test_a_devices_table_follows_the_table_of_cases():
    timed_case = case("op", "a", 5, facts={"kernels": [[{"name": "gemm", "ns": 1500.0}]]})
    run = replace(results(timed_case), metrics=[tb.Metric("kernels", "kernels", hint="table")])
    assert {"op/a/threads:1 kernels", "gemm", "1.500 µs"} <= set(Parsed(page.render(run)).texts)


def tiled():
    """One backend has the axis `tile`, and the problem has `dtype`."""
    cases = []
    for dtype, ns in {"half": 1e9, "single": 2e9}.items():
        problem, axes = f"op/dtype:{dtype}", {"dtype": dtype}
        cases.append(case(problem, "b", ns, axes=axes))
        for tile in (8, 4):
            own = {"variant": f"/tile:{tile}", "axes": {**axes, "tile": tile}}
            cases.append(case(problem, "a", ns / tile, **own))
    return results(*cases)


def test_a_swept_number_is_plotted_where_no_size_is_and_a_backend_without_it_is_level():
    half, single = section("sweep", tiled()).charts
    assert (half.title, single.title, half.x_label) == ("op/dtype:half", "op/dtype:single", "tile")
    assert coordinates(half.series[0]) == [(4, 4), (8, 8)]
    assert single.guides[0].label == "b: 0.500 GB/s"
    assert coordinates(half.guides[0]) == [(4, 1), (8, 1)]


def test_x_plots_against_an_axis_of_names(tmp_path):
    (tmp_path / "r.json").write_text(dumps(tiled()))
    done = in_process("report", "r.json", "--x", "dtype", "-o", "r.html", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    spec = Parsed((tmp_path / "r.html").read_text()).specs[0]
    readings = {(one["series"], one["at"]): one["reading"] for one in spec["data"]["values"]}
    assert spec["encoding"]["x"]["title"] == "dtype"
    assert len(readings) == 6
    assert readings["a/tile:8", "single"] == "4.00 GB/s"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--x tiles -o r.html", "no case has the axis 'tiles'; they have dtype, threads, tile"),
        ("--x threads -o r.html", "no benchmark ran at several values of threads"),
        ("--x tile", "--x is for the figures"),
    ],
)
def test_an_x_that_would_draw_nothing_is_refused(tmp_path, line, cause):
    (tmp_path / "r.json").write_text(dumps(tiled()))
    done = in_process("report", "r.json", *line.split(), cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "r.html").exists()


def test_the_page_warns_of_differing_settings_also_after_a_merge(tmp_path):
    for name, rounds in {"one": 3, "two": 7}.items():
        run = merged(**{name: [case("op", "a", 5)]})
        (tmp_path / name).write_text(
            dumps(replace(run, settings={**run.settings, "rounds": rounds}))
        )
    in_process("merge", "one", "two", "-o", "all", cwd=tmp_path)
    for files, warned in ((["one", "two"], True), (["all"], True), (["two"], False)):
        in_process("report", *files, "-o", "r.html", cwd=tmp_path)
        html = (tmp_path / "r.html").read_text()
        assert ("other settings than the rest: --rounds 7 against 3" in html) == warned


def test_a_setting_that_all_cases_share_is_no_warning(tmp_path):
    cases = [case(name, "a", 5, settings={"rounds": 7}) for name in ("x", "y")]
    run = results(*cases)
    (tmp_path / "r").write_text(dumps(replace(run, settings={**run.settings, "rounds": 3})))
    in_process("report", "r", "-o", "r.html", cwd=tmp_path)
    assert "other settings" not in (tmp_path / "r.html").read_text()


def test_speed_up_is_over_the_rankings_baseline_or_that_of_the_chosen_backend():
    run = results(case("op", "a", 100), case("op", "b", 400), case("op", "c", 50))
    shown = section("speed-up", run)
    assert {chart.title: chart.speed_ups for chart in shown.charts} == {
        "a over b, 1 thread": {("op", 0): 4},
        "c over b, 1 thread": {("op", 0): 8},
    }
    assert texts("speed-up", run, "backend", "over", "speed-up", "outcome") == [
        ("a", "b", "4.00x", "faster"),
        ("c", "b", "8.00x", "faster"),
    ]
    assert shown.finding.startswith("On 1 thread, c is 8.00x as fast as b")
    over_a, _ = section("speed-up", replace(run, settings={"by_family": "b"})).charts
    assert (over_a.title, over_a.speed_ups) == ("b over a, 1 thread", {("op", 0): 0.25})


def test_a_speed_up_within_the_noise_is_no_finding():
    noisy = case("op", "b", rounds=[timed(90), timed(170), timed(130)])
    run = results(case("op", "a", 100), noisy)
    assert "a and b tie" in section("speed-up", run).finding
    assert texts("cases", run, "vs best") == [("tie",), ("tie",)]
    run = results(case("op", "a", 100), case("op", "b", 101))
    assert "a and b tie" in section("speed-up", run).finding


def test_only_totals_of_every_problem_are_set_side_by_side():
    def part(problem, backend, ns, calls, share):
        return case(problem, backend, ns, part_of="trace.json", calls=calls, share=share)

    run = results(
        part("mm", "a", 3000, 2, 0.5), part("norm", "a", 1000, 4, 0.25), part("mm", "b", 10, 2, 0.5)
    )
    assert texts("totals", run, "total of trace.json", "problems", "time", "not covered") == [
        ("a/threads:1", "2 of 2", "10 µs", "25.0%"),
        ("b/threads:1", "1 of 2", "20 ns", "50.0%"),
    ]
    assert section("totals", run).finding == (
        "The total of trace.json (2 problems) is 10 µs on a/threads:1. "
        "That leaves out 25% of the recorded time."
    )


def test_a_sweep_of_functions_is_drawn_against_the_axis_that_changes_its_work(ticking_clock):
    axes = {"tile": [1, 2], "rows": [8, 64]}
    run = tb.sweep(np.negative, lambda tile, rows: (np.ones(rows),), axes, budget=0.05)
    rows = Rows(run)
    assert (rows.size_axis, {row.size for row in rows.all}) == ("rows", {8, 64})


def test_a_heat_map_of_many_sizes_keeps_both_ends_and_says_so():
    run = results(*(case(f"op/{n}", backend, n) for n in range(1, 101) for backend in "ab"))
    (heat_map,) = section("speed-up", run).charts
    assert (heat_map.sizes[0], heat_map.sizes[-1]) == (1, 100)
    assert heat_map.title.endswith("7 of 100 sizes")


@pytest.mark.parametrize(
    ("host_times", "verdict", "speed_up"),
    [
        ((300, 200, 25), "overtakes between N = 80 and 640", "4.00x"),
        ((300, 99, 25), "overtakes between N = 10 and 640", "4.00x"),
        ((300, 50, 200),
         "overtakes between N = 10 and 80, then falls behind between N = 80 and 640", "0.50x"),
        ((50, 50, 50), "is ahead from N = 10 to 640", "2.00x"),
        ((200, 200, 200), "is behind from N = 10 to 640", "0.50x"),
        ((200, 200, 99), "is behind or ties from N = 10 to 640", "1.01x"),
    ],
)  # fmt: skip
def test_a_gpus_host_time_races_the_best_of_the_cpu(host_times, verdict, speed_up):
    sizes = 10, 80, 640
    run = results(
        *(case(f"op/{n}", "a", 400 / t, threads=t) for n in sizes for t in (1, 4)),
        *(on_gpu(f"op/{n}", 1, ns) for n, ns in zip(sizes, host_times, strict=True)),
    )
    found = texts("crossover", run, "the GPU", "speed-up there", "over")
    assert found == [(verdict, speed_up, "a, 4 threads")]


@pytest.mark.parametrize(
    ("on_cpu", "finding"),
    [
        (
            {"op/10": 1, "op/80": 900},
            "the CPU of c at the largest size in 1 of 1 operation. It leads from N = 80 in 1",
        ),
        ({"op/10": 1, "op/80": 2}, "in 0 of 1 operation. Where it overtakes is unknown: larger"),
        ({"op/80": 900}, "is unknown: they ran only one size in common."),
        ({"op/640": 900}, "is unknown: they ran no size in common."),
        ({"other/80": 900}, "is unknown: they ran no operation in common."),
        ({}, "is unknown: no case has a time on a CPU."),
    ],
)
def test_the_page_says_where_a_gpu_overtakes_another_machine_or_why_it_cannot(on_cpu, finding):
    run = merged(
        g=[on_gpu(f"op/{n}", 10, host_ns=100) for n in (10, 80)],
        c=[case(problem, "a", ns) for problem, ns in on_cpu.items()],
    )
    assert finding in section("crossover", run).finding


def test_scaling_is_at_the_largest_size_with_several_thread_counts():
    run = results(
        *(case("op/10", "a", 100, threads=t) for t in (1, 2)),
        *(case("op/80", "a", ns, threads=t) for t, ns in {4: 200, 1: 600, 2: 300}.items()),
        case("op/640", "a", 9000),
    )
    (plot,) = section("scaling", run).charts
    assert plot.title == "op/80, oversubscribed above 2 threads"
    assert coordinates(plot.series[0]) == [(1, 1), (2, 2), (4, 3)]


def test_roofline_sets_cases_under_the_ceilings_of_their_place():
    run = results(
        case("product", "a", 1e9, bytes=10**9, flops=4 * 10**9),
        case("product", "a", 1e8, threads=2, flops=10**9),
        case("copy", "a", 5e8),
    )
    run = replace(run, machines=[{**MACHINE, "ceilings": [CEILING]}])
    arithmetic, movement = section("roofline", run).charts
    assert coordinates(arithmetic.series[0]) == [(4, 4)]
    flat, cache, memory = map(coordinates, arithmetic.guides)
    assert (flat[0], cache[-1], memory[-1]) == ((2, 200), (2, 200), (20, 200))
    assert coordinates(movement.series[0]) == [(GB / 2**20, 2)]
    ceilings = [point.value * GB for point in movement.guides[0].points]
    assert ceilings == pytest.approx([100e9, 100e9, 10e9])


def test_algorithms_keep_the_fastest_the_heuristic_and_the_thrifty():
    run = results(
        algorithm("thrifty", 9000, 0),
        algorithm("needless", 9500, 0),
        algorithm("pick (heuristic)", 8000, 99),
        *(algorithm(f"eng{rank}", 1000 + rank, 7.5) for rank in range(30)),
    )
    (chart,) = section("algorithms", run).charts
    assert chart.title == "conv, GPU 0, 22 of 33"
    assert [row.split(",")[0] for row in chart.rows[-3:]] == [
        "eng19",
        "pick (heuristic)",
        "thrifty",
    ]
    assert chart.rows[0].split() == ["eng0,", "1,000", "ns,", "7.5", "MiB"]
    assert coordinates(chart.series[0])[-1] == (21, 9000)
    (dots,) = section("throughput", run).charts
    assert coordinates(dots.series[0]) == [(0, 1e6)]


def test_each_algorithm_has_one_name_and_the_finding_gives_the_fastest():
    exact = algorithm("eng1_k2=4", 2000, 0)
    short = replace(algorithm("eng1", 2100, 0), note_values=exact.note_values)
    run = results(exact, short, algorithm("FFT", 1000, 5))
    found = section("algorithms", run)
    names = [row.split(",")[0] for row in found.charts[0].rows]
    assert names == ["FFT", "eng1_k2=4", "eng1: eng1_k2=4"]
    assert found.finding == "The fastest algorithm is FFT on conv, GPU 0."
    assert section("fastest", run).empty


def test_a_small_share_of_the_roofline_keeps_a_digit_and_the_section_has_a_finding():
    shares = {"a/1": 0.0004, "b/1": 0.003, "c/1": 0.8}
    cases = [case(name, "x", 9, roofline=s, bound_by="memory") for name, s in shares.items()]
    run = replace(results(*cases), machines=[{**MACHINE, "ceilings": [CEILING]}])
    (column,) = (c for c in section("cases", run).tables[0].columns if c.heading == "roofline")
    assert [cell.text for cell in column.cells] == ["0.04% memory", "0.3% memory", "80% memory"]
    assert re.match(r"At best, c/1 .* 80% .* 0\.3%.* limits 3", section("roofline", run).finding)


def test_every_tie_is_named():
    run = results(*(case("op", backend, 100) for backend in "abcde"))
    (fastest,) = (c for c in section("fastest", run).tables[0].columns if c.heading == "fastest")
    assert len(fastest.cells[0].items) == 4


def test_machines_are_compared_at_the_largest_size_that_both_ran():
    def cases(times):
        return [case(problem, "a", ns, family=problem[0]) for problem, ns in times.items()]

    run = merged(
        old=cases({"x/10": 1, "x/80": 800, "x/640": 9000, "y": 200}),
        new=[*cases({"x/10": 2, "x/80": 100, "y": 100}), case("y", "slower", 500)],
    )
    assert texts(
        "machines", run, "machine", "baseline", "operations", "speed-up", "at x", "at y"
    ) == [
        ("old", "old", "2", "1.00x", "1.00x", "1.00x"),
        ("new", "old", "2", "4.00x", "8.00x", "2.00x"),
    ]
    (heat_map,) = section("machines", run).charts
    assert heat_map.speed_ups == {("x", 10): 0.5, ("x", 80): 8, ("y", 0): 2}
    assert "new is 4.00x as fast as old (2 operations)" in section("machines", run).finding


def test_machines_that_the_measurements_do_not_separate_tie():
    run = merged(one=[case("op", "a", 100)], two=[case("op", "a", 101)])
    assert "one ties with two (1 operation)" in section("machines", run).finding


def test_a_gpu_meets_another_machines_cpu_with_its_launch_counted():
    run = merged(cpu=[case("op", "a", 1000)], gpu=[on_gpu("op", 10, host_ns=250)])
    assert texts("machines", run, "using", "hardware", "speed-up") == [
        ("CPU or GPU", MACHINE["cpu"], "1.00x"),
        ("CPU or GPU", GPU["name"], "4.00x"),
    ]


def test_backends_and_threads_are_compared_only_within_a_machine():
    run = merged(
        one=[case("op", "a", 100)],
        two=[case("op", "b", 50), case("op", "a", 25, threads=2)],
        three=[on_gpu("op", 1, 2)],
    )
    assert all(section(anchor, run).empty for anchor in ("speed-up", "scaling"))
    assert "vs best" not in section("cases", run).tables[0].headings


def test_a_case_that_two_machines_ran_has_a_row_and_a_verdict_on_each():
    run = merged(
        one=[case("op", "a", 100), case("op", "b", 300)],
        two=[case("op", "a", 20), case("op", "b", 10)],
    )
    assert texts("cases", run, "machine", "time", "vs best") == [
        ("one", "100.0 ns", "best"),
        ("one", "300.0 ns", "3.00x"),
        ("two", "20.00 ns", "2.00x"),
        ("two", "10.00 ns", "best"),
    ]


def test_shards_are_drawn_as_one_sweep_but_only_if_their_machines_are_alike():
    run = merged(one=[case("op/10", "a", 1e9)], two=[case("op/80", "a", 5e8)])
    (plot,) = section("throughput", run).charts
    assert coordinates(plot.series[0]) == [(10, 1), (80, 2)]
    assert texts("cases", run, "machine") == [("one",), ("two",)]
    assert "show them as one sweep" in page.render(run)

    unlike = replace(run, machines=[run.machines[0], {**run.machines[1], "cpu": "other"}])
    assert [dots.rows for dots in section("throughput", unlike).charts] == [["op/10"], ["op/80"]]


def test_failures_come_worst_first_with_their_reasons():
    run = results(
        case("big", "a", status="skipped", reason="too large"),
        *(case(f"late/{n}", "a") for n in range(1, 13)),
        case("fine", "a", 1),
        case("crash", "a", status="failed", reason="killed"),
        case("off", "a", status="wrong", reason="element 3"),
    )
    assert texts("failures", run, "status", "cases", "reason") == [
        ("wrong", "1", "element 3"),
        ("failed", "1", "killed"),
        ("pending", "12", "the run ended before its turn"),
        ("skipped", "1", "too large"),
    ]
    shown = section("failures", run)
    wrong, _, pending, _ = (row[-1].items for row in shown.tables[0].rows)
    assert (wrong, len(pending)) == (["off/a/threads:1"], 12)
    assert (
        shown.finding
        == "15 of 16 cases have no time: 1 wrong, 1 failed, 12 pending, and 1 skipped."
    )


def test_the_page_says_which_figures_it_left_out_and_keeps_every_row(monkeypatch):
    monkeypatch.setattr(sections, "MAX_CHARTS", 1)
    html = page.render(results(*(case(f"{op}/{n}", "a", 1) for op in "xyz" for n in (1, 2))))
    assert html.count("<figure>") == 1
    assert "Only the first 1 of 3 figures are drawn; the next would be “y”" in html
    assert "z/2/a/threads:1" in Parsed(html).texts


def every_section(word):
    """Results with `word` in every text that a user or a plugin chooses."""
    problems = [f"{word}/{n}/axis:{word}" for n in (1, 2)]
    cases = [
        *(case(p, word, 9 / t, threads=t, family=word) for p in problems for t in (1, 2)),
        *(case(p, "b", 20, note_values={word: [word]}, round_warnings=[word]) for p in problems),
        *(on_gpu(p, 1, 2) for p in problems),
        algorithm(word, 1000, 1),
        case(word, "b", status="wrong", reason=word),
    ]
    run = merged(**{word: cases, "other": cases[:1]})
    first = {**run.machines[0], "cpu": word, "warnings": [word], "ceilings": [CEILING]}
    settings = {"arguments": [word], "started": word}
    return replace(run, machines=[first, run.machines[1]], settings=settings)


@pytest.fixture(scope="module")
def plain_html():
    return page.render(every_section("word"))


def test_the_page_has_every_section_and_refers_only_to_itself(plain_html):
    parsed = Parsed(plain_html)
    ids = parsed.values("id")
    assert len(ids) == len(set(ids))
    assert {
        "fastest", "machines", "throughput", "speed-up", "crossover", "scaling", "roofline",
        "algorithms", "failures", "cases",
    } <= set(ids)  # fmt: skip
    assert set(parsed.values("href", "src")) <= {"data:,", *(f"#{name}" for name in ids)}
    assert "default-src 'none'" in parsed.values("content")[-1]


@pytest.mark.parametrize(
    ("run", "title"),
    [
        (results(case("x", "a", 1), on_gpu("y", 1, 2)), "x and y on CPU and GPU"),
        (merged(p=[case(name, "a", 1) for name in "xyz"], q=[]), "3 benchmarks on p and q"),
    ],
)
def test_the_tab_says_what_ran_and_where(run, title):
    assert f"<title>{title} · tensorbench</title>" in page.render(run)


def test_the_head_has_the_command_of_each_merged_file():
    runs = [{"arguments": ["a b"], "started": "Monday"}, {"arguments": [], "started": "Friday"}]
    shown = Parsed(page.render(replace(results(), settings={**runs[0], "merged": runs}))).texts
    assert {"tensorbench 'a b'", "Started Monday", "Started Friday"} <= set(shown)


def test_numbers_are_sorted_by_their_value_and_not_their_text():
    html = page.render(results(case("op", "a", 1234.56)))
    assert 'data-number="1234.56">1.235 µs</td>' in html


@pytest.mark.parametrize("word", ['"></script><img src=x>', r"$\no{$&lt;]]><!--{{7}}"])
def test_names_stay_text(word, plain_html):
    parsed = Parsed(page.render(every_section(word)))
    assert parsed.tags == Parsed(plain_html).tags
    assert f"{word}/b/threads:1" in parsed.texts
    assert f"{word}, 1 thread" in {one["series"] for one in parsed.specs[0]["data"]["values"]}


def test_unprintable_and_endless_names_are_drawn_as_escapes_and_cut():
    run = results(case("a\0\udcff漢", "a", 1), case("x" * 5000, "a", 1))
    parsed = Parsed(page.render(run).encode().decode())
    odd, endless = (row["lines"] for row in parsed.specs[0]["layer"][0]["data"]["values"])
    assert odd == [r"a\x00\udcff漢"]
    assert endless == [*["x" * 46] * 3, "…"]
    assert "x" * 5000 + "/a/threads:1" in parsed.texts
    assert len(list(page.images(run))) == 1


@pytest.mark.parametrize(
    ("cases", "filled"),
    [
        ([], []),
        ([case("op", "a", status="failed", reason="killed")], ["failures", "cases"]),
        ([case(f"sort/{n}", None, 5, bytes=0) for n in (0, 1, 8)], ["throughput", "cases"]),
        ([case("op/1", "a", 5), case("op/2", "a")], ["throughput", "failures", "cases"]),
    ],
    ids=["empty", "all failed", "free-form", "interrupted"],
)
def test_sections_without_data_are_only_listed(cases, filled):
    html = page.render(results(*cases))
    assert re.findall(r'<section id="([\w-]+)">', html) == [*filled, "unfilled"]
    assert "Add --roofline to the run" in html
    assert len(list(page.images(results(*cases)))) == html.count("<figure>")


def test_a_stored_file_always_gives_the_same_page():
    stored = read(Path(__file__).parents[1] / "results" / "format-1.json")
    html = page.render(stored)
    assert {record.name for record in stored.cases} <= set(Parsed(html).texts)
    assert page.render(stored) == html


def test_an_operation_may_have_the_name_of_a_javascript_property():
    run = results(*(case(f"constructor/{n}", "toString", n) for n in (1, 2)))
    assert list(dict(page.images(run))) == ["throughput-01-constructor.png"]


def test_images_are_the_pages_figures_under_safe_and_distinct_names(plain_html):
    images = dict(page.images(every_section("../$x^$")))
    assert len(images) == plain_html.count("<figure>")
    for name, png in images.items():
        assert re.fullmatch(r"\w[\w-]*\.png", name)
        assert imread(io.BytesIO(png)).std() > 0.01
