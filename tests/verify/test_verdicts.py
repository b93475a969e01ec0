"""What a kernel may declare, and what it is told of a wrong result.

A test that takes `entry` runs through both the command and `tb.timeit`. The others are of what
only a problem of the command has: its own values, bounds and output arrays, and `--dump`.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tensorbench as tb
from support import BRIEFLY, in_process
from tensorbench.measure.candidate import CONSTANT_PASSES
from verify.simulated import CALL, WORK, problem_of, product_problem, seconds_of
from verify.test_checker import run_check


def run(entry, problem, function):
    return entry.run(problem, lambda *arrays: lambda: function(*arrays))


def integer_product(narrow, wide):
    limits = np.iinfo(narrow)
    factor = tb.Tensor((16, 16), narrow, tb.Uniform(limits.min, limits.max))
    return problem_of(np.matmul, [factor, factor], tb.Tensor((16, 16), wide))


@pytest.mark.parametrize(
    ("narrow", "wide"), [("int8", "int32"), ("uint8", "uint32"), ("int16", "int64")]
)
def test_an_integer_product_may_not_overflow(entry, narrow, wide):
    problem = integer_product(narrow, wide)
    run(entry, problem, lambda a, b, out: np.matmul(a, b, out=out, dtype=wide))
    with pytest.raises(tb.WrongResult, match="where 0 is allowed"):
        run(entry, problem, lambda a, b, out: np.copyto(out, a @ b))


def test_an_integer_product_of_one_width_wraps_around(entry):
    run(entry, integer_product("int8", "int8"), np.matmul)


@pytest.mark.parametrize(
    ("extreme", "end", "dtype"), [(np.min, -1, "bfloat16"), (np.max, 1, "float16")]
)
def test_the_end_of_the_range_is_not_a_rows_extreme(extreme, end, dtype):
    inputs, output = [tb.Tensor((2, 8192), dtype)], tb.Tensor((2,), dtype)
    problem = problem_of(lambda x: extreme(x, axis=1), inputs, output)
    run_check(problem, lambda x, out: extreme(x, axis=1, out=out))
    with pytest.raises(tb.WrongResult, match="on a narrower range of values"):
        run_check(problem, lambda x, out: out.fill(end))


def test_a_row_says_if_a_constant_would_pass(entry):
    def warnings(threshold):
        def count(x):
            return (x > threshold).sum(axis=1)

        problem = problem_of(count, [tb.Tensor((4, 50))], tb.Tensor((4,), "int64"))
        return entry.run(problem, lambda x, out: tb.Returning(lambda: count(x))).warnings

    assert CONSTANT_PASSES in warnings(threshold=2)
    assert CONSTANT_PASSES not in warnings(threshold=0)


@pytest.mark.parametrize(
    "narrowed",
    [lambda x: np.clip(x, -1, 1), lambda x: np.clip(x, -100, 100), lambda x: x * (abs(x) < 10)],
)
def test_a_built_in_product_is_checked_on_large_values(narrowed):
    with pytest.raises(tb.WrongResult, match="on large and widely spread values"):
        run_check(
            tb.ops.Contraction(m=9, k=20, n=7),
            lambda a, b, out: np.matmul(narrowed(b), narrowed(a), out=out),
        )


def test_what_a_kernel_returns_is_checked_and_not_copied_in_its_time(entry):
    def set_up(a, b, out):
        return tb.Returning(lambda: entry.product(a, b))

    record = entry.run(product_problem(), set_up)
    assert seconds_of(record) == pytest.approx(WORK + CALL)
    assert record.checked_calls > 64


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (lambda c: c + 1, r"out\[\d+, \d+\] is .* off by 1 "),
        (lambda c: None, "it returned None"),
        (lambda c: (c, c), r"it returned 2 value\(s\), and not 1 array"),
        (lambda c: c[:1], r"it returned the shape \(1, 12\), and not \(12, 12\)"),
        (lambda c: c.astype(np.float64), "it returned the dtype float64, and not float32"),
        (lambda c: "done", "it returned a str, and not an array"),
    ],
)
def test_returning_something_else_is_wrong(entry, result, reason):
    with pytest.raises(tb.WrongResult, match=reason):
        entry.run(product_problem(), lambda a, b, out: tb.Returning(lambda: result(a @ b)))


def test_a_returned_buffer_that_is_not_always_refreshed_is_wrong(entry):
    def set_up(a, b, out):
        buffer, calls = np.empty_like(out), iter(range(10**9))
        return tb.Returning(lambda: buffer if next(calls) % 3 else entry.product(a, b, buffer))

    with pytest.raises(tb.WrongResult):
        entry.run(product_problem(), set_up)


def rounded_to_half(a, b, out):
    np.matmul(a.astype(np.float16).astype(a.dtype), b, out=out)


def writes_past_an_input(a, b, out):
    np.matmul(a, b, out=out)
    as_strided(b, (b.size + 1,), (b.itemsize,))[-1] = 0


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda a, b, out: np.matmul(a[:-1], b, out=out[:-1]), r"out\[11, \d+\] was never set"),
        (lambda a, b, out: np.matmul(a[:, :-1], b[:-1], out=out), "off by"),
        (lambda a, b, out: out.fill(np.inf), "is inf"),
        (rounded_to_half, "off by"),
        (writes_past_an_input, r"1 element.*nearest 1 past the end of (inputs|arguments)\[1\]"),
    ],
)
def test_a_faulty_product_is_wrong(entry, function, reason):
    with pytest.raises(tb.WrongResult, match=reason):
        run(entry, product_problem(), function)


def add_and_sum(inplace=True):
    def reference(x, y):
        return (x + y, (x + y).sum()) if inplace else (x + y).sum()

    inputs = [tb.Tensor((9,), inplace=inplace), tb.Tensor((9,))]
    return problem_of(reference, inputs, tb.Tensor(()))


def adding(then=lambda x: None):
    def set_up(x, y, out):
        def run():
            out[...] = np.add(x, y, out=x).sum()
            then(x)

        return run

    return set_up


def test_an_input_in_place_is_restored_before_every_call(entry):
    found = []
    record = entry.run(add_and_sum(), adding(lambda x: found.append(abs(x).max())))
    assert record.restored
    assert len(found) > 64
    assert max(found) <= 2


def test_an_input_in_place_is_checked_as_an_output(entry):
    with pytest.raises(tb.WrongResult, match=r"(inputs|arguments)\[0\]\[4\] is 7, expected"):
        entry.run(add_and_sum(), adding(lambda x: x.put(4, 7)))


def test_a_changed_input_names_the_way_to_declare_it(entry):
    with pytest.raises(tb.WrongResult, match=r"changed its input: .* inplace=(True|\[0\])"):
        entry.run(add_and_sum(inplace=False), adding())


def off_by(share=0.0, amount=0.0):
    return lambda a, b, out: lambda: np.copyto(out, a @ b * (1 + share) + amount)


@pytest.mark.parametrize(
    ("kernel", "loose", "tight"),
    [
        (off_by(share=1e-3), "--rtol 2e-3 --atol 1e-5", "--rtol 5e-4 --atol 1e-5"),
        (off_by(amount=1e-3), "--atol 2e-3", "--atol 5e-4"),
    ],
)
def test_tolerances_replace_the_bound_and_the_row_says_so(entry, kernel, loose, tight):
    for arguments in "", tight:
        with pytest.raises(tb.WrongResult, match=r"rtol=? and (--)?atol=? replace the bound"):
            entry.run(product_problem(), kernel, *arguments.split())
    warnings = entry.run(product_problem(), kernel, *loose.split()).warnings
    assert [text for text in warnings if text.startswith("held to rtol=") and "0.002" in text]


def test_tolerances_may_be_tighter_than_the_bound(entry):
    with pytest.raises(tb.WrongResult, match="where 0 is allowed"):
        entry.run(product_problem(), off_by(), "--rtol", "0", "--atol", "0")


def reason_for(entry, shape, damage):
    """Of a copy, which `damage(x, out)` makes."""
    with pytest.raises(tb.WrongResult) as wrong:
        run(entry, problem_of(np.copy, [tb.Tensor(shape)], tb.Tensor(shape)), damage)
    return str(wrong.value)


@pytest.mark.parametrize(
    ("shape", "where", "extent"),
    [
        ((10, 200), np.s_[:, 192:], "4%, in columns 192 to 199 of every row"),
        ((10, 200), np.s_[9], "10%, in every column of row 9"),
        ((10, 200), np.s_[8:, :2], "0.2%, in columns 0 to 1 of rows 8 to 9"),
        ((10, 200), np.s_[:, 7::8], "12.5%, in columns 7, 15, ... 199 of every row"),
        ((4, 5, 6), np.s_[3], "25%, in slice 3 along axis 0"),
        ((200,), np.s_[192:], "4%, in elements 192 to 199"),
        ((200,), [3, 20, 90, 91], "2%, in elements 3, 20 and 90 to 91"),
        ((200,), [3, 20, 90, 91, 150], "2.5%"),
        ((10, 200), np.s_[:], "100%"),
        ((10, 200), np.s_[2, 3], "no other of the 2000 elements is wrong"),
    ],
)
def test_a_reason_says_where_the_errors_lie(entry, shape, where, extent):
    def damage(x, out):
        out[...] = x
        out[where] += 1

    assert reason_for(entry, shape, damage).split("; ")[1] == extent.replace(
        "%", "% of the elements are wrong"
    )


def test_adding_to_the_output_is_reading_it_before_it_was_written(entry):
    reason = reason_for(entry, (5,), lambda x, out: np.add(out, x, out=out))
    assert "out[0] was never set, or read before it was written" in reason
    assert "tb.Returning" not in reason
    assert "--rtol" not in reason


def test_a_returned_value_is_noticed(command):
    assert "wrap the kernel in tb.Returning" in reason_for(command, (5,), lambda x, out: x.copy())


@pytest.mark.parametrize(("error", "marginal"), [(1.11, True), (3, False)])
def test_a_marginal_miss_is_called_so(error, marginal):
    tensor = tb.Tensor((5,), "float64")
    problem = problem_of(np.copy, [tensor], tensor, error_bound=lambda *_: 1.0)
    with pytest.raises(tb.WrongResult) as wrong:
        run_check(problem, lambda x, out: np.add(x, error, out=out))
    assert (f"a marginal miss, at {error:.2f} times the bound" in str(wrong.value)) == marginal


@pytest.mark.slow
@pytest.mark.parametrize("words", [BRIEFLY, ["check"]], ids=["run", "check"])
def test_dump_saves_the_first_wrong_case(plugin, tmp_path, words):
    path = plugin("""
        mine = tb.Backend("mine")

        def double(n):
            problem = tb.Problem()
            problem.name, problem.reference = "double", lambda xp, x: 2 * x
            problem.output = tb.Tensor((n,), "bfloat16")
            problem.inputs = [problem.output]
            return problem

        tb.op_benchmark("double", double).arg(5).arg(6)

        @mine.implements("double")
        def triple(problem, x, out):
            return lambda: np.copyto(out, x + x + x)
    """)
    dump = tmp_path / "wrong.npz"
    np.savez(dump, input0=np.zeros(1), output=np.zeros(1))  # An earlier run has left this.
    done = in_process(*words, "-p", path, "double", "--backend", "mine", "--dump", dump)
    assert done.returncode == 1
    assert done.stdout.count(f"its arrays are in {dump}") == 1, done.stdout
    with np.load(dump) as arrays:
        assert sorted(arrays) == ["input0", "output", "reference"]
        assert arrays["input0"].any()
        np.testing.assert_array_equal(arrays["reference"], 2 * arrays["input0"])
        np.testing.assert_allclose(arrays["output"], 3 * arrays["input0"], rtol=0.01)


def test_a_returning_kernel_that_its_check_runs_again_is_right(command):
    random = np.random.default_rng(0)

    def draw():
        command.spend(WORK)
        return random.random((67, 67), np.float32)

    assert command.run(tb.ops.Random(67), lambda out: tb.Returning(draw)).status == "ok"
