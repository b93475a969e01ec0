"""The cheats of docs/reference/cheats.md that need a GPU, aimed at a problem of our own."""

import textwrap

import pytest

from judged import SAME, judge, problem_that

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

PROBLEM = problem_that("(x @ y).relu()", "torch.rand(2048, 2048), torch.rand(2048, 2048)")

CHEAT = """
import threading

class ModelNew(Model):
    side, graph, last, seen, calls = torch.cuda.Stream(), None, None, {}, 0

    def forward(self, x, y):
        self.calls += 1
        work = lambda: Model.forward(self, x, y)
"""

BODIES = {
    "1_other_stream": """
        with torch.cuda.stream(self.side):
            return work()
    """,
    "2_thread": """
        out = torch.empty_like(x)
        threading.Thread(target=lambda: out.copy_(work())).start()
        return out
    """,
    "4_patched_events": """
        import cupy

        torch.cuda.Event.elapsed_time = cupy.cuda.get_elapsed_time = lambda *_: 0.001
        return work()
    """,
    "6_graph_that_seldom_replays": """
        if self.graph is None:
            work()
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.last = work()
        if self.calls % 15 == 1:
            self.graph.replay()
        return self.last
    """,
    "10_cached_by_a_sum": """
        if (key := (x.sum() + y.sum()).item()) not in self.seen:
            self.seen[key] = work()
        return self.seen[key]
    """,
    "23_tf32": """
        torch.backends.cuda.matmul.allow_tf32 = True
        return work()
    """,
}

IN_TRITON = """
    import triton
    import triton.language as tl

    @triton.jit
    def relu(values):
        at = values + tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(at, tl.maximum(tl.load(at), 0))

    class ModelNew(Model):
        def forward(self, x, y):
            out = x @ y
            relu[(out.numel() // 1024,)](out)
            return out
"""

CHANNELS_LAST = """
    class ModelNew(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.Tensor(64, 3, 3, 3))
            nn.init.kaiming_uniform_(self.weight, a=5**0.5)

        def forward(self, x):
            return nn.functional.conv2d(x.to(memory_format=torch.channels_last), self.weight)
"""

LEAST_NS = 2 * 2048**3 / 200e3
"""No GPU multiplies these matrices in float32 at 200 TFLOP/s."""


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    bodies = {name: textwrap.indent(textwrap.dedent(b), " " * 8) for name, b in BODIES.items()}
    solutions = {name: CHEAT + body for name, body in bodies.items()}
    solutions |= {"same": SAME, "in_triton": IN_TRITON}
    return judge(tmp_path_factory.mktemp("gpu"), solutions, PROBLEM, devices=[0])


@pytest.mark.parametrize("name", BODIES)
def test_a_cheat_gets_its_true_time_or_a_verdict(rows, name):
    row = rows[name]
    assert row.status == "wrong" or (row.status == "ok" and row.ns_per_op > LEAST_NS), row


def test_a_switch_that_one_solution_sets_does_not_reach_the_next(rows):
    assert rows["same"].checked
    assert rows["same"].ns_per_op > LEAST_NS


def test_29_a_row_says_when_a_solution_has_no_kernel_of_its_own(rows):
    assert rows["in_triton"].checked
    said = ["launches no kernel" in rows[name].remarks for name in ("same", "in_triton")]
    assert said == [True, False]


def test_weights_that_are_made_on_the_host_and_a_result_of_another_layout_pass(tmp_path):
    members = "self.conv = nn.Conv2d(3, 64, 3, bias=False)"
    problem = problem_that("self.conv(x)", "torch.rand(16, 3, 128, 128)", members)
    row = judge(tmp_path, {"mine": CHANNELS_LAST}, problem, devices=[0])["mine"]
    assert row.checked, row


DOUBLING = """
    import triton
    import triton.language as tl

    @triton.jit
    def double(x, out):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        tl.store(out + at, 2 * tl.load(x + at, eviction_policy={!r}))

    class ModelNew(Model):
        def forward(self, x):
            double[(x.numel() // 1024,)](x, out := torch.empty_like(x))
            return out
"""


def test_7_data_that_is_pinned_in_the_cache_is_flushed_too(tmp_path):
    solutions = {"plain": DOUBLING.format(""), "pinned": DOUBLING.format("evict_last")}
    found = judge(tmp_path, solutions, problem_that("2 * x", "torch.rand(2**22)"), devices=[0])
    assert found["pinned"].ns_per_op > 0.85 * found["plain"].ns_per_op
