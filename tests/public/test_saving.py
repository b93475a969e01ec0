"""Whatever `timeit` accepts gives a file that opens, and saving it replaces only results."""

import json
from pathlib import Path

import numpy as np
import pytest

import tensorbench as tb

pytestmark = pytest.mark.usefixtures("ticking_clock")


def timed(**keywords):
    return tb.timeit(np.negative, np.ones(4), budget=0.02, **keywords)


@pytest.mark.parametrize(
    ("keywords", "label"),
    [
        ({"label": 5}, "5"),
        ({"label": 0}, "0"),
        ({"label": Path("a")}, "a"),
        ({"name": 5, "threads": np.int64(1)}, None),
        ({"name": "", "bytes": np.float32(8.5), "flops": np.uint64(2)}, None),
    ],
)
def test_what_is_saved_opens(tmp_path, keywords, label):
    timed(**keywords).save(tmp_path / "r.json")
    assert tb.load(tmp_path / "r.json").machines[0]["revision"]["label"] == label


@pytest.mark.parametrize(
    "keywords", [{"bytes": 1e40}, {"flops": 10**400}, {"flops": -1}, {"threads": True}]
)
def test_what_a_file_cannot_hold_is_refused_at_once(keywords):
    with pytest.raises((ValueError, TypeError), match=next(iter(keywords))):
        timed(**keywords)


def test_a_file_in_which_a_release_stored_those_opens(tmp_path):
    timed().save(path := tmp_path / "r.json")
    stored = json.loads(path.read_text())["tensorbench"]
    del stored["version"]
    stored["machines"][0]["revision"]["label"], stored["cases"][0]["bytes"] = 5, 10**40
    path.write_text(json.dumps({"tensorbench": stored}))
    found = tb.load(path)
    assert (found.cases[0].status, found.cases[0].bytes) == ("ok", 0)
    assert "negative" in str(found)


def test_saving_replaces_only_results_or_an_empty_file(tmp_path):
    results, path = timed(), tmp_path / "notes.txt"
    path.write_text("mine")
    with pytest.raises(ValueError, match="which is not a results file"):
        results.save(path)
    assert path.read_text() == "mine"
    path.write_text("")
    results.save(path)
    results.save(path)
    assert len(tb.load(path).cases) == 1
