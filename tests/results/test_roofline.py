import re
from dataclasses import replace

import pytest

from records import record, results
from support import cases_in, tensorbench
from tensorbench.report.table import cases
from tensorbench.results.roofline import ARITHMETIC, BANDWIDTH, Ceilings

MIB = 2**20


def probe(benchmark, of, samples, **fields):
    return replace(record(benchmark, "numba", samples), axes={"of": of}, **fields)


CEILINGS = Ceilings(
    [
        probe(BANDWIDTH, MIB, [4000]),
        probe(BANDWIDTH, MIB, [1000, 9000]),
        probe(BANDWIDTH, MIB // 2, [10], bytes=MIB // 2),
        probe(ARITHMETIC, "float32", [100], flops=1000),
    ]
)


@pytest.mark.parametrize(
    ("ns", "flops", "share", "bound_by", "warned"),
    [
        (2000, 5000, 0.5, "memory", False),
        (8000, 20000, 0.25, "compute", False),
        (500, 0, 2, "memory", True),
    ],
)
def test_a_rows_share_and_what_binds_it(ns, flops, share, bound_by, warned):
    placed = CEILINGS.placed(record("c", "mine", [ns], flops=flops), "float32")
    assert (placed.roofline, placed.bound_by) == (pytest.approx(share), bound_by)
    assert bool(placed.warnings) == warned


def test_a_place_without_ceilings_has_no_share():
    assert CEILINGS.placed(record("c", "mine", [2000], threads=2), "float32").roofline is None


def test_ceilings_are_measured_but_are_not_rows(tmp_path):
    selection = ["coeffWiseOp/80/", "--backend", "numpy", "--roofline", "--quick"]
    done = tensorbench(*selection, "-o", tmp_path / "r.json")
    (case,) = cases_in(tmp_path / "r.json").values()
    assert (case["roofline"] > 0, case["family"]) == (True, "elementwise")
    assert f"% {case['bound_by']} |" in done.stdout


def test_ratios_by_family():
    times = {"a/1": ("sums", 10, 40, 20), "a/2": ("sums", 10, 10, 80), "b/1": ("copies", 10, 5, 10)}
    records = [
        replace(record(problem, backend, [ns]), family=family)
        for problem, (family, *each) in times.items()
        for backend, ns in zip(("ours", "x", "y"), each, strict=True)
    ]
    lines = cases.render(replace(results(*records), settings={"by_family": "ours"})).splitlines()
    start = lines.index("Speed-up of ours over each other backend at threads:1 (geometric means)")
    assert [re.findall(r"[\d.]+x?", line) for line in lines[start + 4 : start + 7]] == [
        ["2", "2.00x", "4.00x", "1.41x"],
        ["1", "0.50x", "1.00x", "0.50x"],
        ["3", "1.26x", "2.52x", "1.00x"],
    ]
    assert "At threads:1, ours does worst on b/1, where it is 0.50x as fast as x." in lines
