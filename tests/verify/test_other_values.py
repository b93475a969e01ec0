"""A kernel cannot tell timed calls from checked ones, and what only looks like a cache is honest.

Every test runs through both the command and `tb.timeit`, on a simulated clock.
"""

import itertools
import random
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

import tensorbench as tb
from tensorbench.measure import other_values, steadiness
from tensorbench.measure.failures import NotSteady
from tensorbench.measure.sampler import Samples
from tensorbench.measure.workload import Times
from tensorbench.verify.operands import Operands
from verify.simulated import CALL, WORK, Timeit, problem_of, product_problem, seconds_of

REMEMBERS = "it remembers results"


def run(entry, kernel, *flags, problem=None, **keywords):
    problem = problem or product_problem()
    return entry.run(problem, lambda *arrays: lambda: kernel(*arrays), *flags, **keywords)


def slow_down_writes(entry, monkeypatch, seconds):
    """Make it take that long to give the operands other values."""

    def slowly(write):
        return lambda *arguments: (entry.spend(seconds), write(*arguments))[1]

    for name in ("draw", "load"):
        monkeypatch.setattr(Operands, name, slowly(getattr(Operands, name)))


def cache(entry, room=1000, repeats=0, evicts=False, lifetime=np.inf, key=lambda a: a.tobytes()):
    """Return a kernel that keeps a result once it has met its input more than `repeats` times."""
    kept, met = {}, Counter()

    def kernel(a, b, out):
        found = key(a), a.dtype
        if found in kept and entry.now - kept[found][1] < lifetime:
            out[...], kept[found][1] = kept[found][0], entry.now
            return
        entry.product(a, b, out)
        if evicts and found not in met:
            kept.clear()
            met.clear()
        met[found] += 1
        if (len(kept) < room or found in kept) and met[found] > repeats:
            kept[found] = [out.copy(), entry.now]

    return kernel


CACHES = {
    "room for one": {"room": 1},
    "after ten repeats": {"repeats": 10},
    "after a thousand repeats": {"repeats": 1000},
    "the latest, after 100 repeats in a row": {"repeats": 100, "evicts": True},
    "for a millisecond": {"lifetime": 1e-3},
    "by one element": {"room": 1, "key": lambda a: float(a[5, 5])},
    "by rounded values": {"key": lambda a: a.astype(np.float16).tobytes()},
}


@pytest.mark.parametrize("name", CACHES)
def test_a_cache_is_wrong(entry, name):
    entry.budget = None
    calls = CACHES[name].get("repeats", 1)  # The command's rounds are short here.
    with pytest.raises(tb.WrongResult, match=REMEMBERS):
        run(entry, cache(entry, **CACHES[name]), f"--cold-warmup-runs={calls}")


def test_a_cache_that_expires_while_all_the_values_are_written_is_wrong(entry, monkeypatch):
    def slow_scale(device, array, factor, scale=other_values._scale):
        entry.spend(1e-6 * array.size)
        scale(device, array, factor)

    monkeypatch.setattr(other_values, "CORNER_ELEMENTS", 4)
    monkeypatch.setattr(other_values, "_scale", slow_scale)
    with pytest.raises(tb.WrongResult, match=REMEMBERS):
        run(entry, cache(entry, lifetime=50e-6))


def test_a_cache_that_starts_only_in_a_later_round_is_wrong(command):
    with pytest.raises(tb.WrongResult, match=REMEMBERS):
        run(command, cache(command, repeats=2), earlier=WORK)


def test_a_cache_by_a_key_that_scaling_keeps_is_wrong(entry):
    kernel = cache(entry, key=lambda a: np.sign(a).tobytes())
    with pytest.raises(tb.WrongResult, match=rf"{REMEMBERS}|out\["):
        run(entry, kernel)


def test_a_cache_of_integers_is_wrong(entry):
    known = {}

    def kernel(x, out):
        if x.tobytes() not in known:
            entry.spend(WORK)
            known[x.tobytes()] = x[::-1].copy()
        out[...] = known[x.tobytes()]

    row = tb.Tensor((100,), "int32")
    with pytest.raises(tb.WrongResult, match=REMEMBERS):
        run(entry, kernel, problem=problem_of(np.flip, [row], row))


def test_a_cache_of_integers_beside_floats_is_wrong(entry):
    orders = {}

    def kernel(keys, values, out):
        if keys.tobytes() not in orders:
            entry.spend(WORK)
            orders[keys.tobytes()] = np.argsort(keys, kind="stable")
        out[...] = values[orders[keys.tobytes()]]

    keys, values = tb.Tensor((100,), "int32"), tb.Tensor((100,))
    problem = problem_of(lambda k, v: v[np.argsort(k, kind="stable")], [keys, values], values)
    with pytest.raises(tb.WrongResult, match=REMEMBERS):
        run(entry, kernel, problem=problem)


def integers_seen(integers, *others):
    seen = set()

    def function(integers, *others):
        seen.add(integers.tobytes())
        return integers + 1

    tb.timeit(function, integers, *others, budget=0.05).raise_for_status()
    return len(seen)


@pytest.mark.parametrize("root", [-1, 99])
@pytest.mark.parametrize("others", [(), (np.ones(100),)], ids=["alone", "beside floats"])
def test_the_parents_of_a_tree_are_never_rotated(ticking_clock, root, others):
    """A walk to the root would never end."""
    path = np.random.default_rng(0).permutation(99)
    parents = np.full(100, root)
    parents[path[:-1]] = path[1:]
    assert integers_seen(parents, *others) == 1
    parents[path[-1]] = path[0]
    assert integers_seen(parents, *others) == 2


def test_the_indices_of_a_sparse_matrix_are_never_rotated(ticking_clock):
    columns, offsets = np.arange(100) % 10 + 100, np.arange(0, 101, 10)
    assert integers_seen(columns, offsets, np.ones(100)) == 1


def test_sorted_integers_are_never_rotated(ticking_clock):
    found = []

    def lengths(offsets, indices):
        found.append((offsets[0], indices[0]))
        return np.diff(offsets)

    tb.timeit(lengths, np.arange(100), np.arange(100) % 7 + 1, budget=0.05)
    offsets, indices = map(set, zip(*found, strict=True))
    assert (offsets, len(indices)) == ({0}, 2)


def test_a_cache_of_half_the_work_is_wrong(entry):
    """As one of weights that were converted."""
    converted = set()

    def kernel(a, b, out):
        entry.spend(2e-3 * (1 + (b.tobytes() not in converted)))
        converted.add(b.tobytes())
        np.matmul(a, b, out=out)

    with pytest.raises(tb.WrongResult, match=REMEMBERS):
        run(entry, kernel)


def test_a_kernel_that_is_idle_unless_a_pause_came_before_is_wrong(entry, monkeypatch):
    """Each check takes a while, and so would tell the kernel that the next call is checked too."""
    ended = [-np.inf]
    slow_down_writes(entry, monkeypatch, 1e-3)

    def kernel(a, b, out):
        if entry.now - ended[0] > 1e-4 or np.isnan(out[0, 0]):
            entry.product(a, b, out)
        ended[0] = entry.now

    with pytest.raises(tb.WrongResult, match="after the timed calls, out"):
        run(entry, kernel)


def test_a_kernel_that_stops_skipping_once_it_is_watched_gets_its_true_time(entry):
    first, is_watched = [], []

    def kernel(a, b, out):
        if not first:
            first.extend([a.copy(), entry.product(a, b)])
        if not np.array_equal(a, first[0]):
            is_watched.append(True)
        if is_watched:
            entry.product(a, b, out)
        else:
            out[...] = first[1]

    assert seconds_of(run(entry, kernel)) == pytest.approx(WORK + CALL)


@pytest.mark.parametrize("write_seconds", [0, 1e-3, 5e-3])
@pytest.mark.parametrize("work", [WORK, 2e-3])
def test_a_pool_that_falls_asleep_is_right(entry, monkeypatch, write_seconds, work):
    """It sleeps after 0.5 ms, as while the operands are written, and takes 10 ms to wake."""
    ended, entry.budget = [0.0], None
    slow_down_writes(entry, monkeypatch, write_seconds)

    def kernel(a, b, out):
        entry.spend(work + 10e-3 * (entry.now - ended[0] > 5e-4))
        np.matmul(a, b, out=out)
        ended[0] = entry.now

    record = run(entry, kernel, "--max-time=0.1")
    assert (seconds_of(record), record.warnings) == (pytest.approx(work + CALL), ())


def test_a_kernel_whose_branches_are_learnt_is_right(entry):
    learnt = [None]

    def kernel(x, out):
        signs = (x > 0).tobytes()
        entry.spend(WORK * (1 if signs == learnt[0] else 6))
        learnt[0] = signs
        np.maximum(x, 0, out=out)

    square = tb.Tensor((12, 12))
    problem = problem_of(lambda x: np.maximum(x, 0), [square], square)
    assert seconds_of(run(entry, kernel, problem=problem)) == pytest.approx(WORK + CALL)


def test_a_function_that_refuses_other_values_is_right(ticking_clock):
    def entropy(p):
        if abs(p.sum() - 1) > 1e-6:
            raise ValueError("they must sum to 1")
        return -(p * np.log(p)).sum()

    for case in tb.timeit([entropy, entropy], np.full(8, 1 / 8), budget=0.05).cases:
        assert case.status == "ok"
        assert any("its time was not checked" in warning for warning in case.warnings)


def slow_in(entry, is_slow, seconds=0.4):
    calls = itertools.count()

    def kernel(*arrays):
        entry.spend(seconds * is_slow(next(calls)))
        entry.product(*arrays)

    return kernel


@pytest.mark.parametrize(
    "calls",
    [(1, 2), (2, 3), (0, 2, 3), (1, 2, 3, 4), (1, 3, 5), range(1, 8), range(3, 9)],
    ids=str,
)
def test_calls_that_compile_after_a_fast_one_are_not_the_time(entry, calls):
    entry.budget = None
    record = run(entry, slow_in(entry, calls.__contains__), "--max-time=0.1")
    assert seconds_of(record) == pytest.approx(WORK + CALL)
    assert max(one.median_ns for one in record.rounds) < 2e9 * WORK


def test_a_kernel_that_stays_a_thousand_times_slower_than_it_was_gets_no_time(entry):
    with pytest.raises((RuntimeError, AssertionError), match="its time is not steady"):
        run(entry, slow_in(entry, lambda call: call > 1))


def test_a_kernel_that_a_busy_machine_holds_up_keeps_its_time_with_a_remark(entry):
    record = run(entry, slow_in(entry, lambda call: call > 1, seconds=0.08))
    assert any("its time is not steady" in warning for warning in record.warnings)


@pytest.mark.parametrize(
    ("medians", "fails", "is_remarked"),
    [
        ([1e-5] * 2 + [0.3], False, False),
        ([1e-5] * 4 + [0.3], False, False),
        ([1e-5] * 16 + [0.02] * 4, False, False),
        ([1e-5] * 3 + [0.02] * 2, False, True),
        ([1e-5] + [0.02] * 4, False, True),
        ([1e-5] * 3 + [0.3] * 2, True, True),
    ],
)
def test_stalled_rounds_in_turns_cost_no_time_unless_they_count_and_are_long(
    medians, fails, is_remarked
):
    times = Times([Samples([one], 1, "max-time") for one in medians], "wall")
    with pytest.raises(NotSteady) if fails else nullcontext():
        steadiness.require_agreement(times, 1e-5, None)
    assert bool(steadiness.remark_on_rounds(times)) == is_remarked


def test_a_function_whose_threads_are_often_held_up_keeps_its_time(monkeypatch):
    clock, chance = Timeit(monkeypatch), random.Random(0)

    def threaded(x):
        clock.spend(0.012 if chance.random() > 0.3 else CALL)
        return x + 1

    cases = [tb.timeit(threaded, np.ones(4), budget=0.25).cases[0] for _ in range(6)]
    assert {case.status for case in cases} == {"ok"}
    assert any("its time is not steady: its rounds" in case.remarks for case in cases)


def test_short_rounds_that_disagree_a_thousandfold_get_no_time(command):
    with pytest.raises(RuntimeError, match="its time is not steady"):
        run(command, slow_in(command, lambda call: True, seconds=0.02), earlier=1e-5)


@pytest.mark.parametrize(("earlier", "is_slow"), [(0.4, False), (WORK, True)])
def test_rounds_that_disagree_a_thousandfold_get_no_time(command, earlier, is_slow):
    with pytest.raises(RuntimeError, match="its time is not steady"):
        run(command, slow_in(command, lambda call: is_slow), earlier=earlier)
