from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(
    not (find_spec("tensorbench_torch") and find_spec("torch")),
    reason="tensorbench-torch or PyTorch is not installed",
)

EVERY_OPERATION = (
    r"^(?!contraction_shapes)\w+/(80|128)/",
    "^(linear|batchedContraction|softmax|layerNorm|addRmsNorm|swiglu|attention|gather)/64/",
)

# Generating code takes over a second for each operation, so Dynamo's graph stands in for most.
ONE_IS_GENERATED = """
    import sys

    if "tensorbench.workers.worker" in sys.orig_argv:
        import torch._inductor

        generate = torch._inductor.compile

        def compile(graph, examples, options):
            if "rms_norm" not in graph.code:
                return graph.forward
            tb.context().note("generated", "yes")
            return generate(graph, examples, options | {"cpp_cache_precompile_headers": False})

        torch._inductor.compile = compile
"""


@pytest.mark.slow
def test_every_formula_is_one_graph_and_is_right(run, plugin):
    cases = run("torch-compile", "-p", plugin(ONE_IS_GENERATED), *EVERY_OPERATION, threads="2")
    assert [case["status"] for case in cases.values()] == ["ok"] * 36
    assert cases["addRmsNorm/64/torch-compile/threads:2"]["notes"]["generated"] == "yes"


@pytest.mark.gpu
@pytest.mark.slow
def test_every_operation_is_right_on_the_gpu(run):
    cases = run("torch-compile-cuda", *EVERY_OPERATION, "--benchmark_filter=device:0")
    assert [case["status"] for case in cases.values()] == ["ok"] * 36
