import cProfile
import math
import pstats
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from scipy import stats

from records import MACHINE, gpu_record, record, results
from support import catalog_of
from tensorbench.analysis import caveats, inference
from tensorbench.analysis.backends import between_backends
from tensorbench.analysis.verdicts import between_runs
from tensorbench.report.table import comparison
from tensorbench.results.file import dumps
from tensorbench.results.merging import merge
from tensorbench.results.outcomes import Unmeasured
from tensorbench.results.reading import read
from tensorbench.results.settings import differences

METHOD = Path(__file__).parents[2] / "docs" / "methods" / "comparison_rates.py"
simulation = SimpleNamespace(**runpy.run_path(str(METHOD)))
SEPARATELY, INTERLEAVED = simulation.Trial.separately, simulation.Trial.interleaved


def steady(problem, ns, backend="b", spread=0.002, rounds=3, **keywords):
    wobble = [1 + spread * (index % 3 - 1) for index in range(rounds)]
    return record(problem, backend, *([ns * factor] for factor in wobble), **keywords)


CUT_SHORT = replace(steady("y", 1, rounds=1), rounds_planned=3)
UNCHECKED = replace(steady("y", 1), unchecked="its results are all zero")


def ended(problem, status):
    return record(problem, "b").after(Unmeasured(status, "a reason"))


def compare(old, new, threshold=0.05):
    return between_runs(results(*old), results(*new), threshold)


def verdicts(found):
    return {finding.pair.name.partition("/")[0]: finding.verdict for finding in found.findings}


def many(ns, count=8, **keywords):
    return [steady(f"p{index}", ns, **keywords) for index in range(count)]


@pytest.mark.parametrize(
    ("ns", "verdict"),
    [(100, "same"), (101, "same"), (105, "unsure"), (115, "slower"), (85, "faster")],
)
def test_verdicts(ns, verdict):
    found = compare([*many(100), steady("x", 100)], [*many(100), steady("x", ns)])
    assert verdicts(found)["x"] == verdict
    assert found.findings[-1].ratio == pytest.approx(ns / 100)
    assert bool(found.failures) == (verdict == "slower")


def test_the_threshold_moves_the_verdict():
    found = compare([*many(100), steady("x", 100)], [*many(100), steady("x", 115)], 0.2)
    assert verdicts(found)["x"] == "same"


def test_one_round_is_unsure_however_many_samples_it_has():
    found = compare([record("x", "b", [100] * 500)], [record("x", "b", [250] * 500)])
    assert (found.findings[0].verdict, found.findings[0].interval) == ("unsure", None)
    assert "3+ rounds" in comparison.render(found)


@pytest.mark.parametrize(("ns", "verdict"), [(990, "slower"), (350, "slower"), (10, "faster")])
def test_a_change_beyond_any_noise_needs_one_round(ns, verdict):
    old, new = record("x", "a", [100]), record("x", "b", [ns])
    for found in (
        compare([record("x", "b", [100])], [new]),
        between_backends(results(old, new), "a", 0.05),
    ):
        assert (found.findings[0].verdict, found.passed) == (verdict, verdict == "faster")
        assert "confidence" not in comparison.render(found)


def test_a_change_beyond_any_noise_is_found_in_wild_rounds_but_not_in_overlapping_ones():
    old = [record("x", "b", [100], [190])]
    assert verdicts(compare(old, [record("x", "b", [1000], [1900])])) == {"x": "slower"}
    assert verdicts(compare(old, [record("x", "b", [110], [9000])])) == {"x": "unsure"}


def in_spells(problem, best, *medians):
    rounds = ([best + index, median, median] for index, median in enumerate(medians))
    return record(problem, "b", *rounds)


def beside_noisy_cases(old, new):
    others = [in_spells(f"p{index}", 100, 110, 190, 150) for index in range(8)]
    return compare([in_spells("x", *old), *others], [in_spells("x", *new), *others]).findings[0]


def test_best_samples_show_a_slowdown_that_spells_hide():
    found = beside_noisy_cases((100, 190, 110, 180), (200, 220, 380, 230))
    assert found.verdict == "slower"
    assert found.ratio == pytest.approx(230 / 180)


def test_slow_medians_alone_are_unsure_on_a_noisy_machine_and_slower_on_a_quiet_one():
    old, new = (100, 110, 111, 112), (100, 190, 191, 192)
    found = beside_noisy_cases(old, new)
    assert (found.verdict, found.within_drift) == ("unsure", True)
    assert found.interval[0] < 1 < found.ratio <= found.interval[1]
    assert verdicts(compare([in_spells("x", *old)], [in_spells("x", *new)])) == {"x": "slower"}
    assert beside_noisy_cases(old, (100, 990, 991, 992)).verdict == "slower"


def test_one_stalled_round_does_not_hide_a_slowdown():
    old, new = (record("x", "b", [ns], [1.9 * ns], [1.01 * ns], [ns]) for ns in (100, 200))
    assert verdicts(compare([old, *many(100)], [new, *many(100)]))["x"] == "slower"


def test_many_short_paired_rounds_settle_a_small_change_through_spells():
    spells = [1.8 if index // 7 % 2 else 1 for index in range(60)]
    old = record("x", "a", *([100 * spell] for spell in spells))
    new = record("x", "b", *([(110 + i % 3) * spell] for i, spell in enumerate(spells)))
    (found,) = between_backends(results(old, new), "a", 0.05).findings
    assert (found.verdict, found.ratio) == ("slower", pytest.approx(new.ns_per_op / old.ns_per_op))
    assert found.interval == pytest.approx((1.11, 1.12), abs=0.005)


def test_best_samples_settle_paired_rounds_that_short_spells_leave_unsure():
    def verdict(old_best, new_best):
        old = in_spells("x", old_best, *[1100, 1900, 1900] * 2)
        new = in_spells("x", new_best, *[2700, 1600, 2700] * 2)
        both = results(replace(old, key=replace(old.key, backend="a")), new)
        return between_backends(both, "a", 0.05).findings[0].verdict

    assert (verdict(1000, 1400), verdict(1000, 1000)) == ("slower", "unsure")


def test_a_lone_paired_case_gets_students_interval():
    old, new = [100, 104, 98, 101], [120, 119, 125, 118]
    (judged,) = inference.intervals([inference.paired(old, new)], 0, 0.05, tests=1)
    expected = stats.ttest_rel([*map(math.log, new)], [*map(math.log, old)]).confidence_interval()
    assert (judged.low, judged.high) == pytest.approx(expected)


def test_a_stalled_round_does_not_move_an_interleaved_ratio():
    assert inference.paired([100] * 6, [*[120] * 5, 900]).change == pytest.approx(math.log(1.2))


def test_more_cases_widen_each_interval_and_like_noise_narrows_it():
    one = inference.separate([100, 102, 104], [100, 102, 104])

    def width(cases, intervals):
        return inference.intervals([one] * cases, 0, 0.05, intervals)[0].high

    assert width(1, 1) < width(50, 50) < width(1, 50)


def test_rounds_that_agree_by_chance_prove_little():
    old, new = (many(100, 20, spread=0.2) for _ in range(2))
    assert verdicts(compare([*old, steady("x", 100)], [*new, steady("x", 150)]))["x"] == "unsure"


@pytest.mark.parametrize("count", [1, 3, 8])
def test_a_small_change_to_everything_may_be_drift_and_a_large_one_is_not(count):
    small, large = (compare(many(100, count), many(ns, count)) for ns in (110, 125))
    assert set(verdicts(small).values()) == {"unsure"}
    assert "rounds of --run" in comparison.render(small)
    assert set(verdicts(large).values()) == {"slower"}


def test_backends_merged_from_separate_runs_may_have_drifted():
    sides = many(100, backend="base"), many(109)

    def of(made):
        return set(verdicts(between_backends(made, "base", 0.05)).values())

    assert of(results(*sides[0], *sides[1])) == {"slower"}
    assert of(merge([(Path("r.json"), results(*side)) for side in sides])) == {"unsure"}


def test_each_of_a_hosts_runs_meets_the_other_sides():
    both = merge([(Path(f"{ns}.json"), results(steady("x", ns))) for ns in (100, 200)])
    found = between_runs(both, results(steady("x", 400)), 0.05)
    assert {f.pair.name: round(f.ratio) for f in found.findings} == {
        "x/b/threads:1 @here (100.json)": 4,
        "x/b/threads:1 @here (200.json)": 2,
    }


@pytest.mark.parametrize(
    ("old", "new", "said", "fails"),
    [
        ([steady("y", 1)], [], "1 only in OLD", True),
        ([steady("y", 1)], [record("y", "b")], "1 pending", True),
        ([steady("y", 1)], [ended("y", "skipped")], "1 newly skipped", True),
        ([ended("y", "wrong")], [ended("y", "wrong")], "1 still faulty", True),
        ([steady("y", 1)], [CUT_SHORT], "1 cut short", True),
        ([UNCHECKED], [UNCHECKED], "1 unchecked", True),
        ([], [steady("y", 1)], "1 only in NEW", False),
        ([ended("y", "failed")], [steady("y", 1)], "1 newly timed", False),
    ],
)
def test_what_was_not_judged_is_said_and_never_passed(old, new, said, fails):
    found = compare([steady("x", 100), *old], [steady("x", 105), *new])
    assert verdicts(found)["x"] == "unsure"
    text = comparison.render(found)
    assert f"Not judged: {said}." in text
    assert "Passed" not in text
    assert found.passed
    assert replace(found, require_all=True).passed != fails


@pytest.mark.parametrize("status", ["wrong", "failed", "skipped"])
def test_a_gate_fails_when_nothing_was_compared(status):
    assert not compare([ended("x", status)], [ended("x", status)]).passed


def test_a_case_that_became_unchecked_fails_the_gate():
    found = compare([steady("y", 2)], [UNCHECKED])
    assert not found.passed
    assert "- y/b/threads:1: unchecked, 0.50x the time" in comparison.render(found)


def test_twice_the_cases_take_twice_the_calls(tmp_path):
    def calls(count):
        made, path = results(*many(100, count)), tmp_path / "r.json"
        with cProfile.Profile() as profile:
            path.write_text(dumps(merge([(path, made), (path, made)])))
            comparison.render(replace(between_runs(read(path), made, 0.05), strict=True))
        return pstats.Stats(profile).total_calls

    assert calls(400) < 2.05 * calls(200)


def test_the_rounds_that_it_asks_for_do_settle_a_case():
    def finding(rounds):
        old, new = ([steady("x", ns, spread=0.06, rounds=rounds)] for ns in (100, 130))
        return compare(old, new).findings[0]

    assert finding(3).verdict == "unsure"
    assert 3 < finding(3).rounds_to_settle < 12
    assert finding(finding(3).rounds_to_settle).verdict == "slower"


def test_cases_without_two_times():
    states = {
        "broke": ("ok", "wrong"),
        "crashed": ("ok", "failed"),
        "born-wrong": (None, "wrong"),
        "gone": ("ok", None),
        "declined": ("ok", "skipped"),
        "cut": ("ok", "pending"),
        "born": (None, "ok"),
        "mended": ("wrong", "ok"),
        "known": ("wrong", "wrong"),
        "never": ("skipped", "skipped"),
    }
    old, new = (
        [
            steady(n, 1) if s[side] == "ok" else ended(n, s[side])
            for n, s in states.items()
            if s[side]
        ]
        for side in (0, 1)
    )
    found = compare(old, new)

    def failing(strict):
        return {
            finding.pair.name.partition("/")[0]
            for finding in replace(found, strict=strict).failures
        }

    assert failing(strict=False) == {"broke", "crashed", "born-wrong"}
    assert failing(strict=True) - failing(strict=False) == {"gone", "declined", "cut", "known"}
    lines = comparison.render(found).splitlines()
    assert "- only in OLD: gone/b/threads:1" in lines
    assert "- only in NEW: born/b/threads:1" in lines
    assert "- became wrong: broke/b/threads:1: a reason" in lines


def test_geometric_means_by_family():
    def side(*times):
        families = ("moves", "moves", "sums")
        return [replace(steady(f"p{i}", times[i]), family=f) for i, f in enumerate(families)]

    text = comparison.render(compare(side(10, 10, 10), side(20, 80, 5)))
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    assert ["moves", "4.00x", "0", "2", "0", "0"] in cells
    assert ["all", "2.00x", "1", "2", "0", "0"] in cells


def test_a_baseline_is_met_in_the_same_place_or_else_where_it_ran():
    made = results(
        steady("memcpy/80", 100, "base"),
        steady("memcpy/80", 60, "base", threads=2),
        steady("memcpy/80", 50),
        steady("memcpy/80", 120, threads=2),
        gpu_record(80, 6),
        steady("alone", 1),
    )
    found = between_backends(made, "base", 0.05)
    assert [f.ratio for f in found.findings[:3]] == pytest.approx([0.5, 2, 0.1], rel=0.01)
    assert [f.verdict for f in found.findings][:2] == ["faster", "slower"]
    text = comparison.render(found)
    assert text.count("base/threads:2") == 1
    assert "without a baseline: alone/b/threads:1" in text


def test_a_slower_backend_that_passes_is_not_said_to_be_no_slower():
    times = {("x", "base"): 100, ("x", "b"): 200, ("y", "base"): 100, ("y", "b"): 120}
    made = results(*(steady(p, ns, name, rounds=1) for (p, name), ns in times.items()))
    found = between_backends(made, "base")
    assert (verdicts(found), found.passed) == ({"x": "slower", "y": "unsure"}, True)
    text = comparison.render(found)
    assert "Passed: no case is slower by enough, and surely enough, to fail" in text
    assert "One round gives no interval for a smaller change" in text


def test_caveats_name_what_differs():
    old, new = results(*many(100)), results(*(replace(r, bytes=1) for r in many(120)))
    other = {**MACHINE, "cpu": "Other", "versions": {"tensorbench": "2"}, "warnings": ["busy"]}
    new = replace(new, machines=[other], settings={**new.settings, "timeout": 1, "rounds": 9})

    def said(first, second):
        found = between_runs(first, second, 0.05)
        return list(caveats.find(found, first, second, catalog_of().options.values()))

    hosts, settings, work, warning, movement = said(old, new)
    assert hosts.endswith("processor CPU against Other, tensorbench 1 against 2")
    assert "--timeout 15.0 by default against 1" in settings
    assert "--rounds" not in settings
    assert "p0/b/threads:1" in work
    assert warning == "in NEW, busy"
    assert "takes 1.20x the time" in movement
    assert said(old, old) == []
    (cut,) = said(old, results(*(replace(r, rounds_planned=5) for r in old.cases)))
    assert cut.startswith("NEW was interrupted, with 8 cases unfinished")


def test_a_gpus_other_timing_method_is_a_caveat():
    old, new = (results(replace(gpu_record(1, 9), timing=one)) for one in ("events", "gpu-busy"))
    (said,) = caveats.find(between_runs(old, new, 0.05), old, new, [])
    assert said == "they were timed by different methods: memcpy/1/cupy/device:0"


def test_the_defaults_that_quick_changes_are_not_listed_beside_it():
    declared = list(catalog_of().options.values())
    usual = {option.name: option.default for option in declared} | {"quick": False}
    quick = usual | {option.name: option.quick for option in declared if option.quick is not None}
    quick |= {"quick": True, "max_time": 0.1, "given": ["max_time", "quick"]}
    assert sorted(differences(usual, quick, declared)) == [
        "--max-time unset against 0.1",
        "--quick false against true",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", simulation.MACHINES)
def test_the_same_code_seldom_fails_and_twice_the_time_is_found(name):
    machine = simulation.MACHINES[name]
    assert simulation.false_alarms(SEPARATELY, machine, cases=60, trials=500) < 0.02
    assert simulation.false_alarms(SEPARATELY, machine, cases=3, trials=500) < 0.02
    assert simulation.false_alarms(INTERLEAVED, machine, cases=4, trials=100) < 0.02
    assert simulation.verdicts(SEPARATELY, machine, 60, 100, slowdown=2)["slower"] >= 90


def test_a_planted_slowdown_is_found():
    for machine in simulation.MACHINES.values():
        assert simulation.verdicts(SEPARATELY, machine, 12, 10, slowdown=2)["slower"] >= 9
    drifting = simulation.MACHINES["drifting"]
    assert simulation.verdicts(INTERLEAVED, drifting, 6, 20, slowdown=1.2)["slower"] >= 19


def test_only_unsure_cases_get_more_rounds():
    trial = simulation.Trial(simulation.MACHINES["quiet"], 12, slowdown=2, seed=0)
    trial.noise["case1"] = 0.5
    rounds = [len(finding.pair.new.rounds) for finding in trial.interleaved().findings]
    assert rounds[:2] == [3, 24]
