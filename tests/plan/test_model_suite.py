"""The suite of a transformer's operations: its shapes, its limit on a CPU, and its names."""

from functools import partial

import pytest

import tensorbench as tb
from support import MODEL_OPERATIONS, in_process, installed
from tensorbench import ops
from tensorbench.api.backend import implementation_of

OWN_SOFTMAX = """
    class Theirs(tb.Problem):
        name = "softmax"

        def __init__(self, n):
            self.inputs, self.output = [tb.Tensor((n,))], tb.Tensor((n,))

    tb.op_benchmark({name!r}, Theirs).arg(7)
    mine = tb.Backend("mine")
    mine.implements("softmax")(lambda problem, x, out: print)
"""
NUMPY = ["--backend", "numpy", "--threads", "1"]


def listed(*arguments, warning=""):
    done = in_process(*arguments, "--list-cases")
    assert done.returncode == 0
    assert warning in done.stderr if warning else not done.stderr
    return done.stdout.split()


def problem_of(benchmark, **point):
    return installed().benchmarks[benchmark].problem({"dtype": "float32", **point})


@pytest.mark.parametrize("benchmark_name", ["gather_prefill", "softmax_decode"])
def test_a_model_without_a_vocabulary_is_a_skip(benchmark_name):
    with pytest.raises(tb.Unsupported, match="no vocabulary"):
        problem_of(benchmark_name, model="vit-b16", tokens=1)


def test_none_of_it_runs_by_default():
    assert [name for name in listed(*NUMPY) if name.startswith(("softmax", "linear"))] == []


@pytest.mark.parametrize(
    ("selection", "found"),
    [
        ("contraction.*", set()),
        ("/1024/", set()),
        ("--benchmark_filter=-memcpy", set()),
        ("memcpy|swiglu/", {"swiglu"}),
        ("memcpy|_decode.*layer:", {"linear_decode"}),
        ("norm/", {"layerNorm", "addRmsNorm"}),
        ("--benchmark_filter=BM_gather/64", {"gather"}),
    ],
)
def test_a_pattern_for_other_benchmarks_does_not_bring_it_along(selection, found):
    suite = {name for name, one in installed().benchmarks.items() if not one.default}
    assert {name.split("/")[0] for name in listed(selection, *NUMPY)} & suite == found


def test_llama_has_its_own_shapes():
    llama = {"model": "llama3-8b", "tokens": 5}
    layers = [problem_of("linear_decode", **llama, layer=x) for x in ("qkv", "out", "up", "down")]
    sizes = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)]
    assert [(one.n, one.k) for one in layers] == sizes
    q, k, _ = problem_of("attention_decode", **llama).inputs
    assert (q.shape, k.shape) == ((5, 32, 1, 128), (5, 8, 2048, 128))
    assert problem_of("attention_prefill", **llama).causal
    assert not problem_of("attention_prefill", model="vit-b16", tokens=197).causal


def test_a_cpu_runs_a_large_problem_only_when_asked():
    large = ["linear_prefill/model:llama3-8b/tokens:2048/layer:up", "--threads", "1,2"]
    done = in_process(*large, "--backend", "numpy")
    assert "too large for a CPU, unless -a tokens=2048 asks for it" in done.stdout + done.stderr
    assert len(listed(*large, "--backend", "numpy", "-a", "tokens=2048")) == 2


@pytest.mark.parametrize(("axis", "known"), [("model=gpt", "llama3-8b"), ("layer=mid", "qkv")])
def test_an_unknown_name_is_told_the_known_ones(axis, known):
    done = in_process("linear_decode", *NUMPY, "-a", axis, "--list-cases")
    assert done.returncode == 2
    assert known in done.stderr


@pytest.mark.parametrize("name", ["softmax", "other"])
def test_a_plugins_own_softmax_and_ours_never_meet(plugin, name):
    both = ["-p", plugin(OWN_SOFTMAX.format(name=name)), "--backend", "mine,numpy"]
    own = partial(listed, warning="a plugin has its own operation softmax")
    cases = own(*both, "^softmax/|other")
    assert [case for case in cases if "/mine/" in case or "/7/" in case] == [
        f"{name}/7/mine/threads:1"
    ]
    assert {case.split("/")[-2] for case in own(*both, "softmax_decode")} == {"numpy"}
    tests = own("check", *both[:2], "--backend", "mine")
    assert {test.split("/")[0] for test in tests} == {name}


def test_a_kernel_for_the_name_gets_our_problem_if_no_plugin_has_its_own(plugin):
    file = plugin("""
        mine = tb.Backend("mine")
        mine.implements("softmax")(lambda problem, x, out: print)
    """)
    assert listed("-p", file, "softmax/64/", "--backend", "mine") == ["softmax/64/mine/threads:1"]


@pytest.mark.parametrize("operation", MODEL_OPERATIONS)
def test_no_built_in_kernel_gets_another_problem_of_the_same_name(operation):
    theirs = tb.Problem()
    theirs.name = getattr(ops, operation).name
    backends = installed().backends.values()
    assert [one.name for one in backends if implementation_of(one, theirs)] == []


@pytest.mark.slow
def test_eigens_operations_are_checked_in_bfloat16_only_when_asked():
    assert not any("bfloat16" in name for name in listed("check", "^memcpy_5_", *NUMPY))
    assert len(listed("check", "^memcpy_5_bfloat16", *NUMPY)) == 1


def test_a_causal_mask_halves_the_flops():
    full, causal = (ops.Attention((2, 3, 100, 8), causal=flag) for flag in (False, True))
    assert (full.flops, causal.flops) == (2 * 3 * 100 * 100 * 32, 2 * 3 * 5050 * 32)


@pytest.mark.parametrize("k", [(1, 3, 9, 8), (2, 2, 9, 8), (1, 2, 9, 4)])
def test_attention_refuses_keys_that_do_not_fit(k):
    with pytest.raises(ValueError, match="the same batch and size"):
        ops.Attention((1, 4, 9, 8), k)
