# ruff: noqa: E501
from dataclasses import replace

from records import record, results
from tensorbench.report.table import cases as table
from tensorbench.results.record import Unmeasured


def test_table():
    wrong = Unmeasured("wrong", "out[0] is 1, expected 2")
    shown = results(
        record("add/10", "numba", [2.5, 2.5], flops=5, notes={"simd": "avx2"}),
        record("add/10", "numpy", [490, 510], flops=5, warnings=["from Python"]),
        record("a|b/80", "numba", [4e9], notes={"simd": "avx2", "ran": "serially"}),
        record("a|b/80", "numpy", [2e9]),
        record("a|b/80", "mine").after(wrong),
    )
    assert table.render(shown).splitlines() == [
        "| name                    | iterations |      ns/op |     MiB/s | GFLOP/s | noise | vs best |",
        "|-------------------------|-----------:|-----------:|----------:|--------:|------:|--------:|",
        "| add/10/numba/threads:1  |          8 |      2.500 | 400000000 |    2.00 |  0.0% |  best   |",
        "| add/10/numpy/threads:1  |          8 |      500.0 |   2000000 |  0.0100 |  2.8% |  200x a |",
        "| a\\|b/80/numba/threads:1 |          4 | 4000000000 |     0.250 |         |       | 2.00x b |",
        "| a\\|b/80/numpy/threads:1 |          4 | 2000000000 |     0.500 |         |       |  best   |",
        "| a\\|b/80/mine/threads:1  |            |      wrong |           |         |       |       c |",
        "",
        "- a: from Python",
        "- b: ran: serially",
        "- c: out[0] is 1, expected 2",
        "- numba: simd: avx2",
        "",
        "At threads:1, numba is 10.0x as fast as numpy on average over 2 problems, and faster in 1 of them (95% interval: 2.50x to 40.0x).",
        "5 cases: 4 ok, 1 wrong.",
    ]


def test_the_widest_rows_of_the_suite_fit_120_characters():
    longest = "contraction_shapes/shape:512x80x13522"
    shown = results(
        record(longest, "numba", [1e7, 9e7], flops=10**9),
        record(longest, "numpy", [2e8], flops=10**9, warnings=["a note"]),
        record("contraction_NxNxN/5000", "numba", [3e9], flops=250 * 10**9),
        record("memcpy/10", "numba", [2000]),
        record("memcpy/10", "numpy", [2500], warnings=["a note"]),
    )
    rows = [line for line in table.render(shown).splitlines() if line.startswith("|")]
    assert max(map(len, rows)) <= 120


def test_the_machines_warnings_stay_with_the_table():
    shown = results(record("add/10", "numba", [1]))
    busy = replace(shown, machines=[{**shown.machines[0], "warnings": ["it is busy"]}])
    assert "\n- warning: it is busy\n" in table.render(busy)


def test_algorithms_get_columns_and_the_fastest_comes_first():
    def algorithm(name, *rounds):
        notes = {"algorithm": name, "workspace": "1 MiB"}
        return record("conv", "dnn", *rounds, variant=f"/algo:{name}", notes=notes, error=2e-4)

    lines = table.render(results(algorithm("slow", [9]), algorithm("fast", [3]))).splitlines()
    header, _, first, second = ([cell.strip() for cell in line.split("|")] for line in lines[:4])
    assert header[7:11] == ["algorithm", "workspace", "error", "vs best"]
    assert (first[7:11], second[7]) == (["fast", "1 MiB", "2.0e-04", "best"], "slow")
