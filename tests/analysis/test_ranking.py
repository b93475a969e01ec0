"""The rules for the baseline, for the case that counts for a backend, and for the winner."""

from dataclasses import replace

import pytest

import tensorbench as tb
from records import gpu_record, record, results
from tensorbench.analysis.ranking import Ranking
from tensorbench.analysis.totals import by_whole
from tensorbench.results.sweeps import described


def steady(backend, ns, problem="memcpy/640", **keywords):
    return record(problem, backend, [ns], [ns * 1.001], [ns * 0.999], **keywords)


def only_place(*cases):
    (group,) = Ranking(results(*cases)).places.values()
    return group


def library(*cases):
    return tb.Results(**vars(results(*cases)))


def test_the_baseline_is_the_slowest_of_those_that_ran_the_most():
    both = [steady(b, ns, f"p/{n}") for n in (1, 2) for b, ns in (("fast", 10), ("slow", 20))]
    assert only_place(steady("slowest", 90, "p/1"), *both).baseline == "slow"


def test_the_first_function_is_the_baseline_if_it_has_a_time():
    others = steady("second", 20), steady("third", 30)
    assert only_place(*described([steady("first", 10), *others])).baseline == "first"
    assert only_place(*described([record(backend="first"), *others])).baseline == "third"


@pytest.mark.parametrize(("variants", "ns"), [(("", "/tile:8"), 300), (("/tile:4", "/tile:8"), 50)])
def test_a_swept_backend_counts_at_its_default_or_else_at_its_fastest(variants, ns):
    ways = [steady("mine", t, variant=v) for v, t in zip(variants, (300, 50), strict=True)]
    made = library(*(replace(c, part_of="model", calls=1) for c in (*ways, steady("other", 100))))
    ranking = Ranking(made)
    (group,), (finding,) = ranking.places.values(), tb.compare(made, baseline="mine").findings
    assert made.speedup("other", over="mine").ratio == pytest.approx(ns / 100)
    assert group.speedup("other", "mine") == made.speedup("other", over="mine")
    assert finding.ratio == pytest.approx(100 / ns)
    assert by_whole(ranking)["model"][0].ns == pytest.approx(ns)
    assert ranking.swept_backends() == [("mine", ["tile"], ns == 300)]


def test_backends_that_never_met_the_fastest_are_ranked_among_themselves():
    first = steady("a", 10, "p/1"), steady("b", 20, "p/1")
    group = only_place(*first, steady("c", 10, "p/2"), steady("d", 20, "p/2"))
    assert sorted(group.leaders) == ["a", "c"]
    assert {(one.name, one.rival) for one in group.matchups()} == {("a", "b"), ("c", "d")}


@pytest.mark.parametrize(
    ("ns", "options", "verdict", "passed"),
    [
        (103, {}, "slower", True),
        (103, {"strict": True}, "slower", True),
        (103, {"threshold": 5}, "same", True),
        (103, {"threshold": 1}, "slower", False),
        (110, {}, "slower", False),
    ],
)
def test_only_a_slowdown_beyond_the_threshold_fails_a_baseline(ns, options, verdict, passed):
    found = tb.compare(library(steady("a", 100), steady("b", ns)), baseline="a", **options)
    assert (found.findings[0].verdict, found.passed) == (verdict, passed)


@pytest.mark.parametrize(
    ("points", "size"),
    [
        ([{"tile": t, "rows": r} for t in (1, 2, 4) for r in (8, 16)], "rows"),
        ([{"tile": t} for t in (1, 2)], None),
        ([{"rows": r} for r in (1.5, 2.5)], None),
        ([{}], None),
    ],
)
def test_the_size_of_a_sweep_is_a_count_that_changes_the_work(points, size):
    cases = [replace(record(), axes=point, bytes=int(point.get("rows", 1))) for point in points]
    assert {case.size_axis for case in described(cases)} == {size}


@pytest.mark.parametrize(
    ("gpu", "host", "launch", "is_said"),
    [
        (70, 400, 330, True),
        (101, 400, 300, True),
        (150, 400, 250, False),  # It is slower by both times.
        (70, 120, 50, False),  # The waits are too close.
        (70, 400, 10, False),  # Another process held the GPU.
    ],
)
def test_a_callers_wait_is_said_where_its_launch_turns_the_ranking(gpu, host, launch, is_said):
    def case(backend, gpu, host, launch):
        made = gpu_record(640, gpu, backend=backend)
        figures = {"host_ns": host, "launch_ns": launch}
        return replace(made, rounds=[replace(one, figures=figures) for one in made.rounds])

    ranking = Ranking(results(case("plain", 100, 110, 10), case("mine", gpu, host, launch)))
    (group,) = ranking.places.values()
    expected = ("mine", "plain", 1, 1, pytest.approx(100 / gpu), pytest.approx(host / 110))
    assert group.reversals() == [expected] * is_said
