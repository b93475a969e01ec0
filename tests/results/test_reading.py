import gc
import json
from dataclasses import replace
from pathlib import Path

import pytest

from records import MACHINE, gpu_record, record, results
from tensorbench.api import UsageError, __version__
from tensorbench.results import file
from tensorbench.results.reading import loads, read

RELEASED = Path(__file__).with_name("format-1.json")
TEXT = RELEASED.read_text()


def edited(change):
    document = json.loads(TEXT)
    change(document["tensorbench"])
    return json.dumps(document)


def first_timed(ours):
    return next(case for case in ours["cases"] if case["rounds"])


def test_a_file_of_format_1_opens_whole():
    then, now = json.loads(TEXT), json.loads(file.dumps(read(RELEASED)))
    for old, new in zip(then["tensorbench"]["cases"], now["tensorbench"]["cases"], strict=True):
        assert {key: new[key] for key in old} == old
    del then["tensorbench"]["cases"], now["tensorbench"]["cases"], now["tensorbench"]["metrics"]
    assert now["tensorbench"].pop("version") == __version__
    assert now == then


@pytest.mark.parametrize(("version", "is_upgraded"), [(None, True), ("0.2.0", False), ("9", False)])
def test_a_file_is_upgraded_by_its_version(version, is_upgraded):
    warning = "incomplete: a plugin's own words"
    made = replace(results(record("a")), machines=[{**MACHINE, "warnings": [warning]}])
    document = json.loads(file.dumps(made))
    del document["tensorbench"]["version"]
    document["tensorbench"] |= {"version": version} if version else {}
    assert ("incomplete" in loads(json.dumps(document)).settings) == is_upgraded


def test_a_fact_that_is_a_table_is_read_back():
    rows = [{"name": "gemm", "calls": 2, "ns": 20.5}, {"name": "copy", "calls": 1, "ns": 3.0}]
    made = record("a", "numba", [1], [2], facts={"kernels": rows})
    (found,) = loads(file.dumps(results(made))).cases
    assert list(found.facts["kernels"]) == [rows]


def test_what_is_written_is_read_back(tmp_path):
    made = results(record("memcpy/640", "numba", [1, 2], [3]), record("a"), gpu_record(80, 5000))
    (tmp_path / "r.json").write_text(text := file.dumps(made))
    assert json.loads(file.dumps(read(tmp_path / "r.json"))) == json.loads(text)


@pytest.mark.parametrize("value", [True, 1, 1.0, float("inf"), "1", "true", 2**70])
def test_any_axis_value_is_read_back(tmp_path, value):
    (tmp_path / "r.json").write_text(edited(lambda ours: ours["cases"][0]["axes"].update(a=value)))
    found = read(tmp_path / "r.json").cases[0].axes["a"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again(tmp_path, encoding):
    (tmp_path / "r.json").write_text(
        json.dumps(json.loads(TEXT), indent=2), encoding, newline="\r\n"
    )
    assert read(tmp_path / "r.json") == read(RELEASED)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "truncated"),
        (TEXT[: len(TEXT) // 2], "truncated"),
        (TEXT[: TEXT.rindex("}")], "truncated"),
        ("name,time\n", "not a tensorbench results file"),
        ("[" * 100_000, "not a tensorbench results file"),
        ("[1, 2]", "not a tensorbench results file"),
        ('{"version": "1.0", "benchmarks": []}', "not a tensorbench results file"),
        (edited(lambda ours: ours.update(format=2)), "newer format 2"),
        (edited(lambda ours: ours.update(format="one")), "damaged"),
        (edited(lambda ours: ours.pop("cases")), "damaged"),
        (edited(lambda ours: ours.update(machines=[])), r"length >= 1.*machines"),
        (edited(lambda ours: ours["settings"].update(shard="3/2")), "damaged"),
        (edited(lambda ours: ours["cases"][0].update(machine=7)), "names machine 7"),
        (edited(lambda ours: ours["cases"].append(ours["cases"][0])), "there twice"),
        (edited(lambda ours: first_timed(ours).update(status="wrong")), "is wrong with"),
        (
            edited(lambda ours: first_timed(ours)["rounds"][0].update(median_ns=0)),
            "median_ns",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(UsageError, match=rf"^cannot read \S*bad\.json: .*{cause}.*\Z"):
        read(tmp_path / "bad.json")


@pytest.mark.parametrize("spelt", [float, str])
def test_an_old_files_whole_numbers_may_be_spelt_otherwise(spelt):
    document = json.loads(TEXT)
    case = first_timed(document["tensorbench"])
    case.update(threads=spelt(case["threads"]), bytes=spelt(case["bytes"]))
    assert loads(json.dumps(document)).cases == read(RELEASED).cases


@pytest.mark.parametrize("collects", [True, False])
def test_a_failed_read_leaves_the_garbage_collector_as_it_was(tmp_path, request, collects):
    request.addfinalizer(gc.enable)
    (gc.enable if collects else gc.disable)()
    with pytest.raises(ValueError, match="cannot read"):
        read(tmp_path / "missing.json")
    assert gc.isenabled() == collects
