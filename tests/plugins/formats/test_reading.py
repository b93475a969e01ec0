"""The formats find problems and their solutions, and name what is wrong with a damaged file."""

import inspect
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorbench as tb
from defined import DEFINITION, MATRIX, sol_problem, solution, trace_set, workload
from judged import PROBLEM, SAME, write
from tensorbench.api import UsageError
from tensorbench.judging import plan
from tensorbench.measure.failures import outcome_of
from tensorbench_formats import exports, kernelbench, schema, tensorbench_formats, toolchain
from tensorbench_formats.distributions import by_name

CPU = tb.Setup("cpu")
H200 = tb.Setup("cuda:0", {"name": "NVIDIA H200", "compute_capability": [9, 0]})


def read(*paths):
    return plan.read(list(map(str, paths)), tensorbench_formats())


def names(*paths):
    return [(task.name, [one.name for one in solutions]) for task, solutions in read(*paths)]


def refusal(*paths):
    with pytest.raises(UsageError) as raised:
        read(*paths)
    assert "\n" not in str(raised.value)
    return str(raised.value)


@pytest.fixture
def checkout(tmp_path):
    for folder in "KernelBench/level1", "KernelBench/level2", "prompts", "run":
        (tmp_path / folder).mkdir(parents=True)
    write(tmp_path / "KernelBench/level1", **{"10_B": PROBLEM, "2_A": PROBLEM, "._2_A": "\0"})
    write(tmp_path / "KernelBench/level2", **{"2_C": PROBLEM})
    write(tmp_path / "prompts", example=PROBLEM)
    samples = [(1, 2, 10), (1, 2, 9), (2, 2, 0)]
    files = ["level_{}_problem_{}_sample_{}_kernel".format(*one) for one in samples]
    write(tmp_path / "run", **dict.fromkeys(files, SAME))
    return tmp_path


def test_a_checkouts_problems_are_its_levels_in_order(checkout):
    assert names(checkout) == [("2_A", []), ("10_B", []), ("2_C", [])]


def test_a_run_is_matched_by_level_and_number(checkout, caplog):
    run, first = checkout / "run", ("2_A", ["sample_9", "sample_10"])
    assert names(checkout, run) == [first, ("2_C", ["sample_0"])]
    assert not caplog.text
    assert names(checkout / "KernelBench/level1/2_A.py", run) == [first]
    assert "left out: 1" in caplog.text


def test_a_solution_may_have_its_problems_name_and_no_other(checkout):
    named, stray = write(checkout / "run", **{"10_B": SAME, "mine": SAME})
    assert names(checkout, named) == [("10_B", ["10_B"])]
    assert "mine.py is for none of these problems" in refusal(checkout, stray)


def test_a_name_means_one_run_on_every_problem(checkout):
    (other := checkout / "other").mkdir()
    write(other, level_2_problem_2_sample_0_kernel=SAME, level_1_problem_10_sample_0_kernel=SAME)
    assert names(checkout, checkout / "run", other) == [
        ("2_A", ["run_sample_9", "run_sample_10"]),
        ("10_B", ["other_sample_0"]),
        ("2_C", ["run_sample_0", "other_sample_0"]),
    ]


@pytest.mark.parametrize(
    ("option", "cause"),
    [("kernelbench_json", "its file holds one level"), ("flashinfer_traces", "it is only for")],
)
def test_an_export_that_cannot_be_made_is_refused_before_the_run(checkout, option, cause):
    files = {option: checkout / "export", "output": checkout / "results.json"}
    with pytest.raises(ValueError, match=f"^--{option.replace('_', '-')}: {cause}"):
        tb.judge(checkout, checkout / "run", **files)
    assert not files["output"].exists()


@pytest.mark.parametrize("option", ["kernelbench_json", "kernelbench_baseline"])
@pytest.mark.parametrize("text", [SAME, '{"1": [{"sample_id": 0, "compiled": true}]}'])
def test_an_export_replaces_no_other_file(checkout, option, text):
    (other := checkout / "other").write_text(text)
    write(checkout, mine=SAME)
    problem = next(checkout.rglob("2_A.py"))
    with pytest.raises(ValueError, match="which it did not write"):
        tb.judge(problem, checkout / "mine.py", **{option: other})
    assert other.read_text() == text


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"Here it is:\n```python\nx = 1\n```", "mine.py has a Markdown fence: save only the code"),
        (SAME.encode("utf-16"), "mine.py is not in UTF-8"),
        (b"x = (", "was never closed (mine.py, line 1)"),
    ],
)
def test_a_solution_that_is_no_python_is_told_why(tmp_path, source, cause):
    with pytest.raises(SyntaxError) as raised:
        kernelbench._compiled(source, tmp_path / "mine.py")
    assert outcome_of(raised.value).reason.endswith(cause)


def test_a_compiler_can_read_the_source_of_a_definitions_reference(tmp_path):
    ((task, _),) = read(sol_problem(tmp_path))
    assert inspect.getsource(task.module().run) == DEFINITION["reference"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"class Model(:", "is not valid Python"),
        (PROBLEM.encode("utf-16"), "in UTF-8"),
        (b"", "does not define Model or get_inputs"),
    ],
)
def test_a_damaged_problem_is_named(checkout, source, cause):
    (checkout / "KernelBench/level2/2_C.py").write_bytes(source)
    assert "2_C.py" in (message := refusal(checkout))
    assert cause in message


@pytest.mark.parametrize("make", [sol_problem, trace_set])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_reads_as_editors_save_it(tmp_path, make, encoding):
    solution(make(tmp_path, workload(8), workload(4)), "mine", "def run(): pass")
    for file in tmp_path.rglob("*.json*"):
        file.write_text(file.read_text() + "\n", encoding=encoding, newline="\r\n")
    assert names(tmp_path, tmp_path) == [("scaled", ["mine"])] * 2
    assert [task.axes for task, _ in read(tmp_path)] == [{"rows": 8}, {"rows": 4}]


def with_axis(expression):
    return {"axes": DEFINITION["axes"] | {"half": {"type": "expr", "expression": expression}}}


@pytest.mark.parametrize("make", [sol_problem, trace_set])
@pytest.mark.parametrize(
    ("changes", "line", "cause"),
    [
        ({"outputs": None}, {}, "is no definition: Expected `object`, got `null` - at `$.outputs`"),
        ({"reference": "def go(): pass"}, {}, "does not define run"),
        ({"inputs": {"x": MATRIX | {"shape": ["k"]}}}, {}, "scaled has no axis 'k'"),
        (with_axis("rows // 0"), {}, "the axis half = rows // 0"),
        (with_axis("exit()"), {}, "exit() is neither a number"),
        ({}, {"axes": {}}, "jsonl:1: the workload gives no size for the axis 'rows'"),
        ({}, {"inputs": {"q": {"type": "random"}}}, "scaled has no input 'q'"),
        ({}, {"inputs": {"x": {"type": "custom"}}}, "no custom_inputs_entrypoint"),
    ],
)
def test_a_damaged_definition_or_workload_is_named(tmp_path, make, changes, line, cause):
    assert cause in (message := refusal(make(tmp_path, workload(**line), **changes)))
    assert str(tmp_path) in message


def test_a_solution_that_is_cut_anywhere_is_named(tmp_path):
    file = solution(sol_problem(tmp_path), "mine", "def run(): pass")
    whole = file.read_bytes().strip()

    @settings(max_examples=20, derandomize=True, deadline=None)
    @given(st.integers(0, len(whole) - 1))
    def check(length):
        file.write_bytes(whole[:length])
        assert "mine.json is not valid JSON" in refusal(tmp_path, file)

    check()


@pytest.mark.parametrize(
    ("sources", "spec", "cause"),
    [
        ({"../main.py": "1"}, {}, "its source ../main.py is outside its own folder"),
        ("1", {"entry_point": "other.py::run"}, "other.py, which is not among its sources"),
        ("1", {"entry_point": "run"}, "at `$.spec.entry_point`"),
        ("1", {"languages": []}, "names no language"),
    ],
)
def test_a_damaged_solution_is_named(tmp_path, sources, spec, cause):
    assert cause in refusal(tmp_path, solution(sol_problem(tmp_path), "mine", sources, **spec))


def test_a_source_without_content_is_the_file_beside_the_solution(tmp_path):
    file = solution(sol_problem(tmp_path), "mine", "")
    (beside := tmp_path / "main.py").write_text("def run(): return 'beside'")
    ((_, (found,)),) = read(tmp_path, file)
    assert (found.files, "beside" in found.content) == ([file, beside], True)


def test_a_solution_of_another_definition_is_refused(tmp_path):
    file = solution(sol_problem(tmp_path, name="other"), "mine", "1")
    assert "solves scaled, not one of these problems" in refusal(tmp_path, file)


@pytest.mark.parametrize(
    ("source", "spec", "setup", "reason"),
    [
        ("import torch", {"target_hardware": ["B200"]}, CPU, None),
        ("import triton.language", {}, CPU, "it uses Triton, which needs a GPU"),
        ("import torch as t, triton", {}, CPU, "it uses Triton, which needs a GPU"),
        ("import torch; from cuda import tile", {}, CPU, "it uses cuTile, which needs a GPU"),
        ("from triton import (\n  jit)", {}, CPU, "it uses Triton, which needs a GPU"),
        ("import torch as triton  # , cupy", {}, CPU, None),
        ("try:\n  import triton\nexcept: pass", {}, CPU, None),
        ("1", {"languages": ["cuda_cpp"]}, CPU, "it uses CUDA C++, which needs a GPU"),
        ("import zork", {"dependencies": ["zork"]}, H200, "it needs zork, which is not installed"),
        ("import zork", {}, H200, None),
        ("1", {"language": "mojo"}, H200, "its language, mojo, is not supported"),
        (
            "1",
            {"language": "triton", "target_hardware": ["B200"]},
            H200,
            "it was written for B200, not for this NVIDIA H200",
        ),
    ],
)
def test_what_is_not_at_hand_is_a_skip(tmp_path, source, spec, setup, reason):
    ((_, (found,)),) = read(sol_problem(tmp_path), solution(tmp_path, "mine", source, **spec))
    assert found.why_skipped(setup) == reason


def test_a_target_is_at_hand_if_it_is_of_this_architecture():
    at_hand = ["LOCAL", "cuda", "NVIDIA_H100", "h200", "sm_90a", "GH200"]
    targets = [*at_hand, "B200", "NVIDIA A100", "sm_100", "MI300X", "L4"]
    assert [one for one in targets if not toolchain.missing_gpu([one], H200)] == at_hand


@pytest.mark.parametrize(
    ("name", "shape", "about", "expected"),
    [
        ("post_layernorm_weight", [4], None, "NORM_WEIGHT"),
        ("attention_mask", [4, 4], None, "CAUSAL_MASK"),
        ("attention_mask", [2, 4], None, "BINARY_MASK"),
        ("pad_mask", [4], "Binary", "BINARY_MASK"),
        ("pad_mask", [4], None, "PLAIN"),
        ("ln_rstd2", [4], None, "POSITIVE"),
        ("routing_weights", [2, 4], None, "SOFTMAX"),
        ("up_proj", [2, 4], None, "WEIGHT"),
        ("weight", [4], None, "PLAIN"),
    ],
)
def test_an_inputs_name_decides_its_values(name, shape, about, expected):
    assert by_name(name, schema.Tensor("float16", shape, about), shape).name == expected


def test_only_sol_execbench_keeps_a_masks_values_as_they_are(tmp_path):
    inputs = DEFINITION["inputs"] | {"drop_mask": MATRIX}
    folders = sol_problem(tmp_path / "a", inputs=inputs), trace_set(tmp_path / "b", inputs=inputs)
    assert [read(folder)[0][0].fixed for folder in folders] == [[3], []]


def test_each_format_has_its_own_tolerance(tmp_path):
    def accepted(folder, actual, expected):
        ((task, _),) = read(folder)
        return task.is_close(np, np.array(actual), np.array(expected), CPU).tolist()

    limits = {"required_match_ratio": 0.5, "max_error_cap": 1}
    sol = sol_problem(tmp_path / "a", workload(tolerance=limits))
    assert read(sol)[0][0].matched_share == 0.5
    assert accepted(sol, [1.015, 1.025], [1.0, 1.0]) == [True, False]
    assert accepted(sol, [1.0, 3.0], [1.0, 1.0]) == [False, False]
    assert accepted(sol, [0.0], [1e-6]) == [False]
    assert accepted(trace_set(tmp_path / "b"), [1.015, 0.0], [1.0, 1e-6]) == [False, True]


def test_exported_samples_keep_their_numbers_and_never_share_one():
    assert list(exports._sample_ids([None, 0, 2, 0, None])) == [1, 0, 2, 3, 4]


def test_a_definition_of_a_set_may_be_named_alone(tmp_path):
    file = trace_set(tmp_path) / "definitions/scaling/scaled.json"
    file.with_name("idle.json").write_text(json.dumps(DEFINITION | {"name": "idle"}))
    assert names(file) == [("scaled", [])]
    assert "holds no workload of idle" in refusal(file.with_name("idle.json"))
