"""No winner is named that the measurements do not show."""

import random
from collections import Counter
from dataclasses import replace

import pytest

import tensorbench as tb
from records import record, results


def library(*records):
    return tb.Results(**vars(results(*records)))


def timed(backend, *medians, problem="memcpy/640"):
    return record(problem, backend, *([ns] for ns in medians))


def in_turns(backend, *medians):
    return replace(timed(backend, *medians), one_process=True, estimator="trimmed mean")


def drifting(seed, ratio, stalls=0):
    """Two functions on a machine whose speed jumps by up to 2x, with 3% of noise each."""
    rng = random.Random(seed)
    speeds = [rng.uniform(100, 200) for _ in range(20)]

    def noise():
        return rng.lognormvariate(0, 0.03) * (1.6 if rng.random() < stalls else 1)

    sides = ([speed * scale * noise() for speed in speeds] for scale in (ratio, 1))
    return library(*(in_turns(name, *ns) for name, ns in zip("ab", sides, strict=True)))


def test_turns_cancel_drift():
    alike = [drifting(seed, 1).speedup("b", over="a") for seed in range(100)]
    assert {found.verdict for found in alike} <= {"same", "unsure"}
    apart = [drifting(seed, 1.1).speedup("b", over="a") for seed in range(100)]
    assert {found.verdict for found in apart} == {"faster"}
    assert sum(found.low <= 1.1 <= found.high for found in apart) >= 90


def test_the_interval_of_turns_is_centred_on_the_quotient_of_the_times():
    for seed in range(20):
        made = drifting(seed, 1.5)
        found = made.speedup("b", over="a")
        assert found.ratio == made["a"].ns_per_op / made["b"].ns_per_op
        assert found.high / found.ratio == pytest.approx(found.ratio / found.low)
        assert 1.005 < found.high / found.ratio < 1.06


def test_stalls_on_one_side_of_a_turn_hide_no_lead_and_make_none():
    def verdicts(ratio):
        found = (drifting(seed, ratio, stalls=0.05).speedup("b", over="a") for seed in range(100))
        return Counter(one.verdict for one in found)

    assert verdicts(1.1)["faster"] >= 90
    assert verdicts(1).keys() <= {"same", "unsure"}


def test_the_reverse_is_the_reciprocal():
    found = drifting(0, 1.5)
    ahead, behind = found.speedup("b", over="a"), found.speedup("a", over="b")
    assert (ahead.verdict, behind.verdict) == ("faster", "slower")
    assert (behind.ratio, behind.low) == pytest.approx((1 / ahead.ratio, 1 / ahead.high))


@pytest.mark.parametrize(
    ("a", "b", "verdict", "words"),
    [
        ([200, 201, 199], [100, 101, 100], "faster", "b is 2.00x as fast as a"),
        ([200], [100], "faster", "b is 2.00x as fast as a"),
        ([100] * 5, [100] * 5, "same", "tie"),
        ([130], [100], "unsure", "b and a tie: b measured 1.30x as fast, but one round"),
        ([130, 90, 170], [100, 140, 80], "unsure", "b and a tie: b measured 1.30x as fast"),
    ],
)
def test_the_summary(a, b, verdict, words):
    made = library(timed("a", *a), timed("b", *b))
    assert made.speedup("b", over="a").verdict == verdict
    assert words in str(made).splitlines()[-2]


def test_many_problems_of_one_round_can_show_a_winner():
    sizes = range(1, 9)
    rows = [timed("a", 150 * n + n * n, problem=f"memcpy/{n}") for n in sizes]
    rows += [timed("b", 100 * n, problem=f"memcpy/{n}") for n in sizes]
    assert library(*rows).speedup("b", over="a").verdict == "faster"
    one = library(rows[0], rows[8]).speedup("b", over="a")
    assert (one.ratio, one.verdict) == (pytest.approx(1.51), "unsure")


def test_one_round_that_settles_nothing_has_no_interval():
    made = library(timed("a", 130), timed("b", 100))
    found = made.speedup("b", over="a")
    assert (found.low, found.high) == (0, float("inf"))
    assert "interval" not in str(made)


def test_one_turn_names_no_winner():
    assert (
        library(in_turns("a", 6000), in_turns("b", 100)).speedup("b", over="a").verdict == "unsure"
    )


def test_a_tie_is_not_called_best():
    rows = str(drifting(1, 1)).splitlines()[2:4]
    assert [row.split("|")[-2].strip() for row in rows] == ["tie", "tie"]


def test_a_case_without_a_time_has_no_speedup():
    with pytest.raises(ValueError, match="a has no time, for it is pending"):
        library(timed("a"), timed("b", 1)).speedup("a", over="b")
    with pytest.raises(KeyError, match="'c'"):
        library(timed("b", 1)).speedup("c", over="b")


@pytest.mark.parametrize(("ns", "passed"), [(130, True), (200, False)])
def test_the_rounds_of_one_process_do_not_vouch_for_it(ns, passed):
    old, new = (library(in_turns("a", *[time] * 20)) for time in (100, ns))
    assert tb.compare(old, new).passed is passed
