from importlib.resources import files
from itertools import combinations, product

import pytest

import tensorbench as tb
from support import SHARED, check
from tensorbench_numpy import backend
from tensorbench_shapes.configs import config_text
from tensorbench_shapes.configs.reader import read_benchmarks, read_tests
from tensorbench_shapes.generated import COMMON, all_pairs, generated_tests

CONFIG = """label: "a b"
  input { dimension: [2, 4, 9, 9] data_type: DATA_HALF format: TENSOR_NHWC }
  filter { dimension: [6, 4, 3, 3] data_type: DATA_HALF format: TENSOR_NHWC }
  convolution { pad: 1 compute_mode: DATA_HALF }
  beta: 0.5 fwd_algo: CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM"""
OVERLAYS = """
  test { convolution { pad: [0, 2] compute_mode: DATA_FLOAT } beta: 0 workspace_limit: 0 }
  test { label: "DISABLED_b" input { stride: [999, 99, 10, 1] } all_algos: CONVOLUTION_BWD_DATA }
  test { input { data_type: DATA_INT8 } }
  test { filter { format: TENSOR_NCHW_VECT_C } }"""


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "my.textproto").write_text(text)
        return tmp_path / "my.textproto"

    return save


@pytest.fixture
def entries(saved):
    return read_tests(saved(f"convolution_test {{ reference {{ {CONFIG} }} {OVERLAYS} }}"))


def test_defaults_and_inference(entries):
    label, layer, enabled, _ = entries[0]
    assert (label, enabled, layer.algorithm, layer.math) == ("conv_FWD_a_b", True, 0, "default")
    assert (layer.flipped, layer.padding, layer.workspace_limit) == (True, (1, 0), None)
    assert layer.y == tb.Tensor((2, 6, 9, 7), "float16", tb.Uniform(0, 1), (378, 1, 42, 6))


def test_overlays(entries):
    first, second = entries[1].problem, entries[2].problem
    assert (first.padding, first.compute_type) == ((0, 2), "float32")
    assert (first.beta, first.workspace_limit) == (0.5, 0)
    assert (second.direction, second.algorithm) == ("backward_data", "all")
    assert (second.x.strides, entries[2].enabled) == ((999, 99, 10, 1), False)


def test_what_cannot_run_is_a_skip(entries):
    for entry, reason in zip(entries[3:], ["INT8", "VECT_C"], strict=True):
        with pytest.raises(tb.Unsupported, match=reason):
            entry.make()


def test_repeated_labels_are_made_distinct(saved):
    entries = read_benchmarks(saved(f"# note\rconvolution_benchmark {{ {CONFIG} }}" * 3))
    assert [entry.label for entry in entries] == [f"conv_FWD_a_b{n}" for n in ("", "#2", "#3")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pad:", "padd:", 'line 4: .*no field named "padd"'),
        ("pad: 1", "pad: x", "line 4: "),
        ("[6, 4,", "[6, 5,", "a b: x has 4 channels"),
        ("9] data_type: DATA_HALF", "9]", "a b: input: it needs a data_type"),
        ("9] data_type", "9] stride: 1 data_type", "a b: input: it needs either"),
        ("fwd_algo: CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM", "", "a b: it needs fwd_algo"),
        ("CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM", "99", "a b: fwd_algo cannot be 99"),
    ],
)
def test_errors_name_the_place_and_the_cause(saved, old, new, message):
    with pytest.raises(ValueError, match=f"my.textproto: {message}[^\n]*$"):
        read_benchmarks(saved(f"convolution_benchmark {{ {CONFIG.replace(old, new)} }}"))


def test_missing_empty_and_huge_files_are_errors(saved, tmp_path):
    with pytest.raises(ValueError, match="absent: No such file"):
        read_tests(tmp_path / "absent")
    for text, cause in [("", "holds no"), (" " * (2**24 + 1), "larger than 16 MiB")]:
        with pytest.raises(ValueError, match=cause):
            read_tests(saved(text))


def test_written_configs_read_back_the_same(saved, entries):
    for entry in [*entries[:3], *generated_tests()[::9]]:
        (again,) = read_tests(saved(config_text(entry.problem, entry.label)))
        assert vars(again.problem).keys() == vars(entry.problem).keys()
        for name, value in vars(entry.problem).items():
            assert name.startswith("_") or getattr(again.problem, name) == value


def test_the_built_in_files():
    benches = files("tensorbench_benches")
    labels = [entry.label for entry in read_benchmarks(benches / "cudnn_benchmarks.textproto")]
    assert sum("resnet50" in label and label.endswith("NHWC") for label in labels) == 23 * 3
    assert all(entry.make().flops for entry in read_tests(benches / "cudnn_tests.textproto"))


@pytest.mark.skipif(not SHARED.exists(), reason="the shared data is absent")
def test_the_original_files():
    folder = SHARED / "data" / "nvidia_libs_test"
    assert len({e.label for e in read_benchmarks(folder / "cudnn_benchmarks.textproto")}) == 18
    tests = read_tests(folder / "cudnn_tests.textproto")
    assert (len(tests), sum(not entry.enabled for entry in tests)) == (29, 3)
    assert all(entry.make().flops for entry in tests)


def test_every_two_choices_meet():
    rows = list(all_pairs(COMMON))
    for a, b in combinations(COMMON, 2):
        assert {(row[a], row[b]) for row in rows} == set(product(COMMON[a], COMMON[b]))


def test_generated_tests_follow_the_seed_and_pass_on_numpy():
    first, again, other = ([entry.label for entry in generated_tests(seed)] for seed in (0, 0, 1))
    assert first == again != other
    assert 200 <= len(first) <= 400
    assert all(check(backend, e.problem)[0].bound_used <= 1 for e in generated_tests()[::8])
