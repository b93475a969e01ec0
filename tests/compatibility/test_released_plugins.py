"""Plugins written for the first release run unchanged, and what they rely on still holds."""

import shlex

import pytest

from compatibility.compatible import (
    BRIEFLY,
    FIRST,
    PLUGINS,
    cases_in,
    load,
    losses,
    output_of,
    rows_of_cases,
    tensorbench,
)

pytestmark = pytest.mark.slow

CONVENTIONS = ["-p", PLUGINS / "conventions.py"]


def test_the_manuals_examples(tmp_path):
    examples = ["backend", "operation", "free_form", "criterion_and_export"]
    done = tensorbench(
        *(word for name in examples for word in ("-p", PLUGINS / f"example_{name}.py")),
        *shlex.split("^coeffWiseOp/80/mine ^softmax/64/ ^sort/12345"),
        *BRIEFLY,
        *shlex.split("-o r.json --stopping-criterion no-new-best --patience 3 --tsv stdout"),
        cwd=tmp_path,
    )
    cases = cases_in(tmp_path / "r.json")
    work = {name: (c["checked"], c["bytes"], c["flops"]) for name, c in cases.items()}
    assert work == {
        "coeffWiseOp/80/mine/threads:1": (True, 3 * 80 * 80 * 4, 3 * 80 * 80),
        "softmax/64/plain/threads:1": (True, 2 * 64 * 64 * 4, 3 * 64 * 64),
        "softmax/64/in-place/threads:1": (True, 2 * 64 * 64 * 4, 3 * 64 * 64),
        "sort/12345": (False, 12345 * 8, 0),
    }
    assert output_of(done) == "".join(f"{n}\tok\t{c['ns_per_op']}\n" for n, c in cases.items())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Run `conventions.py` once, and return the folder of its outputs."""
    folder = tmp_path_factory.mktemp("conventions")
    done = tensorbench(
        *CONVENTIONS,
        *shlex.split("--backend hare,tortoise,careless,library -a math=strict,tf32"),
        *shlex.split("-a algo=auto,all --rounds 1 --stopping-criterion three --min-samples 2"),
        *shlex.split("--count count.txt -o r.json"),
        cwd=folder,
    )
    (folder / "table.md").write_text(output_of(done, status=1))
    return folder


@pytest.fixture(scope="module")
def cases(folder):
    return {n.removesuffix("/device:0"): case for n, case in cases_in(folder / "r.json").items()}


@pytest.fixture(scope="module")
def rows(folder):
    parsed = rows_of_cases((folder / "table.md").read_text())
    return {row["name"].removesuffix("/device:0"): row for row in parsed}


def test_verdicts(cases):
    released = {
        # A math axis at tf32 widens the bound of a tb.Sum.
        "dots/64/careless": "wrong",
        "dots/64/math:tf32/careless": "ok",
        # So does a method that tb.Approximate declares.
        "dots/64/algo:undeclared-fft/library": "wrong",
        "dots/64/algo:fft/library": "ok",
        # A problem's own error_bound.
        "doubling/4/slack:0.001/hare": "wrong",
        "doubling/4/slack:0.1/hare": "ok",
        # reads_output.
        "accumulation/16/tortoise": "wrong",
        "accumulation/16/hare": "ok",
    }
    assert {name: cases[name]["status"] for name in released} == released
    assert any("fft" in warning for warning in cases["dots/64/algo:fft/library"]["warnings"])


def test_exceptions_give_the_status_and_the_reason(cases):
    released = {
        "doubling/1/slack:0.1/hare": {"status": "skipped", "reason": "one is too few"},
        "dots/64/algo:absent/library": {"status": "skipped", "reason": "not in this build"},
        "accumulation/16/careless": {"status": "wrong", "reason": "no candidate passed"},
    }
    assert losses(released, cases) == []


def test_tf32_rows_compete_only_with_their_like(rows):
    released = {
        "dots/64/hare": "2.00x",
        "dots/64/tortoise": "4.00x",
        "dots/64/math:tf32/hare": "best",
        "dots/64/math:tf32/tortoise": "3.00x",
    }
    assert {name: rows[name]["vs best"].split()[0] for name in released} == released
    # It has the very time of algo:fft, which it chose, so it may be called a tie.
    assert rows["dots/64/library"]["vs best"].split()[0] in ("best", "tie")


def test_algorithms_get_columns_and_come_fastest_first(rows):
    timed = [row for name, row in rows.items() if "/algo:" in name and row["iterations"]]
    columns = [(row["algorithm"], row["workspace"]) for row in timed]
    assert columns == [("fft", "3 MiB"), ("direct", "6 MiB")]
    assert float(timed[0]["error"]) == pytest.approx(200 * 2**-24, rel=0.05)


def test_an_autotuner_picks_the_fastest_right_candidate(cases):
    released = {"algorithm": "fft", "workspace": "3 MiB", "refused": "undeclared-fft"}
    assert losses(released, cases["dots/64/library"]["notes"]) == []


def test_a_devices_figures_reach_the_file_and_the_table(folder, cases, rows):
    figures = {"batch_ns": 123, "host_ns": 456, "cycles": 789, "joules": 2.5}
    case = {
        **figures,
        "timing": "abacus",
        "device_kind": "scripted",
        "device": 0,
        "ns_per_op": 4e6,
        "family": "sums of products",
        "warnings": ["counted on 13 rods"],
        "rounds": [{"samples": 3, "loops": 1, "figures": figures}],
    }
    assert losses(case, cases["dots/64/hare"]) == []
    columns = {"batch ns": "123.0", "host ns": "456.0", "cycles": "789.0"}
    assert losses(columns, rows["dots/64/hare"]) == []
    device = {"kind": "scripted", "index": 0, "name": "Abacus", "memory": 2**30, "rods": 13}
    machine = {"devices": [device], "versions": {"beads": "1.2"}}
    assert losses([machine], load(folder / "r.json")["tensorbench"]["machines"]) == []


def test_a_problem_sets_its_bytes_and_defaults(cases):
    released = {"bytes": 3 * 16 * 4, "warnings": ["counted on 5 rods"]}
    assert losses(released, cases["accumulation/16/hare"]) == []


def test_a_reporter_gets_every_case(folder, cases):
    assert (folder / "count.txt").read_text() == str(len(cases))


def test_the_context_keeps_its_fields_and_options(folder):
    assert losses(load(FIRST / "context.json"), load(folder / "context.json")) == []


def test_check_makes_benchmarks_from_options_and_explains():
    arguments = ["--length", "64", "--backend", "careless", "--wires", "9", "^check_"]
    text = output_of(tensorbench("check", *CONVENTIONS, *arguments), status=1)
    assert "check_selected_64/64/careless/device:0" in text
    assert "careless rounds 64 terms as strict, 9" in text


def test_a_device_is_configured():
    done = tensorbench(*CONVENTIONS, "--scripted-fan", "3")
    assert output_of(done) == "Abacus 0: scripted_fan is 3\n"


def test_a_device_surrounds_the_profiled_call(tmp_path):
    output_of(tensorbench(*CONVENTIONS, "^dots", "--backend", "hare", "--profile", cwd=tmp_path))
    assert (tmp_path / "profiled").read_text() == "dots/64/hare/device:0"


def test_a_backend_says_why_it_is_unavailable():
    done = tensorbench(*CONVENTIONS, "--backend", "absent", "--list-cases")
    assert "it needs more than 13 rods" in done.stderr
