"""A filling's values can be had again, whether or not a copy of them was kept."""

import numpy as np
import pytest

import tensorbench as tb
from support import check_kernel
from tensorbench.cpu.device import Cpu
from tensorbench.verify.operands import Operands
from verify.simulated import problem_of


def shuffle(xp, rng, x, y):
    rng.shuffle(x)


def count(xp, rng, x, y):
    x[...], y[...] = 1, 2


class Unseeded(tb.Uniform):
    def draw(self, rng, shape, dtype):
        return np.random.default_rng().uniform(self.low, self.high, shape)


PASSES = {
    "unseeded": tb.Pass(values=Unseeded(3, 90)),
    "drawn": tb.Pass(),
    "own values": tb.Pass(values=tb.Uniform(3, 90)),
    "unwidened": tb.Pass(widen=False),
    "prepared": tb.Pass(prepare=shuffle),
    "repeatable": tb.Pass(draw=False, prepare=count, repeatable=True),
}


def operands_for(dtype, reference=np.add):
    """The second input's elements overlap."""
    inputs = [tb.Tensor((300, 200), dtype), tb.Tensor((300, 200), dtype, strides=(1, 2))]
    return Operands(problem_of(reference, inputs, inputs[0]), Cpu(), seed=7)


@pytest.mark.parametrize("narrowed", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
@pytest.mark.parametrize("name", PASSES)
def test_earlier_values_come_back(name, dtype, narrowed):
    operands, seen = operands_for(dtype), []
    for _ in range(3):
        filling = operands.fill(PASSES[name], narrowed)
        seen.append((filling, [one.array.copy() for one in operands.inputs]))
    for filling, values in seen * 2:
        operands.refill(filling)
        operands.check_undamaged(filling)
        for operand, expected in zip(operands.inputs, values, strict=True):
            assert operand.array.tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", PASSES)
def test_a_dump_has_the_inputs_and_the_reference_from_before_the_damage(name):
    operands = operands_for("float64")
    filling = operands.fill(PASSES[name])
    x, y = (one.array.copy() for one in operands.inputs)
    operands.inputs[0].array[5, 6] = 1000
    with pytest.raises(tb.WrongResult, match=r"inputs\[0\]\[5, 6\] went from .* to 1000"):
        operands.check_undamaged(filling)
    arrays = operands.snapshot(filling, PASSES[name])
    np.testing.assert_array_equal(arrays["input0"], x)
    np.testing.assert_array_equal(arrays["reference"], x + y)


@pytest.mark.parametrize("widen", [False, True])
def test_a_reference_that_overwrites_its_inputs_leaves_the_operands_alone(widen):
    operands = operands_for("float64", lambda x, y: np.add(x, y, out=x))
    filling = operands.fill(tb.Pass(widen=widen))
    x, y = (one.array.copy() for one in operands.inputs)
    np.testing.assert_array_equal(filling.reference.values[0], x + y)
    np.testing.assert_array_equal(operands.inputs[0].array, x)


def test_a_subclass_of_a_built_in_operation_may_overwrite_the_inputs_of_its_reference():
    class Hollow(tb.ops.Memcpy):
        def reference(self, xp, a):
            xp.fill_diagonal(a, 0)
            return a

    def kernel(a, out):
        out[...] = a - np.diag(a.diagonal())

    assert check_kernel(Hollow(9), kernel).error == 0
