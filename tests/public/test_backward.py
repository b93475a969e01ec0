"""`backward=True` with PyTorch: gradients are checked by name, and each pass has its time."""

import copy
import re
from functools import partial

import numpy as np
import pytest

import tensorbench as tb
from support import in_process

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.usefixtures("ticking_clock")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
timeit = partial(tb.timeit, backward=True, budget=0.01)


def verdicts(functions, *arguments, **keywords):
    results = timeit(functions, *arguments, **keywords)
    return {c.backend: "ok" if c.status == "ok" else f"{c.status}: {c.reason}" for c in results}


def leaf(*shape, **keywords):
    torch.manual_seed(len(shape))
    return torch.randn(*shape, requires_grad=True, **keywords)


def scale(x, w):
    return x * w


def scale_with(backward):
    """Return `scale` as a custom function, whose gradients are `backward(x, w, dy)`."""

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w):
            context.save_for_backward(x, w)
            return x * w

        @staticmethod
        def backward(context, dy):
            return backward(*context.saved_tensors, dy)

    return Scale.apply


def right(x, w, dy):
    return dy * w, (dy.float() * x).sum(0).to(w.dtype)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.norm = nn.Linear(8, 8), nn.LayerNorm(8)

    def forward(self, x):
        return self.norm(self.linear(x))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_wrong_gradient_is_named(device, dtype):
    functions = {
        "baseline": scale,
        "custom": scale_with(right),
        "lost row": scale_with(lambda x, w, dy: (dy * w, (dy * x)[:-1].sum(0))),
        "no cotangent": scale_with(lambda x, w, dy: (w.expand_as(x), right(x, w, dy)[1])),
        "none": scale_with(lambda x, w, dy: (dy * w, None)),
        "no graph": lambda x, w: (x * w).detach(),
        "forward": lambda x, w: x * w + 1,
    }
    kind = {"device": device, "dtype": dtype}
    found = verdicts(functions, leaf(16, 32, **kind), leaf(32, **kind))
    assert {name: text.partition("[")[0] for name, text in found.items()} == {
        "baseline": "ok",
        "custom": "ok",
        "lost row": "wrong: w.grad",
        "no cotangent": "wrong: x.grad",
        "none": "wrong: w.grad",
        "no graph": "wrong: out has no gradient: it is not a tensor with requires_grad=True",
        "forward": "wrong: out",
    }


@pytest.mark.parametrize("device", DEVICES)
def test_parameters_are_matched_and_named_and_their_gradients_are_left_alone(device):
    block, x = Block().to(device), leaf(4, 8, device=device)
    norm, renamed = block.norm, nn.Sequential(*copy.deepcopy(block).children())
    kept = block.norm.weight.grad = torch.full((8,), 7.0, device=device)
    functions = {
        "block": block,
        "copy": copy.deepcopy(block),
        "renamed": renamed,
        "frozen": lambda x: F.layer_norm(block.linear(x), (8,), norm.weight.detach(), norm.bias),
    }
    results = timeit(functions, x)
    assert [case.status for case in results] == ["ok", "ok", "ok", "wrong"]
    assert results["frozen"].reason.startswith("norm.weight.grad[")
    assert "float64" not in str(results)
    assert norm.weight.grad is kept
    assert kept.tolist() == [7.0] * 8
    assert [x.grad, norm.bias.grad, renamed[0].weight.grad] == [None] * 3


def test_a_gradient_that_is_right_only_for_a_weight_of_ones_is_wrong():
    weight = nn.Parameter(torch.ones(8))
    hasty = scale_with(lambda x, w, dy: (dy.clone(), (dy * x).sum(0)))
    found = verdicts(
        {"right": lambda x: x * weight, "hasty": lambda x: hasty(x, weight)}, leaf(4, 8)
    )
    assert found["right"] == "ok"
    assert found["hasty"].startswith("wrong: with other values for weight, x.grad[")


def test_a_gradient_that_the_baseline_stops_must_be_zero():
    functions = {"stops": lambda x, w: x * w.detach(), "flows": scale}
    found = verdicts(functions, leaf(4, 8), leaf(8))
    assert (found["stops"], found["flows"][:13]) == ("ok", "wrong: w.grad")


def test_a_gradient_that_cancels_to_zero_may_keep_another_remainder():
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
    reordered, off = copy.deepcopy(plain), copy.deepcopy(plain)
    off[0].bias.register_hook(lambda gradient: gradient + 0.01)
    functions = {
        "plain": plain,
        "other": reordered.to(memory_format=torch.channels_last),
        "off": off,
    }
    found = verdicts(functions, torch.randn(4, 3, 10, 10))
    assert (found["plain"], found["other"]) == ("ok", "ok")
    assert found["off"].startswith("wrong: 0.bias.grad[")


def test_a_random_function_has_its_gradients_checked():
    def forgets_the_mask(x):
        return x + (F.dropout(x) - x).detach()

    found = verdicts([F.dropout, nn.Dropout(), forgets_the_mask], leaf(64, 64))
    assert [text[:5] for text in found.values()] == ["ok", "ok", "wrong"]
    assert "input.grad" in found["forgets_the_mask"]


def test_parameters_that_cannot_be_matched_are_refused_and_not_wrong():
    linear = nn.Linear(8, 4, bias=False)
    transposed = nn.Parameter(linear.weight.detach().T.clone())
    found = verdicts({"linear": linear, "other": lambda x: x @ transposed}, leaf(3, 8))
    assert found["linear"] == "ok"
    assert found["other"].startswith("failed: ")
    assert (
        "it has transposed, but no parameter with the name or the values of weight"
        in found["other"]
    )


def test_a_graph_of_the_users_is_not_freed():
    w = leaf(8)
    computed = w.exp()
    found = verdicts({"inside": lambda x: x * w.exp(), "outside": lambda x: x * computed}, leaf(8))
    assert found["inside"] == "ok"
    assert "it uses computed, whose graph a backward pass would free" in found["outside"]
    computed.sum().backward()
    assert w.grad.equal(computed)


def test_each_of_several_outputs_gets_its_own_cotangent():
    def both(x, *, bias):
        return {"top": (x + bias["b"]).max(1), "loss": x.square().mean()}

    def loss_is_cut_off(x, *, bias):
        return both(x, bias=bias) | {"loss": x.detach().square().mean() + 0 * x.sum()}

    def bias_is_doubled(x, *, bias):
        return both(x, bias={"b": 2 * bias["b"] - bias["b"].detach()})

    functions = [both, both, loss_is_cut_off, bias_is_doubled]
    found = verdicts(functions, leaf(4, 8), kwargs={"bias": {"b": leaf(8)}})
    assert [*found.values()][:2] == ["ok", "ok"]
    assert found["loss_is_cut_off"].startswith("wrong: x.grad[")
    assert found["bias_is_doubled"].startswith("wrong: bias['b'].grad[")


def test_a_backward_pass_may_overwrite_its_cotangent_only_if_that_is_declared():
    def in_place(x, w, dy):
        dw = (dy * x).sum(0)
        return dy.mul_(w).view_as(dy), dw

    functions, arguments = {"plain": scale, "in place": scale_with(in_place)}, (leaf(4, 8), leaf(8))
    assert "pass inplace=['cotangents']" in verdicts(functions, *arguments)["in place"]
    assert set(verdicts(functions, *arguments, inplace=["cotangents"]).values()) == {"ok"}


def test_an_overwritten_argument_has_the_gradient_of_its_old_values():
    functions = {"doubles": lambda x: x.mul_(2) + 1, "adds": lambda x: x.add_(x.detach()) + 1}
    found = verdicts(functions, leaf(8) * 1, inplace=[0])
    assert (found["doubles"], found["adds"][:13]) == ("ok", "wrong: x.grad")


def test_a_reference_and_an_own_check_see_the_gradients():
    def check(actual, expected):
        return torch.allclose(actual.gradients["w"], expected.gradients["w"])

    functions = {"right": scale_with(right), "none": scale_with(lambda x, w, dy: (dy * w, None))}
    for keywords in {"reference": scale}, {"reference": scale, "check": check}:
        found = verdicts(functions, leaf(4, 8), leaf(8), **keywords)
        assert (found["right"], found["none"][:5]) == ("ok", "wrong")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_differentiates_wherever_it_is_called(mode):
    arguments = leaf(4, 8), leaf(8)
    with mode():
        assert set(verdicts([scale, scale_with(right)], *arguments).values()) == {"ok"}


@pytest.mark.parametrize(
    ("function", "argument", "why"),
    [
        (np.sin, np.ones(3), "it needs the arrays of a library such as PyTorch or JAX"),
        (torch.sin, torch.ones(3), "no argument or weight is a tensor with requires_grad=True"),
        (torch.argmax, leaf(3), "no result of the baseline is a tensor with requires_grad=True"),
    ],
)
def test_what_has_nothing_to_differentiate_is_refused(function, argument, why):
    with pytest.raises(ValueError, match=f"^backward=True has nothing to differentiate: {why}$"):
        timeit(function, argument)


def test_each_pass_has_its_own_time_which_reaches_the_file_pandas_and_the_page(
    ticking_clock, tmp_path
):
    pytest.importorskip("pandas")
    ticking_clock.tick = 1e-7

    def taking(forward_seconds, backward_seconds):
        custom = scale_with(lambda *saved: ticking_clock.spend(backward_seconds) or right(*saved))
        return lambda x, w: ticking_clock.spend(forward_seconds) or custom(x, w)

    functions = {"slow forward": taking(3e-3, 1e-3), "slow backward": taking(1e-3, 2e-3)}
    timeit(functions, leaf(64, 64), leaf(64)).save(tmp_path / "both.json")
    results = tb.load(tmp_path / "both.json")
    frame = results.to_pandas()
    assert list(frame["ns_per_op"]) == pytest.approx([4e6, 3e6], rel=0.001)
    assert list(frame["backward_ns"]) == pytest.approx([1e6, 2e6], rel=0.001)
    # The output, the gradient of x, and the product that is summed into that of w.
    assert list(frame["peak_bytes"]) == pytest.approx([3 * 4 * 64 * 64] * 2, rel=0.02)
    assert re.search(r"\| backward ns \| peak B \|", str(results))
    assert in_process("report", "both.json", "-o", "both.html", cwd=tmp_path).returncode == 0
    page = (tmp_path / "both.html").read_text()
    assert "The backward pass alone" in page
    assert "allocates beyond its arguments" in page


def test_a_sweep_and_the_fixture_take_the_keyword(tensorbench):
    swept = tb.sweep(
        scale, lambda n: (leaf(4, n), leaf(n)), {"n": [2, 3]}, backward=True, budget=0.01
    )
    fixed = tensorbench([scale, torch.mul], leaf(4, 8), leaf(8), backward=True, budget=0.01)
    assert ["backward_ns" in case.figures for case in (*swept, *fixed)] == [True] * 4


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
def test_a_compiled_module_has_the_same_names(device):
    block, hasty = Block().to(device), Block().to(device)
    hasty.norm.weight.register_hook(lambda gradient: gradient * 1.1)
    compiled = torch.compile(block, backend="aot_eager")
    found = verdicts(
        {"compiled": compiled, "eager": block, "hasty": hasty}, leaf(4, 8, device=device)
    )
    assert (found["compiled"], found["eager"]) == ("ok", "ok")
    assert found["hasty"].startswith("wrong: norm.weight.grad[")


def test_rounding_may_take_one_term_of_a_gradient_across_a_kink():
    """The gradient then jumps, though by little beside its other terms."""
    torch.manual_seed(0)
    x, bias, weight = torch.randn(256, 16), torch.randn(16), torch.ones(256, 1)
    x[0, 6], weight[0] = -bias[6], 2e-3

    def leaky(x, bias, weight):
        y = x + bias
        return weight * (F.relu(y) + 1e-3 * (y - y.detach()) * (y < 0))

    functions = {
        "baseline": lambda x, bias, weight: weight * F.relu(x + bias),
        "rounded": lambda x, bias, weight: weight * F.relu(x + bias + 1e-9),
        "leaky": leaky,
    }
    found = verdicts(functions, x, bias.requires_grad_(), weight)
    assert found["rounded"] == "ok"
    assert found["leaky"].startswith("wrong: bias.grad")


def test_a_gradient_that_is_only_noise_does_not_set_the_error():
    """That of a bias before a batch norm is zero, so its relative error means nothing."""
    torch.manual_seed(0)
    block = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
    for case in timeit([block, copy.deepcopy(block)], leaf(32, 8)):
        assert 0 < case.error < 1e-5
