import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorbench as tb
from support import catalog_of, request_of
from tensorbench.api import UsageError
from tensorbench.plan.patterns import Patterns
from tensorbench.plan.planner import make_plan
from tensorbench.plan.targets import Targets, default_threads
from tensorbench.results.outcomes import Unmeasured
from tensorbench_cuda.device import Cuda
from tensorbench_numpy import backend as numpy

NO_GPU = Unmeasured("skipped", "no GPU here")


def plan(*arguments, backends=(numpy,), cores=2, free=2**34, found=NO_GPU):
    catalog = catalog_of(*backends)
    catalog.devices["cuda"] = Cuda()
    request = request_of(arguments, catalog)

    def probe(what, *_):
        return found if what == "devices" else {}

    return make_plan(request, catalog, Targets(catalog, request.options, cores, probe), free)


def names(*arguments, **keywords):
    return [case.key.name for case in plan(*arguments, **keywords).cases]


def backend(name, operation="memcpy", threaded=False, **keywords):
    made = tb.Backend(name, **keywords)
    made.implements(operation, threaded=threaded)(lambda *arguments: None)
    return made


def test_the_suite_has_117_problems():
    assert len({case.key.problem for case in plan().cases}) == 117


def test_rivals_are_adjacent():
    fast = backend("fast", "contraction", threaded=True)
    assert names("64xNxN/640", backends=[fast, numpy]) == [
        f"contraction_64xNxN/640/{name}/threads:{threads}"
        for threads in (1, 2)
        for name in ("fast", "numpy")
    ]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("MEMCPY/80", ["memcpy/80/numpy/threads:1"]),
        ("BM_contraction_64xNxN_2T/10", ["contraction_64xNxN/10/numpy/threads:2"]),
        ("rowReduction/80", ["reduction/80/numpy/threads:1"]),
        ("BM_rowReduction_1T/80", ["reduction/80/numpy/threads:1"]),
        ("1x80x.*:1$", ["contraction_shapes/shape:1x80x13522/numpy/threads:1"]),
        ("nothing", []),
    ],
)
def test_patterns(pattern, expected):
    assert names(pattern) == expected


@pytest.mark.parametrize(
    ("name_filter", "sizes"),
    [("", [1, 2]), ("all", [1, 2]), ("py/2", [2]), ("-py/2", [1]), ("MEM", []), ("BM_.*/1", [1])],
)
def test_benchmark_filter(name_filter, sizes):
    found = names("-b", "memcpy", "-a", "N=1,2", f"--benchmark_filter={name_filter}")
    assert found == [f"memcpy/{n}/numpy/threads:1" for n in sizes]


def test_a_scopes_axis_replaces_the_global_one():
    found = plan("-a", "N=1,2", "-b", "6", "-a", "N=3", "-b", "memcpy", "-b", "0").cases
    expected = ["shuffling/3", "memcpy/1", "memcpy/2", "memcpy#2/1", "memcpy#2/2"]
    assert [case.key.problem for case in found] == expected


def test_a_spec_need_not_fit_a_benchmark_that_is_not_selected():
    tb.benchmark(lambda state, dtype: None, name="mine").axis("dtype", ["int8", "int4"])
    assert names("mine", "-a", "dtype=int8") == ["mine/dtype:int8"]


def test_an_axis_at_its_default_is_left_out_of_the_name():
    assert names("memcpy", "-a", "N=[333]", "-a", "dtype=float16,float32") == [
        "memcpy/333/numpy/threads:1",
        "memcpy/333/dtype:float16/numpy/threads:1",
    ]


def test_labels_are_cleaned_and_kept_distinct():
    tb.benchmark(lambda state, kind: None, name="free form").axis("kind", ["a/b", "a:b"])
    assert names("free") == ["free_form/kind:a_b", "free_form#2/kind:a_b"]


def test_a_backends_axis_multiplies_only_its_cases():
    tiled = backend("tiled").axis("tile", [8, 16]).axis("math", ["x"], operations=["other"])
    assert names("memcpy/10/", backends=[numpy, tiled]) == [
        "memcpy/10/numpy/threads:1",
        "memcpy/10/tile:8/tiled/threads:1",
        "memcpy/10/tile:16/tiled/threads:1",
    ]


def test_what_is_not_default_runs_only_when_asked_for():
    peer = backend("peer", default=False)
    assert names("memcpy/10/", backends=[numpy, peer]) == ["memcpy/10/numpy/threads:1"]
    assert names("/10/", "--backend", "peer", backends=[peer]) == ["memcpy/10/peer/threads:1"]
    for arguments, expected in (((), False), (("rare",), True)):
        tb.benchmark(lambda state: None, name="rare", default=False)
        assert ("rare" in names(*arguments)) is expected


def test_naming_an_unavailable_backend_says_how_to_get_it():
    absent = backend("absent", requires=["no_such_module"], install="pip install it")
    assert names("memcpy/10/", backends=[numpy, absent]) == ["memcpy/10/numpy/threads:1"]
    with pytest.raises(UsageError, match="needs no_such_module; to install: pip install it"):
        plan("--backend", "absent", backends=[absent])


def test_devices():
    on_gpu = {"backends": [backend("gpu", device="cuda"), numpy], "found": [{}, {}]}
    assert names("memcpy/10/", **on_gpu) == [
        "memcpy/10/numpy/threads:1",
        "memcpy/10/gpu/device:0",
        "memcpy/10/gpu/device:1",
    ]
    assert names("memcpy/10/gpu", "-d", "[1]", **on_gpu) == ["memcpy/10/gpu/device:1"]
    with pytest.raises(UsageError, match="no cuda device '2'; the devices are 0, 1"):
        plan("-d", "0,2", **on_gpu)
    with pytest.raises(UsageError, match="gpu is unavailable: no GPU here"):
        plan("--backend", "gpu", backends=on_gpu["backends"])


@pytest.mark.parametrize(
    ("cores", "expected"),
    [(1, (1,)), (2, (1, 2)), (10, (1, 4, 8, 10)), (64, (1, 4, 8, 12, 16, 64))],
)
def test_default_threads(cores, expected):
    assert default_threads(cores) == expected


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("padding", "-a", "N=3"), "at least 4"),
        (("memcpy", "-a", "N=1000000"), "7.276 TiB for its tensors .* 16 GiB of memory is free"),
        (("memcpy", "-a", f"N=1{'0' * 90}"), "PiB for its tensors"),
    ],
)
def test_skipped_before_anything_runs(arguments, reason):
    (case,) = plan(*arguments).cases
    assert case.key.name.endswith("/numpy/threads:1")
    assert re.search(reason, case.skip.reason)


def test_a_named_backend_has_no_rows_for_what_it_does_not_implement():
    found = names("--backend", "copier", "-a", "N=1", backends=[backend("copier")])
    assert found == ["memcpy/1/copier/threads:1"]


def test_a_problem_that_nothing_implements_is_not_dropped_in_silence():
    (case,) = plan("slicing/10$", backends=[backend("copier")]).cases
    assert case.skip.reason == "no available backend implements slicing"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-b", "99"], "no benchmark '99'"),
        (["-b", "-1"], "no benchmark '-1'"),
        (["-b", "shufling"], "'shufling'; did you mean 'shuffling'"),
        (["("], r"bad pattern '\('"),
        (["-a", "N=0"], "'N=0': N must be at least 1"),
        (["-a", "N=1.5"], "'1.5' is not a whole number"),
        (["-a", "N=[1,"], r"bad axis 'N=\[1,'"),
        (["-a", "dtype=int8"], "not one of float32, float64, float16"),
        (["memcpy", "-a", "M=1"], "'M=1': no selected case has the axis M; they have N, dtype"),
        (["shapes", "-a", "shape=2x3"], "a shape is MxKxN"),
        (["--backend", "nmpy"], "unknown backend 'nmpy'; the backends are numpy"),
        (["-b", "0", "-b", "contraction_shapes", "-a", "N=1"], "no case of contraction_"),
        (["-a", "N=[1:90000]"], r"'N=\[1:90000\]' makes \d+ problems to search"),
        (["-d", "0"], "no device '0'"),
        (["--benchmark_filter=-("], "bad pattern"),
        (["--threads", "0"], "--threads: bad value '0'"),
        (["--min-time", "nan"], "--min-time: bad value 'nan'"),
    ],
)
def test_bad_request(arguments, message):
    with pytest.raises(UsageError, match=message):
        plan(*arguments)


def test_cold_leaves_a_gpus_cases_alone_and_says_so(caplog):
    backends = [numpy, backend("gpu", device="cuda")]
    plan("memcpy/80/numpy", "--threads=1", "--cold", backends=backends, found=[{"name": "a GPU"}])
    assert caplog.messages == []
    made = plan("memcpy/80", "--threads=1", "--cold", backends=backends, found=[{"name": "a GPU"}])
    assert [case.key.backend for case in made.cases] == ["numpy", "gpu"]
    assert caplog.messages == ["--cold changes only the CPU's cases: a GPU's are cold by default"]


def test_a_cold_rows_bandwidth_ceiling_is_cold_and_its_arithmetic_ceiling_is_not():
    both = backend("both", "multiplyAdd")
    for operation in "memcpy", "contraction":
        both.implements(operation)(lambda *arguments: None)
    made = plan("contraction_NxNxN/80", "--threads=1", "--roofline", "--cold", backends=[both])
    cold = {case.key.benchmark: case.options["cold"] for case in made.ceilings}
    assert cold == {"bandwidth-ceiling": True, "arithmetic-ceiling": False}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("split", ["math:split/ours", "peer"]),
        ("strict,split", ["ours", "math:split/ours", "peer"]),
    ],
)
def test_a_backend_does_not_run_under_the_name_of_anothers_mode(values, expected):
    ours = backend("ours").axis("math", ["strict", "split"], default="strict")
    peer = backend("peer").axis("math", ["strict", "tf32"], default="strict", methods=["tf32"])
    found = names("memcpy/80", "--threads=1", "-a", f"math={values}", backends=[ours, peer])
    assert found == [f"memcpy/80/{name}/threads:1" for name in expected]


def test_a_split_product_competes_with_strict_ones_under_a_ceiling_of_its_own():
    gpu = backend("gpu", "multiplyAdd", device="cuda")
    gpu.implements("contraction")(lambda *arguments: None)
    split = {"emulates": {"split": ("float16", 3)}, "operations": ["contraction"]}
    gpu.axis("math", ["strict", "split"], default="strict", **split)
    arguments = "contraction_NxNxN/80", "-a", "math=strict,split", "--roofline"
    made = plan(*arguments, backends=[gpu], found=[{"name": "a GPU"}])
    assert len({case.new_record().task for case in made.cases}) == 1
    probes = {c.point["of"]: (c.problem.dtype, c.flops) for c in made.ceilings if c.variant}
    assert probes == {"float32": ("float32", 2 * 4096**3), "split": ("float16", 2 * 4096**3 // 3)}


def test_a_host_that_declares_matrix_units_gets_their_ceiling(monkeypatch):
    ours = backend("ours", "multiplyAdd").axis(
        "how", ["parts"], emulates={"parts": ("bfloat16", 6)}
    )
    ours.implements("contraction")(lambda *arguments: None)

    def products():
        made = plan("contraction_NxNxN/80", "--threads=1", "--roofline", backends=[ours])
        return [(c.point["of"], c.flops) for c in made.ceilings if c.problem.name == "contraction"]

    assert products() == []
    monkeypatch.setattr(type(catalog_of().devices["cpu"]), "matrix_dtypes", ["bfloat16"])
    assert products() == [("parts", 2 * 4096**3 // 6)]


def test_a_plan_above_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("tensorbench.plan.expansion.MAX_CASES", 5)
    assert len(plan("-b", "memcpy", "-a", "N=[1:5]").cases) == 5
    with pytest.raises(UsageError, match="makes at least 6 cases; the limit is 5"):
        plan("-b", "memcpy", "-b", "slicing", "-a", "N=[2:4]")


@given(st.text("memcpyz|^$.*?+{}1,()[]\\/_", max_size=7))
@settings(max_examples=1000)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_pattern_that_matches_is_never_ruled_out(pattern):
    with suppress(UsageError):
        possible = Patterns([pattern]).may_select("memcpy", ["numpy"])
        assert possible or not re.search(pattern, "memcpy/11/numpy/threads:1")


def test_an_axis_of_a_named_backend_may_go_unused():
    ours = backend("ours").axis("math", ["strict", "split"], operations=["contraction"])
    arguments = "memcpy/80", "--threads=1", "-a", "math=split"
    assert names(*arguments, "--backend=ours", backends=[ours]) == ["memcpy/80/ours/threads:1"]
    with pytest.raises(UsageError, match="no selected case has the axis math"):
        names(*arguments, backends=[ours])
