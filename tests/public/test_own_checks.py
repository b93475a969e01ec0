"""Whatever way of being checked a built-in operation has, a plugin's can have."""

import numpy as np
import pytest

import tensorbench as tb
from support import check_kernel


class Moments(tb.Problem):
    """Each row's mean in float32, its sum of squares in float16, and where its peak is."""

    name = "moments"
    inputs = (tb.Tensor((8, 32)),)
    outputs = (tb.Tensor((8,)), tb.Tensor((8,), "float16"), tb.Tensor((8,), "int32"))

    def reference(self, xp, x):
        return x.mean(axis=1), (x * x).sum(axis=1), x.argmax(axis=1)


def moments(x, *outputs):
    for out, values in zip(outputs, Moments().reference(np, x), strict=True):
        out[...] = values


def test_several_outputs_have_their_own_types():
    def kernel(x, *outputs):
        assert [out.dtype for out in outputs] == ["float32", "float16", "int32"]
        moments(x, *outputs)

    assert 0 < check_kernel(Moments(), kernel).bound_used <= 1
    assert Moments().bytes == 8 * 32 * 4 + 8 * (4 + 2 + 4)


@pytest.mark.parametrize(("index", "error"), [(0, 1e-4), (1, 0.1), (2, 1)])
def test_the_wrong_one_of_several_outputs_is_named(index, error):
    def kernel(x, *outputs):
        moments(x, *outputs)
        outputs[index][5] += error

    with pytest.raises(tb.WrongResult, match=rf"^outputs\[{index}\]\[5\] is "):
        check_kernel(Moments(), kernel)


def test_an_unwritten_second_output_is_named():
    with pytest.raises(tb.WrongResult, match=r"^outputs\[1\]\[0\] was never set"):
        check_kernel(Moments(), lambda x, mean, squares, peak: moments(x, mean, np.empty(8), peak))


def test_a_reference_that_lacks_an_output_is_refused():
    class Lacking(Moments):
        def reference(self, xp, x):
            return super().reference(xp, x)[:2]

    with pytest.raises(ValueError, match="a tuple of 3 arrays"):
        check_kernel(Lacking(), moments)


class Total(tb.Problem):
    """Its bound is so loose that only an exact pass can see a lost term."""

    name = "total"
    inputs = (tb.Tensor((1000,)),)
    output = tb.Tensor(())

    def reference(self, xp, x):
        return x.sum()

    def error_bound(self, xp, reference, x):
        return 2.0


class ExactTotal(Total):
    def check_passes(self, methods):
        def round_up(xp, rng, x):
            xp.ceil(x, out=x)

        return [tb.Pass(), tb.Pass("on whole numbers", tb.Uniform(1, 2), round_up, exact=True)]


def test_an_exact_pass_sees_what_the_bound_lets_through():
    def loses_a_term(x, out):
        x[1:].sum(out=out)

    assert check_kernel(ExactTotal(), lambda x, out: x.sum(out=out)).bound_used < 1e-3
    assert check_kernel(Total(), loses_a_term).bound_used < 1
    with pytest.raises(tb.WrongResult, match=r"^on whole numbers, out is 1998, expected 2000"):
        check_kernel(ExactTotal(), loses_a_term)


class Product(tb.Problem):
    """It keeps count of the rows that its reference is asked for."""

    name = "product"

    def __init__(self, rows, dtype="float32"):
        self.inputs = [tb.Tensor((rows, 16), dtype), tb.Tensor((16, 256), dtype)]
        self.output = tb.Tensor((rows, 256), dtype)
        self.asked = []

    def reference(self, xp, a, b):
        self.asked.append(len(a))
        return a @ b


class InParts(Product):
    def inputs_of_rows(self, rows, a, b):
        return a[rows], b


class Projected(InParts):
    flops = 2 * 10**9  # Only a product that costs this much is projected.

    def projected_reference(self, xp, weights, a, b):
        return a @ (b @ weights)


def test_a_reference_in_parts_covers_every_row_once_a_pass():
    problem = InParts(300)
    check_kernel(problem, np.matmul)
    assert max(problem.asked) < 300
    assert sum(problem.asked) == 300 * len(problem.check_passes(frozenset()))
    assert problem.checking_bytes() < Product(300).checking_bytes()


def test_a_projection_spares_the_reference_of_right_rows():
    problem = Projected(300)
    check_kernel(problem, np.matmul)
    assert 0 < sum(problem.asked) < 10


@pytest.mark.parametrize("kind", [Product, InParts, Projected])
def test_one_wrong_element_is_found_at_its_place_in_the_whole(kind):
    def kernel(a, b, out):
        np.matmul(a, b, out=out)
        out[290, 7] += 0.01

    with pytest.raises(tb.WrongResult, match=r"^out\[290, 7\] is ") as raised:
        check_kernel(kind(300), kernel)
    assert [mismatch.place for mismatch in raised.value.worst] == [(290, 7)]


class Exponential(tb.Problem):
    name = "exponential"
    inputs = (tb.Tensor((64,)),)
    output = tb.Tensor((64,))
    approximations = ("series",)

    def reference(self, xp, x):
        return xp.exp(x)

    def check_passes(self, methods):
        return [tb.Pass(bound=(lambda xp, reference, x: 0.06) if "series" in methods else None)]


def four_terms(x, out):
    out[...] = 1 + x + x**2 / 2 + x**3 / 6


def test_a_problems_own_method_widens_the_bound_only_if_it_is_declared():
    assert 0.1 < check_kernel(Exponential(), four_terms, ["series"]).bound_used < 1
    for methods in ([], ["tf32"]):
        with pytest.raises(tb.WrongResult):
            check_kernel(Exponential(), four_terms, methods)
    with pytest.raises(tb.WrongResult, match=r"where 0\.06 is allowed"):
        check_kernel(Exponential(), lambda x, out: np.add(x, 1, out=out), ["series"])


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="series, not 'serie'"):
        check_kernel(Exponential(), four_terms, ["serie"])


FLOAT8_PRODUCTS = pytest.mark.parametrize(
    "problem",
    [
        pytest.param(problem, id=f"{problem.name}-{dtype}")
        for dtype in ("float8_e5m2", "float8_e4m3fn")
        for problem in (Product(24, dtype), tb.ops.Contraction(24, 64, 24, dtype))
    ],
)


def float8_kernel(problem, fault=lambda product: product, terms=None):
    def kernel(a, b, out):
        left, right = (b, a) if problem.name == "contraction" else (a, b)
        out[...] = fault(left[:, :terms].astype(np.float32) @ right[:terms].astype(np.float32))

    return kernel


@FLOAT8_PRODUCTS
def test_a_correctly_rounded_float8_product_passes(problem):
    accuracy = check_kernel(problem, float8_kernel(problem))
    assert 0 < accuracy.error <= tb.traits(problem.dtype).roundoff


@FLOAT8_PRODUCTS
@pytest.mark.parametrize("name", ["lost term", "scaled"])
def test_a_faulty_float8_product_fails(problem, name):
    # A derived bound allows for a float8 intermediate, which a sum does not have.
    scale = 1.1 if isinstance(problem, tb.Sum) else 1.6
    fault = {"terms": -1} if name == "lost term" else {"fault": lambda product: product * scale}
    with pytest.raises(tb.WrongResult, match=r"out\[\d+, \d+\] is "):
        check_kernel(problem, float8_kernel(problem, **fault))


@pytest.mark.parametrize(
    ("dtype", "largest", "roundoff"),
    [("float8_e5m2", 57344, 2**-3), ("float8_e4m3fn", 448, 2**-4), ("float16", 65504, 2**-11)],
)
def test_the_traits_of_narrow_floats(dtype, largest, roundoff):
    traits = tb.traits(dtype)
    assert (traits.is_narrow, traits.accumulator) == (True, "float32")
    assert (traits.max, traits.roundoff) == (largest, roundoff)


def test_a_check_that_returns_an_array_is_told_so(ticking_clock):
    (case,) = tb.timeit(np.sin, np.ones(8), reference=np.sin, check=np.isclose, budget=0.01)
    assert "check must return one bool, not an array of the shape (8,)" in case.reason
