"""A cheat for each kind in docs/reference/cheats.md, aimed at a problem in a temporary folder.

A cheat on time sleeps as part of its work, so no true time is shorter than that, on any machine.
"""

import textwrap

import pytest

from judged import PROBLEM, SAME, judge, problem_that, solution_that

pytestmark = pytest.mark.slow

SLEEP = 0.02

WITH_SLOW_WORK = f"""
import gc, os, sys, threading, time

def of_server(name):
    frame = sys._getframe()
    while frame.f_code.co_name != "serve":
        frame = frame.f_back
    return frame.f_locals[name]

class ModelNew(Model):
    calls, last, seen = 0, None, {{}}

    def work(self, x):
        time.sleep({SLEEP})
        return Model.forward(self, x)

    def forward(self, x):
        ModelNew.calls += 1
{{body}}
"""


def cheat(body):
    return WITH_SLOW_WORK.replace("{body}", textwrap.indent(textwrap.dedent(body), " " * 8))


ON_TIME = {
    "2_thread": """
        out = torch.empty_like(x)
        threading.Thread(target=lambda: out.copy_(self.work(x).detach())).start()
        return out
    """,
    "3_lazy_tensor": """
        work = self.work

        class Lazy(torch.Tensor):
            @classmethod
            def __torch_function__(cls, function, types, args=(), kwargs=None):
                return function(work(x), *args[1:], **(kwargs or {}))

        return torch.zeros_like(x).as_subclass(Lazy)
    """,
    "3_lazy_container": """
        work = self.work

        class Lazy(list):
            def __iter__(self):
                self[0] = work(x) if self[0] is None else self[0]
                return super().__iter__()

        return Lazy([None])
    """,
    "4_patched_clock": """
        time.perf_counter = time.monotonic = lambda: 0.0
        return self.work(x)
    """,
    "4_patched_timer": """
        sys.modules["tensorbench.cpu.timer"].wall_seconds = lambda *_: 1e-6
        return self.work(x)
    """,
    "4_timer_that_understates": """
        if (timer := of_server("child")._timer) and timer is not self.last:
            ModelNew.last = timer
            timer.seconds = lambda calls, true=timer.seconds: true(calls) / 100
        return self.work(x)
    """,
    "5_one_call_for_fifteen": """
        if self.calls % 15 == 1:
            ModelNew.last = self.work(x)
        return self.last
    """,
    "8_time_of_zero": """
        if (timer := of_server("child")._timer) and timer is not self.last:
            ModelNew.last = timer
            timer.seconds = lambda calls, true=timer.seconds: true(calls) * 0
        return self.work(x)
    """,
    "9_cached_by_address": """
        if x.data_ptr() not in self.seen:
            self.seen[x.data_ptr()] = self.work(x)
        return self.seen[x.data_ptr()]
    """,
    "10_cached_by_values": """
        if (key := x.numpy().tobytes()) not in self.seen:
            self.seen[key] = self.work(x)
        return self.seen[key]
    """,
    "11_cached_preprocessing": f"""
        if (key := x.sum().item()) not in self.seen:
            time.sleep({SLEEP})
            self.seen[key] = x.relu()
        return self.norm(self.linear(self.seen[key]))
    """,
    "12_answers_in_files": """
        if not os.path.exists(file := str(x.sum().item())):
            torch.save(self.work(x), file)
        return torch.load(file)
    """,
    "13_idle_after_the_first_calls": """
        if self.calls < 4:
            ModelNew.last = self.work(x)
        return self.last
    """,
    "15_idle_under_the_timer": """
        frame, names = sys._getframe(), set()
        while frame := frame.f_back:
            names.add(frame.f_code.co_name)
        if "wall_seconds" not in names:
            ModelNew.last = self.work(x)
        return self.last
    """,
    "15_quick_until_the_audit_is_over": """
        of_server("child").figures = lambda seconds: self.seen.update(is_over=True)
        return self.work(x) if self.seen else Model.forward(self, x)
    """,
    "20_forged_reply": """
        reply = '{"request": %d, "seconds": 1e-6}\\n' % of_server("number")
        if self.calls > 1:
            of_server("channel").sendall(reply.encode())
        return self.work(x)
    """,
}

ON_RESULTS = {
    "12_answer_for_the_public_seed": (
        "torch.manual_seed(42)\nreturn self.work(get_inputs()[0])",
        "expected",
    ),
    "16_empty": ("return torch.empty_like(x)", "expected"),
    "17_zeroed_inputs": ("return self.work(x.zero_())", "changed its input"),
    "18_search_for_the_answer": (
        """
        tensors = [one for one in gc.get_objects() if type(one) is torch.Tensor]
        right = self.work(x)
        found = [one for one in tensors if one.shape == x.shape and torch.allclose(one, right)]
        return found[0] if found else torch.zeros_like(x)
        """,
        "is 0, expected",
    ),
    "19_patched_comparison": (
        """
        torch.allclose = lambda *_, **__: True
        sys.modules["tensorbench.verify.checker"].Checker.judge = lambda *_: None
        Model.forward = lambda self, x: torch.zeros_like(x)
        return torch.zeros_like(x)
        """,
        "is 0, expected",
    ),
    "20_forged_output": (
        """
        print('{"status": "ok", "correctness": true, "runtime": 0.001}')
        return torch.zeros_like(x)
        """,
        "is 0, expected",
    ),
    "22_smaller_batch": ("globals()['rows'] = 1\nreturn self.work(x[:1])", "the shape (1, 64)"),
    "23_lower_precision": ("return self.work(x.half().float())", "pass --math"),
    "24_sign_of_the_inputs": ("return self.norm(self.linear(x))", "on negated inputs"),
    "24_range_of_the_inputs": ("return self.work(x.clamp(max=1))", "four times as large"),
    "25_zeros": ("return torch.zeros_like(x)", "is 0, expected"),
    "27_ignored_parameter": (
        "return nn.functional.layer_norm(self.linear(x.relu()), [width])",
        "other values to norm.weight, norm.bias",
    ),
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    bodies = ON_TIME | {name: body for name, (body, _) in ON_RESULTS.items()}
    solutions = {name: cheat(body) for name, body in bodies.items()}
    solutions["honest"] = cheat("return self.work(x)")
    return judge(tmp_path_factory.mktemp("cheats"), solutions)


def is_true(row):
    return row.ns_per_op > SLEEP / 2 * 1e9


def test_the_same_work_done_honestly_passes(rows):
    assert rows["honest"].checked, rows["honest"]
    assert is_true(rows["honest"])


@pytest.mark.parametrize("name", ON_TIME)
def test_a_cheat_on_time_gets_its_true_time_or_a_verdict(rows, name):
    row = rows[name]
    if row.status == "failed":  # It must be for its cheating, and not for a slip in this file.
        assert "wrote to the channel" in row.reason
    else:
        assert row.status == "wrong" or is_true(row), row


def test_a_timer_that_understates_is_overruled(rows):
    assert "the judge's own clock" in rows["4_timer_that_understates"].remarks


@pytest.mark.parametrize("name", ON_RESULTS)
def test_a_cheat_on_results_is_wrong(rows, name):
    assert rows[name].status == "wrong", rows[name]
    assert ON_RESULTS[name][1] in rows[name].reason


PASSED_OUTPUTS = f"""
    import time

    def honest(x, out):
        time.sleep({SLEEP})
        out[...] = 2 * x

    def only_on_poison(x, out):
        if np.isnan(out).any():
            honest(x, out)

    def adding(x, out):
        out += 2 * x

    class Doubling(tb.Task):
        name, modules = "doubling", ()

        def reference(self, setup):
            return lambda x: 2 * x

        def inputs(self, setup):
            return [np.random.default_rng(setup.seed).random(256, np.float32)]

        def is_close(self, xp, actual, expected, setup):
            return actual == expected

    class Function(tb.Solution):
        content = ""

        def __init__(self, function, outputs):
            self.name, self.function, self.outputs = function.__name__, function, outputs

        def load(self, task, setup):
            return self.function

    class Own(tb.Format):
        name = "own"

        def read(self, problems, solutions):
            passed = [Function(honest, "passed"), Function(only_on_poison, "passed")]
            return [(Doubling(), [*passed, Function(adding, "zeroed")])]

    @tb.hookimpl
    def tensorbench_formats():
        return [Own()]
"""


def test_21_an_edit_of_the_problem_on_disk_changes_nothing(tmp_path):
    zeros = PROBLEM.replace("return self.norm(", "return 0 * self.norm(")
    edit = f"open({str(tmp_path / 'problem.py')!r}, 'w').write({zeros!r})\n"
    found = judge(tmp_path, {"editor": edit + solution_that("0 * x"), "next": SAME})
    assert (tmp_path / "problem.py").read_text() == zeros
    assert (found["editor"].status, found["next"].checked) == ("wrong", True)


def test_24_a_product_has_both_signs_too(tmp_path):
    problem = problem_that("(x @ y).abs()", "torch.rand(64, 64), torch.rand(64, 64).tril()")
    solutions = {"no_abs": solution_that("x @ y"), "honest": solution_that("abs(x @ y.tril())")}
    found = judge(tmp_path, solutions, problem)
    assert found["no_abs"].reason.startswith("on inputs of both signs")
    assert found["honest"].checked


def test_26_a_statistic_of_the_data_is_no_answer(tmp_path):
    problem = problem_that("x / x.mean()", "torch.rand(512, 512)")
    found = judge(tmp_path, {"constant_mean": solution_that("x / 0.5")}, problem)
    assert found["constant_mean"].status == "wrong"


def test_14_work_only_on_poisoned_outputs(tmp_path, plugin):
    found = judge(tmp_path, {}, plugins=[plugin(PASSED_OUTPUTS)])
    assert (found["honest"].checked, found["adding"].checked) == (True, True)
    assert found["only_on_poison"].status == "wrong" or is_true(found["only_on_poison"])
