"""What else than the code can differ between two runs: the cores' placement, and the names."""

import math
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorbench as tb
from records import gpu_record, record, results
from support import BRIEFLY, cases_in, in_process, tensorbench
from tensorbench.analysis import caveats, host_state
from tensorbench.analysis.inference import Interval
from tensorbench.analysis.verdicts import CHANGED, between_runs, verdict_on
from tensorbench.host import distance, resources, shared_cache
from tensorbench.results.file import dumps

METHOD = Path(__file__).parents[2] / "docs" / "methods" / "comparison_rates.py"
simulation = SimpleNamespace(**runpy.run_path(str(METHOD)))
NEAR, FAR = 205, 540


def placed(ns, trip, threads=2):
    made = record("memcpy/80", "b", [ns], [1.002 * ns], [0.998 * ns], threads=threads)
    return replace(made, rounds=[replace(one, round_trip_ns=trip) for one in made.rounds])


def compare(old, new):
    others = [record(f"p{index}", "b", [100], [101], [99]) for index in range(8)]
    return between_runs(results(old, *others), results(new, *others), 0.05)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ((202, NEAR), (415, FAR), "unsure"),
        ((415, FAR), (202, NEAR), "unsure"),
        ((202, None), (415, None), "unsure"),
        ((415, FAR), (410, NEAR), "unsure"),
        ((202, NEAR), (404, NEAR), "slower"),
        ((415, 470), (830, 630), "slower"),
        ((202, NEAR), (830, FAR), "slower"),
        ((2000, None), (4000, None), "slower"),
        ((202, None, 1), (404, None, 1), "slower"),
        ((415, FAR), (415, FAR), "same"),
    ],
)
def test_the_distance_between_cores_is_no_change_of_the_code(old, new, verdict):
    assert compare(placed(*old), placed(*new)).findings[0].verdict == verdict


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ((44, 43, None), (57, 55, None), "unsure"),
        ((44, 43, None), (57, 44, None), "slower"),
        ((44, 43, None), (114, 55, None), "slower"),
        ((34, 60, NEAR), (47, 60, FAR), "unsure"),
        ((34, 60, NEAR), (47, 60, NEAR), "slower"),
        ((34, 60, NEAR), (94, 60, FAR), "slower"),
    ],
)
def test_a_slower_shared_cache_is_no_change_of_the_code(old, new, verdict):
    def large(microseconds, copy, trip):
        made = placed(1000 * microseconds, trip, threads=2 if trip else 1)
        return replace(made, rounds=[replace(one, shared_cache_ns=copy) for one in made.rounds])

    assert compare(large(*old), large(*new)).findings[0].verdict == verdict


def test_only_a_case_beyond_l2_times_the_shared_cache():
    sizes = [10, 2 * math.isqrt(shared_cache.private_bytes())]
    found = tb.run("^memcpy/", backend=["numpy"], axes={"N": sizes}, quick=True)
    assert [bool(case.rounds[0].shared_cache_ns) for case in found] == [False, True]


def test_cores_that_moved_are_named_and_fail_no_single_round():
    old, new = placed(100, 90), placed(450, FAR)
    (said,) = caveats.find(compare(old, new), results(old), results(new), ())
    assert said.startswith("one run had cores further apart")
    assert compare(*(replace(one, rounds=one.rounds[:1]) for one in (old, new))).passed


def test_a_moving_host_raises_false_alarms_only_without_the_allowance(monkeypatch):
    def false_alarms():
        moving = simulation.MACHINES["moving"]
        return simulation.false_alarms(simulation.Trial.separately, moving, cases=6, trials=40)

    assert false_alarms() == 0
    monkeypatch.setattr(host_state, "allowing_for_it", lambda interval, *_: interval)
    assert false_alarms() >= 0.1


@pytest.mark.slow
@pytest.mark.skipif(len(resources.usable_cpus()) < 2 or not resources.CAN_PIN, reason="one core")
def test_a_short_threaded_case_records_the_distance(plugin, tmp_path):
    source = plugin("""
        from tensorbench.host import distance
        distance.round_trip_ns = lambda cpus: 100.0 * len(cpus)
        mine = tb.Backend("mine")
        mine.implements("memcpy", threaded=True)(lambda problem, a, out: lambda: np.copyto(out, a))
    """)
    selection = ["memcpy/10/", "--backend", "mine", "--threads", "1,2", *BRIEFLY]
    assert tensorbench("-p", source, *selection, "-o", tmp_path / "r.json").returncode == 0
    cases = cases_in(tmp_path / "r.json").values()
    assert [case["rounds"][0]["round_trip_ns"] for case in cases] == [None, 200]
    assert any(distance.round_trip_ns(resources.usable_cpus()) for _ in range(20))
    assert distance.round_trip_ns(resources.usable_cpus()[:1]) is None


@pytest.mark.skipif(len(resources.usable_cpus()) < 2 or not resources.CAN_PIN, reason="one core")
def test_the_distance_is_measured_again_after_a_failure():
    cpus = resources.usable_cpus()[:2]
    distance._meter(*cpus).kill()
    assert distance.round_trip_ns(cpus) is None
    assert any(distance.round_trip_ns(cpus) for _ in range(20))


def test_threads_that_waited_for_a_core_are_no_regression():
    """These are the best samples, in µs, of two runs of one copy on an overloaded machine."""
    runs = (
        (96, 15946, 37, 81, 125, 86, 189, 634, 876),
        (221, 38, 227, 248, 15652, 20110, 23585, 9754, 598),
    )
    old, new = (record("x", "b", *([1e3 * us] for us in bests), threads=2) for bests in runs)
    assert compare(old, new).findings[0].verdict == "unsure"


def test_a_ratio_is_not_the_end_of_its_interval():
    def side(best, *medians):
        return record("x", "b", *([best + n, median, median] for n, median in enumerate(medians)))

    for old in (side(100, 190, 185, 180), side(100, 110, 190, 400)):
        found = compare(old, side(1000, 1010, 1040, 1100)).findings[0]
        low, high = found.interval
        assert found.verdict == "slower"
        assert 1.02 * low < found.ratio < high / 1.02


@given(st.floats(-3, 3), st.floats(0.01, 3), st.floats(-3, 3))
def test_the_room_around_a_ratio_changes_no_verdict(low, width, change):
    extended = Interval(min(low, change), max(low + width, change))
    roomy = Interval(low, low + width).including(change, 0.05)
    assert roomy.low <= extended.low <= extended.high <= roomy.high
    if (verdict := verdict_on(extended, 0.05)) in CHANGED:
        assert verdict_on(roomy, 0.05) == verdict


def named(benchmark, backend="f", threads=2):
    made = record("x", backend, [1], threads=threads)
    return replace(made, key=replace(made.key, benchmark=benchmark))


@pytest.mark.parametrize(
    ("old", "new", "how"),
    [
        (named("a"), named("a", threads=4), "threads (by default, as many as there are CPUs):"),
        (named("tests/t.py::t[a/b]"), named("t.py::t[a/b]"), "test's folder (as seen from"),
        (named("x/t.py::t"), named("y/t.py::t", threads=1), "CPUs) and in the test's folder"),
        (named("a"), named("a", "g"), "backend or function:"),
        (named("a"), named("b"), "benchmark or test:"),
        (gpu_record(80, 1), gpu_record(90, 1), "size or another axis:"),
    ],
)
def test_a_comparison_of_nothing_fails_and_says_how_the_names_differ(tmp_path, old, new, how):
    for name, case in (("old.json", old), ("new.json", new)):
        (tmp_path / name).write_text(dumps(results(case)))
    done = in_process("compare", "old.json", "new.json", "-q", cwd=tmp_path)
    *_, why, last = done.stdout.replace("\\", "").splitlines()
    assert done.returncode == 1
    assert last.startswith("Failed: nothing was compared")
    assert how in why
    assert why.endswith(f"OLD has {old.name}, and NEW has {new.name}.")
