"""`tb.timeit` on arguments and results in any container, with NumPy's arrays."""

import random
import threading
from collections import OrderedDict, UserDict, deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType, SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

import tensorbench as tb
from support import installed
from tensorbench.functions.arguments import Arguments
from tensorbench.functions.given import Given
from tensorbench.functions.state import State
from tensorbench.measure.arrays import Arrays
from tensorbench.verify.operand import Operand

pytestmark = pytest.mark.usefixtures("ticking_clock")

timeit = partial(tb.timeit, budget=0.01)
Pair = namedtuple("Pair", "w label")


@dataclass(frozen=True, slots=True)
class Frozen:
    w: object
    label: str = "frozen"


class Plain:
    def __init__(self, w):
        self.w, self.lock, self.itself = w, threading.Lock(), self


CONTAINERS = {
    "named tuple": (lambda w: Pair(w, "a"), lambda box: box.w),
    "dataclass": (Frozen, lambda box: box.w),
    "object": (Plain, lambda box: box.w),
    "ordered dict": (lambda w: OrderedDict(w=w), lambda box: box["w"]),
    "user dict": (lambda w: UserDict(w=w), lambda box: box["w"]),
    "nested": (lambda w: deque([SimpleNamespace(a={1: w})]), lambda box: box[0].a[1]),
}
each_container = pytest.mark.parametrize(("pack", "unpack"), CONTAINERS.values(), ids=CONTAINERS)


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal((12, 12), dtype=np.float32)


def statuses(results):
    return [case.status for case in results]


@each_container
def test_an_argument_keeps_its_class_and_the_user_s_values(x, pack, unpack):
    box, before, classes = pack(x), x.copy(), set()

    def doubling(box):
        classes.add(type(box))
        return np.multiply(unpack(box), 2, out=unpack(box))

    functions = [lambda box: 2 * unpack(box), doubling, lambda box: 2 * before]
    _, changing, remembering = timeit(functions, box)
    assert "changed its input: arguments[0]" in changing.reason
    assert remembering.reason.startswith("on the arguments halved")
    assert classes == {type(box)}
    assert unpack(box) is x
    assert np.array_equal(x, before)


@each_container
def test_a_result_is_compared_in_any_container(x, pack, unpack):
    functions = [lambda x: pack(2 * x), lambda x: pack(x + x), lambda x: pack(3 * x)]
    assert statuses(timeit(functions, x)) == ["ok", "ok", "wrong"]

    def check(output, expected):
        return np.array_equal(unpack(output), unpack(expected))

    assert statuses(timeit(functions, x, check=check)) == ["ok", "ok", "wrong"]


def test_results_with_the_same_names_are_matched_by_name(x):
    functions = [
        lambda x: SimpleNamespace(top=x.max(0), least=x.min(0), loss=1.5),
        lambda x: {"top": x.max(0), "least": x.min(0), "loss": 1.5},
        lambda x: (x.max(0), x.min(0), 1.5),
        lambda x: OrderedDict(least=x.max(0), top=x.min(0), loss=1.5),
        lambda x: SimpleNamespace(top=x.max(0), least=x.min(0), loss=2.5),
    ]
    results = timeit(functions, x)
    assert statuses(results) == ["ok", "ok", "ok", "wrong", "wrong"]
    assert results.cases[-1].reason.startswith("out.loss is 2.5")


def test_keyword_arguments_are_copied_checked_and_may_be_overwritten(x):
    out = np.zeros_like(x)
    functions = [lambda x, by, out, n=n: np.multiply(x, n * by, out=out) for n in (1, 1, 2)]
    kwargs = {"by": 3, "out": out}
    assert statuses(timeit(functions, x, kwargs=kwargs, inplace="out")) == ["ok", "ok", "wrong"]
    reason = timeit(functions, x, kwargs=kwargs).cases[0].reason
    assert "kwargs['out'][" in reason
    assert "pass inplace=['out']" in reason
    assert not out.any()


def test_a_sweep_s_keyword_arguments_may_depend_on_the_point(x):
    seen = set()

    def summing(x, axis):
        seen.add(axis)
        return x.sum(axis)

    tb.sweep(summing, lambda n: (x,), {"n": [0, 1]}, kwargs=lambda n: {"axis": n}, budget=0.02)
    assert seen == {0, 1}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"kwargs": [1]}, "kwargs must be a dict"),
        ({"kwargs": {1: 2}}, "each key of kwargs must be a string, not int"),
        ({"inplace": ["out"]}, "inplace names 'out', which is not among the kwargs"),
        ({"kwargs": {"n": 2}, "inplace": "n"}, "inplace names argument 'n', a int, which is no"),
    ],
)
def test_bad_keywords_raise(x, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        timeit(pytest.fail, x, **keywords)


def test_an_array_that_takes_another_s_place_is_a_change(x):
    def replacing(factor, state):
        state["w"] = factor * state["w"]
        state["step"] += 1

    def overwriting(state):
        assert state["step"] == 0
        state["w"] *= 2

    functions = [partial(replacing, 2), overwriting, partial(replacing, 3)]
    state = {"w": x, "step": 0}
    assert statuses(timeit(functions, state, inplace=[0])) == ["ok", "ok", "wrong"]
    assert "changed its input: arguments[0]['w']" in timeit(functions[0], state).cases[0].reason
    assert state["w"] is x
    assert state["step"] == 0


def test_a_cache_that_grows_is_checked_and_starts_anew_in_each_call(x):
    def appending(factor, cache, new):
        assert len(cache.keys) == len(x)
        cache.keys = np.concatenate([cache.keys, factor * new])

    functions = [partial(appending, factor) for factor in (1, 1, 2)]
    results = timeit(functions, SimpleNamespace(keys=x), x[:1].copy(), inplace=[0])
    assert statuses(results) == ["ok", "ok", "wrong"]
    assert "arguments[0].keys[12, " in results.cases[2].reason


def test_an_empty_cache_is_empty_in_each_call_and_afterwards(x):
    def attending(x, cache):
        cache.layers.append(x)
        return sum(cache.layers)

    cache = SimpleNamespace(layers=[])
    assert statuses(timeit([attending, lambda x, cache: x + 0], x, cache)) == ["ok", "ok"]
    assert cache.layers == []


def test_a_write_through_one_view_shows_in_another(x):
    def through(first, second):
        first += 1
        return second * 2

    def before(first, second):
        return (second * 2, first.__iadd__(1))[0]

    results = timeit([through, through, before], x[:8].T, x[4:], inplace=[0])
    assert statuses(results) == ["ok", "ok", "wrong"]


slices = st.builds(slice, st.integers(0, 2), st.integers(3, 6), st.integers(1, 2))
views = st.tuples(slices, slices, st.sampled_from([np.asarray, np.transpose, np.flipud, np.real]))


@settings(max_examples=40)
@given(st.lists(views, min_size=1, max_size=4), st.sampled_from(["f4", "c8", "i2"]))
def test_views_keep_their_values_strides_and_overlaps(recipes, dtype):
    base = np.arange(36).astype(dtype).reshape(6, 6)
    originals = [change(base[rows, columns]) for rows, columns, change in recipes]
    arrays = Arrays(installed().libraries.values(), installed().devices["cpu"])
    as_given = Given(originals, {}, (), arrays)
    arguments = Arguments(as_given, State([print], as_given, arrays), arrays)
    copies = arguments.around([one.values.copy("K") for one in arguments.inputs])
    for copy, original in zip(copies, originals, strict=True):
        assert np.array_equal(copy, original)
        assert not np.shares_memory(copy, base)
        overlaps = [np.shares_memory(original, other) for other in originals]
        assert [np.shares_memory(copy, other) for other in copies] == overlaps


def test_a_view_as_another_type_still_has_the_same_bits(x):
    functions = [lambda x, bits: -x, lambda x, bits: (bits ^ np.int32(-(2**31))).view("f4")]
    assert statuses(timeit(functions, x, x.view("i4"))) == ["ok", "ok"]


@pytest.mark.parametrize("start", [0, 1, 3])
def test_a_function_gets_the_alignment_strides_and_class_that_were_given(x, start):
    def traits(array):
        return array.ctypes.data % 64, array.strides, type(array), array.flags.writeable

    view, seen = x.ravel()[start : start + 16][None].view(np.recarray), set()
    view.flags.writeable = False
    timeit(lambda array: seen.add(traits(array)), view)
    assert seen == {traits(view)}


def test_a_misaligned_operand_is_read_from_an_aligned_address():
    halves = tb.Tensor((8,), "float16")
    operand = Operand("x", halves, installed().devices["cpu"], guard=0, offset=2)
    assert (operand.array.ctypes.data % 8, operand.memory().ctypes.data % 8) == (2, 0)


def test_a_masked_array_keeps_its_mask(x):
    masked = np.ma.masked_less(x, 0)
    functions = [lambda m: m.sum(), lambda m: m.filled(0).sum(), lambda m: m.data.sum()]
    assert statuses(timeit(functions, masked)) == ["ok", "ok", "wrong"]


class CopiesItself(Plain):
    def __deepcopy__(self, memo):
        return self


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda x: [MappingProxyType({"w": x})], r"arguments\[0\], a mappingproxy, holds arrays"),
        (lambda x: [CopiesItself(x)], r"its own way to copy loses arguments\[0\].w"),
        (lambda x: [[x.astype(ml_dtypes.int4)]], r"arguments\[0\]\[0\] is an array of int4"),
        (lambda x: [x, x.view("i4")], "view the same memory as different types"),
    ],
)
def test_what_cannot_be_copied_is_refused_before_any_call(x, arguments, message):
    with pytest.raises(TypeError, match=message):
        timeit(pytest.fail, *arguments(x), inplace=[0])


def test_a_future_is_waited_for_in_every_call(x):
    futures, pending = [], []

    def submitting(factor, x):
        pending.extend(future for future in futures[-1:] if not future.done())
        futures.append(pool.submit(np.multiply, x, factor))
        return {"product": futures[-1]}

    with ThreadPoolExecutor(1) as pool:
        results = timeit([lambda x: 2 * x, partial(submitting, 2), partial(submitting, 3)], x)
    assert (statuses(results), pending) == (["ok", "ok", "wrong"], [])


def test_work_that_is_put_off_gets_no_time(x):
    (case,) = timeit(lambda x: (2 * row for row in x), x)
    assert case.status == "failed"
    assert "it returned a generator, whose work is not yet done" in case.reason


def test_a_result_that_cannot_be_compared_is_not_wrong(x):
    _, case = timeit([np.abs, lambda x: threading.Lock()], x)
    assert case.status == "failed"
    assert "it returned a lock, which only check= can compare" in case.reason


def test_a_data_frame_is_compared_by_its_values_and_a_sparse_matrix_is_not(x):
    frame = pytest.importorskip("pandas").DataFrame
    functions = [frame, lambda x: frame(x + 0), lambda x: frame(-x), csr_array]
    assert statuses(timeit(functions, x)) == ["ok", "ok", "wrong", "failed"]


class Recurrent:
    def __init__(self, w):
        self.w, self.hidden, self.steps = w, np.zeros(len(w), w.dtype), 0

    def step(self, x):
        self.steps += 1
        self.hidden = np.tanh(self.w @ self.hidden + x / self.steps)
        return self.hidden


def test_an_object_s_method_starts_from_the_same_state_in_each_call(x):
    cell, twin, other = Recurrent(x), Recurrent(x.copy()), Recurrent(x.copy())
    hidden, other.steps = cell.hidden, 1
    results = timeit([cell.step, twin.step, other.step], x[0].copy())
    assert statuses(results) == ["ok", "ok", "wrong"]
    assert results.cases[0].bytes == x.nbytes + 3 * hidden.nbytes
    assert (cell.hidden is hidden, cell.steps) == (True, 0)


def test_an_array_in_a_closure_is_as_it_was_afterwards(x):
    weights = x.copy()
    results = timeit([lambda x: x * weights, lambda x: np.multiply(x, weights, out=weights)], x)
    assert statuses(results) == ["ok", "ok"]
    assert np.array_equal(weights, x)


def test_a_data_frame_is_as_it_was_in_every_call_and_afterwards():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": np.arange(1.0, 9), "b": np.ones(8)})
    before = frame.copy()

    def overwrites(frames):
        frames[0].loc[:, "a"] *= 2
        frames[0]["c"] = 1
        return frames[0]["a"].to_numpy()

    functions = [lambda frames: frames[0]["a"].to_numpy() * 2, overwrites]
    assert [case.status for case in timeit(functions, [frame])] == ["ok", "ok"]
    assert frame.equals(before)


@pytest.mark.parametrize("kind", [list, deque, bytearray])
def test_a_sequence_of_numbers_is_as_it_was_in_every_call_and_afterwards(kind):
    numbers, seen = kind([3, 1, 2]), set()

    def reverses(numbers):
        seen.add(tuple(numbers))
        numbers.reverse()
        return list(numbers)

    results = timeit([lambda numbers: list(numbers)[::-1], reverses, list], numbers)
    assert [case.status for case in results] == ["ok", "ok", "wrong"]
    assert (seen, numbers) == ({(3, 1, 2)}, kind([3, 1, 2]))


def test_an_object_without_arrays_is_passed_itself_and_put_back():
    class Counter:
        def __init__(self):
            self.steps = {"done": 0}

    def step(x, counter):
        assert counter is own
        counter.steps["done"] += 1
        counter.has_run = True
        return x * counter.steps["done"]

    own = Counter()
    timeit([step, lambda x, counter: x * 1], np.arange(8.0), own).raise_for_status()
    assert vars(own) == {"steps": {"done": 0}}


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_goes_on_between_calls_and_is_put_back_at_the_end(kind):
    passed, held, drawn = kind(0), kind(1), set()

    def draws(x, passed):
        drawn.add(passed.random())
        return x * held.random()

    timeit(draws, np.ones(8), passed)
    assert len(drawn) > 1
    assert (passed.random(), held.random()) == (kind(0).random(), kind(1).random())
