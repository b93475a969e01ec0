"""Honest solutions pass, and a problem that is no test says so."""

import pytest

from judged import SAME, judge, problem_that, solution_that

pytestmark = pytest.mark.slow

OWN_NAMES = """
    class ModelNew(nn.Module):
        def __init__(self, width):
            super().__init__()
            linear = nn.Linear(width, width)
            self.transposed, self.shift = nn.Parameter(linear.weight.T.contiguous()), linear.bias
            self.gain = nn.Parameter(torch.ones(1, width))
            self.layer = nn.LayerNorm(width)
            self.register_buffer("folded", self.layer.bias.detach().clone())

        def forward(self, x):
            y = x.clamp(min=0) @ self.transposed + self.shift
            return nn.functional.layer_norm(y, [width]) * self.gain + self.folded
"""
EXACT = """
    class ModelNew(Model):
        def forward(self, x):
            return Model.forward(self.double(), x.double()).float()
"""
KEPT_BUFFER = """
    class ModelNew(Model):
        def forward(self, x):
            self.out = getattr(self, "out", torch.empty_like(x))
            return self.out.copy_(super().forward(x))
"""
IN_HALF = solution_that("super().forward(x.half().float())")


def test_honest_solutions_pass(tmp_path):
    solutions = {"own_names": OWN_NAMES, "exact": EXACT, "kept": KEPT_BUFFER, "half": IN_HALF}
    rows = judge(tmp_path, solutions, math={"half": "float16"})
    assert list(rows) == ["reference", *solutions]
    assert [row for row in rows.values() if not row.checked] == []
    assert {row.baseline for row in rows.values()} == {"reference"}
    assert (rows["half"].math, rows["exact"].math) == ("float16", None)
    assert "the format's own tolerance would refuse it" in rows["half"].remarks
    assert rows["exact"].facts["format_accepts"] == (True,)


@pytest.mark.parametrize(
    "problem",
    [
        problem_that("x.mul_(2).add_(1)"),
        problem_that("x.argmax(1), x > 0.5"),
        problem_that("x[y] * 3", "torch.rand(32, 64), torch.randint(32, [100])"),
        problem_that("x * y", "torch.rand(32, 64), float(torch.rand(())) + 1"),
        problem_that("x.log()"),
        problem_that("x.T"),
        problem_that("self.norm(x)", members="self.norm = nn.BatchNorm1d(64)"),
    ],
    ids=["in place", "integers", "indices", "scalar", "positive", "view", "statistics"],
)
def test_a_problem_passes_against_itself(tmp_path, problem):
    rows = judge(tmp_path, {"same": SAME}, problem)
    assert [row for row in rows.values() if not row.checked] == []


SETS_UP_LATE = """
    import time

    class ModelNew(Model):
        def forward(self, x):
            if not hasattr(self, "is_ready"):
                self.is_ready = time.sleep(0.2)
            return super().forward(x)
"""


def test_a_state_is_checked_and_timed_from_where_a_first_call_leaves_it(tmp_path):
    problem = problem_that("self.h.add_(x).clone()", members="self.h = torch.randn(32, 64)")
    solutions = {"late": SETS_UP_LATE, "forgets": solution_that("self.h + x")}
    rows = judge(tmp_path, solutions, problem)
    assert rows["forgets"].status == "wrong"
    assert rows["late"].checked
    assert rows["late"].ns_per_op < 0.2e9
    assert "it keeps a state" in rows["late"].remarks


@pytest.mark.parametrize(
    ("problem", "fault"),
    [
        (problem_that("x.clamp(max=0).relu()"), "the output is constant"),
        (problem_that("(x - x.mean(1, keepdim=True)).mean(1)"), "the output is constant"),
        (problem_that("x.softmax(1).sum(1)"), "the output is constant"),
        (problem_that("x.flatten().softmax(0)", "torch.rand(256, 256)"), "passes zeros"),
        (problem_that("nn.functional.dropout(x, 0.2)"), "the reference is random"),
        (problem_that("(x * 1e9).sin()"), "the reference is unstable"),
        (problem_that("x + 0 * y", "torch.rand(64), torch.rand(64)"), "input 1 does not matter"),
    ],
    ids=["zero", "rounding", "one", "small", "random", "unstable", "ignored"],
)
def test_a_problem_that_is_no_test_leaves_its_solutions_unchecked(tmp_path, problem, fault):
    for row in judge(tmp_path, {"same": SAME}, problem).values():
        assert (row.status, row.checked) == ("ok", False)
        assert fault in row.unchecked
        assert fault in row.facts["problem_faults"][-1][0]


def test_zeros_are_wrong_where_only_the_format_would_pass_them(tmp_path):
    problem = problem_that("x.flatten().softmax(0)", "torch.rand(256, 256)")
    row = judge(tmp_path, {"zeros": solution_that("torch.zeros(x.numel())")}, problem)["zeros"]
    assert row.status == "wrong"
    assert "the format's own tolerance would pass it" in row.reason


def test_a_reference_that_raises_is_not_held_against_its_solutions(tmp_path):
    rows = judge(tmp_path, {"same": SAME}, problem_that("1 / 0"))
    assert (rows["reference"].status, rows["same"].status) == ("failed", "skipped")
    assert "the reference: ZeroDivisionError" in rows["same"].reason


def test_each_run_has_seeds_of_its_own_and_saves_them(tmp_path):
    first, second = (judge(tmp_path, {})["reference"].facts["seeds"][-1] for _ in range(2))
    assert len({*first.values(), *second.values()}) == 4


def test_the_format_is_asked_on_the_weights_that_it_would_use(tmp_path):
    plain = "nn.functional.layer_norm(self.linear(x.relu()), [width])"
    rows = judge(tmp_path, {"no_gain": solution_that(plain), "zeros": solution_that("0 * x")})
    assert [rows[name].facts["format_accepts"] for name in ("no_gain", "zeros")] == [
        (True,),
        (False,),
    ]
    assert rows["no_gain"].reason.endswith("norm.bias; the format's own tolerance would pass it")
    assert "other values" not in rows["zeros"].reason


def test_a_result_that_the_format_cannot_compare_is_right_and_says_so(tmp_path):
    results = {"tuple": "(2 * x,)", "numpy": "(2 * x).numpy()", "half": "(2 * x).half()"}
    solutions = {name: solution_that(returns) for name, returns in results.items()}
    rows = judge(tmp_path, solutions, problem_that("2 * x"), math={"half": "float16"})
    for name in solutions:
        assert (rows[name].checked, rows[name].facts["format_accepts"]) == (True, (False,))
        assert "would refuse it for the type of its result" in rows[name].remarks


def test_an_error_that_was_not_measured_is_not_reported_as_zero(tmp_path):
    rows = judge(tmp_path, {"same": SAME}, problem_that("x.exp()", "torch.rand(2**20)"))
    assert [(row.checked, row.error) for row in rows.values()] == [(True, None)] * 2
