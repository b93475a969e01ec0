"""Whatever is changed in a results file, it is refused in one line or every report works."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from records import MACHINE, gpu_record, record, results
from support import installed
from tensorbench.analysis import caveats
from tensorbench.analysis import verdicts as comparison
from tensorbench.api import UsageError
from tensorbench.report.table import comparison as comparison_table
from tensorbench.results import file, merging, reading

CEILING = {
    "device_kind": "cpu",
    "threads": 1,
    "device": None,
    "bytes_per_second": {"65536": 1e10},
    "flops_per_second": {"float32": 1e10},
}
NOTED = {"notes": {"algorithm": "fft"}, "facts": {"workspace_mib": 1.5, "heuristic": True}}
CASES = (
    record("sum/8", "numba", [1, 2], [3, 4], flops=9, variant="/algo:fft", **NOTED),
    record("sum/8", "numpy", [5, 6], [7, 8], flops=9),
    gpu_record(80, 5000),
)
GOOD = replace(results(*CASES), machines=[{**MACHINE, "ceilings": [CEILING]}])
GOOD = replace(GOOD, settings={key: GOOD.settings[key] for key in ("arguments", "started")})
TEXTS = {
    "today": file.dumps(GOOD),
    "released": Path(__file__).with_name("format-1.json").read_text(),
}
ABSENT = object()
VALUES = [
    ABSENT,
    None,
    True,
    0,
    -1,
    1e-12,
    5e-324,
    1e30,
    1e308,
    2**63,
    10**400,
    math.nan,
    math.inf,
    "",
    "1",
    "1e999",
    "\x1b\ud800",
    [],
    [[]],
    [1, "a"],
    {},
    {"given": 1},
    json.loads("[" * 200 + "]" * 200),
]


def paths(node):
    items = node.items() if isinstance(node, dict) else enumerate(node)
    for key, value in items:
        yield (key,)
        if isinstance(value, dict | list):
            yield from ((key, *path) for path in paths(value))


PLACES = [
    (n, *path) for n, text in TEXTS.items() for path in paths(json.loads(text)["tensorbench"])
]


def read_changed(folder, place, value):
    name, *parents, last = place
    node = ours = json.loads(TEXTS[name])["tensorbench"]
    for key in parents:
        node = node[key]
    if value is ABSENT:
        del node[last]
    else:
        node[last] = value
    (folder / "r.json").write_text(json.dumps({"tensorbench": ours}))
    return reading.read(folder / "r.json")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@settings(max_examples=300)
@given(st.sampled_from(PLACES), st.sampled_from(VALUES))
@example(("today", "cases", 0, "facts", "workspace_mib"), [1, "a"])
@example(("today", "cases", 0, "settings"), {"given": 1})
@example(("today", "cases", 2, "rounds", 0, "figures", "batch_launches"), math.inf)
@example(("today", "machines", 0, "memory"), "1")
@example(("today", "machines", 0, "devices", 0, "compute_capability"), [1, "a"])
@example(("today", "machines", 0, "devices", 0, "memory_clock_hz"), None)
@example(("today", "machines", 0, "ceilings", 0, "bytes_per_second", "65536"), 0)
@example(("released", "cases", 0, "threads"), "1")
def test_any_one_change(folder, place, value):
    try:
        found = read_changed(folder, place, value)
    except UsageError as error:
        found = error
    if isinstance(found, UsageError):
        assert re.fullmatch("cannot read .*", str(found))
        return
    for name, reporter in installed().reporters.items():
        if not name.startswith(("kernelbench", "flashinfer")):  # Those take only judged results.
            assert reporter.render(found).endswith("\n")
    compared = comparison.between_runs(GOOD, found, 0.05)
    assert comparison_table.render(compared)
    assert all(caveats.find(compared, GOOD, found, installed().options.values()))
    from tensorbench.report.page import rows, sections  # make test-gpu lacks what it needs.

    assert sections.build(rows.Rows(found))
    assert file.dumps(merging.merge([(folder, found), (folder, GOOD)]))


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("rounds", 0, "stdev_ns"), 1e308, r"rounds\[0\].stdev_ns"),
        (("rounds", 0, "samples"), 10**400, r"rounds\[0\].samples"),
        (("rounds", 0, "min_ns"), 5e-324, r"rounds\[0\].min_ns"),
        (("flops",), 10**400, "has bytes or flops outside"),
        (("key", "place"), {}, r"cases\[0\].key.place"),
        (("note_values", "algorithm"), 1, r"cases\[0\].note_values"),
        (("rounds", 0, "mean_ns"), math.nan, r"rounds\[0\].mean_ns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_field_is_named(folder, place, value, cause):
    with pytest.raises(UsageError, match=f"it is damaged: .*{cause}"):
        read_changed(folder, ("today", "cases", 0, *place), value)


def test_a_file_beyond_the_limit_is_not_read(tmp_path):
    with (tmp_path / "r.json").open("w") as sparse:
        sparse.write("{")
        sparse.truncate(reading.MAX_BYTES + 1)
    with pytest.raises(UsageError, match="larger than the limit of 512 MiB"):
        reading.read(tmp_path / "r.json")
