"""Results files that a release wrote open whole, give the same figures and verdicts, and resume.

Reports are compared by their cells and exit statuses, so that their layout and wording can improve.
"""

import csv
import html
import json
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pyperf
import pytest

import tensorbench as tb
from compatibility.compatible import (
    BRIEFLY,
    FIRST,
    PLUGINS,
    SECOND,
    cases_in,
    content_of,
    in_process,
    load,
    losses,
    output_of,
    rows_of_cases,
    tensorbench,
    unescaped,
)

RELEASES = [FIRST, SECOND]
EXPORTS = {release: load(release / "exports.json.xz") for release in RELEASES}
OF_EACH_RUN = ("arguments", "started", "shard", "plan")

REWORDED_COLUMNS = {"vs best", "note", "ratio", "interval", "settled by", "change"}
"""These hold footnotes' letters, advice, and statistics that a later release may do better."""

ONLY_IN_THE_FILE = {"key", "round_warnings", "rounds", "rounds_done"}
"""The manual says that a `tb.Record` lacks these fields of a case, or has them in another form."""


def file_names(release):
    return sorted(path.name.removesuffix(".xz") for path in (release / "results").iterdir())


def for_releases(argument, values_of):
    """Parametrize a test by each release, and each of that release's values."""
    pairs = [(release, value) for release in RELEASES for value in values_of(release)]
    ids = [f"{release.name}-{value}" for release, value in pairs]
    return pytest.mark.parametrize(("release", argument), pairs, ids=ids)


each_file = for_releases("name", file_names)


@pytest.fixture(autouse=True)
def among_the_files(tmp_path, release):
    for path in (release / "results").iterdir():
        (tmp_path / path.name.removesuffix(".xz")).write_bytes(content_of(path))
    with chdir(tmp_path):
        yield


@each_file
def test_every_field_survives_a_merge(tmp_path, name):
    output_of(in_process("merge", name, "-o", "out.json"))
    released, current = load(tmp_path / name), load(tmp_path / "out.json")
    for document in (released, current):
        # A merge puts the rows of a problem together.
        document["tensorbench"]["cases"].sort(key=lambda case: (case["name"], case["machine"]))
        document["benchmarks"].sort(key=lambda benchmark: benchmark["metadata"]["name"])
    del released["tensorbench"]["format"]
    settings = released["tensorbench"]["settings"]
    # It also moves what is true of one run only into its sources, and warns of missing shards.
    settings.setdefault("merged", [{key: settings[key] for key in OF_EACH_RUN if key in settings}])
    if settings["shard"]:
        *warnings, gap = current["tensorbench"]["machines"][0]["warnings"]
        assert gap.startswith("incomplete: no shard")
        current["tensorbench"]["machines"][0]["warnings"] = warnings
    settings.update(shard=None, plan=None, interleaved=None)
    assert losses(released, current) == []
    assert len(pyperf.BenchmarkSuite.load("out.json")) == len(released["benchmarks"])


@pytest.mark.parametrize("release", [FIRST])
@pytest.mark.parametrize("name", file_names(FIRST))
def test_a_reporter_sees_every_field(tmp_path, name):
    done = in_process("report", name, "-p", PLUGINS / "case_fields.py", "--fields", "stdout")
    released = load(tmp_path / name)["tensorbench"]
    del released["format"]
    assert losses(released, json.loads(output_of(done))) == []


@each_file
def test_a_loaded_record_has_every_field(tmp_path, name):
    released = load(tmp_path / name)["tensorbench"]["cases"]
    for case, record in zip(released, tb.load(name).cases, strict=True):
        fields = {key: value for key, value in case.items() if key not in ONLY_IN_THE_FILE}
        found = {key: record.figures.get(key, getattr(record, key, None)) for key in fields}
        assert losses(fields, json.loads(json.dumps(found))) == []


def figures_in(text):
    """Return the cells of each case, with a number's digits not grouped."""
    return [
        {
            heading: re.sub(r"(?<=\d),(?=\d{3})", "", cell)
            for heading, cell in row.items()
            if cell and heading not in REWORDED_COLUMNS
        }
        for row in rows_of_cases(text)
    ]


@each_file
def test_the_table_has_the_same_cells(release, name):
    released = (release / "tables" / name).with_suffix(".txt").read_text()
    assert figures_in(released)
    assert losses(figures_in(released), figures_in(output_of(in_process("report", name)))) == []


@each_file
def test_the_report_gives_every_stored_reason_and_warning(tmp_path, name):
    stored = load(tmp_path / name)["tensorbench"]
    texts = [text for one in (*stored["machines"], *stored["cases"]) for text in one["warnings"]]
    texts += [case["reason"] for case in stored["cases"] if case["reason"]]
    report = unescaped(output_of(in_process("report", name)))
    assert [text for text in texts if text not in report] == []


def parsed(flag, text):
    if flag == "--csv":
        return list(csv.DictReader(text.splitlines()))
    return figures_in(text) if flag == "--markdown" else json.loads(text)


@each_file
@pytest.mark.parametrize("flag", ["--csv", "--json", "--benchmark_out", "--markdown"])
def test_exports_replace_the_released_ones_and_have_the_same_cells(release, name, flag):
    released = parsed(flag, EXPORTS[release][name][flag])
    (earlier := Path("export")).write_text(EXPORTS[release][name][flag], encoding="utf-8")
    output_of(in_process("report", name, flag, earlier))
    current = parsed(flag, earlier.read_text(encoding="utf-8"))
    assert losses(released, current) == []
    if flag == "--csv":
        assert list(current[0])[: len(released[0])] == list(released[0]), "columns stay in place"


@for_releases("line", lambda release: load(release / "commands.json"))
def test_commands_on_several_files_have_the_same_status_and_cells(release, line):
    released = load(release / "commands.json")[line]
    done = in_process(*shlex.split(line))
    current = figures_in(output_of(done, released["status"]))
    expected = figures_in("\n".join(released["stdout"]))
    if "--baseline" in line:  # The ranking settles some cases that the releases left open.
        for row in (row for row in expected if row.get("verdict") in ("unsure", "same")):
            del row["verdict"]
    assert losses(expected, current) == []
    assert bool(done.stderr) >= bool(released["stderr"]), "it no longer warns"


@each_file
def test_the_page_shows_every_case(tmp_path, name):
    output_of(in_process("report", name, "-o", "page.html"))
    page = html.unescape((tmp_path / "page.html").read_text())
    assert [case for case in cases_in(tmp_path / name) if case not in page] == []


@pytest.fixture(scope="module")
def this_machine(tmp_path_factory):
    path = tmp_path_factory.mktemp("fresh") / "r.json"
    output_of(tensorbench("^memcpy/10/", "--backend", "numpy", *BRIEFLY, "-o", path))
    (machine,) = load(path)["tensorbench"]["machines"]
    del machine["sources"]  # They are of this run's code, and no release stored any.
    return [machine]


@pytest.fixture
def adopt(tmp_path, this_machine):
    """Only the machine that began a run may resume it, and with the same versions."""
    shutil.copy(PLUGINS / "outcomes.py", tmp_path)

    def as_made_here(name):
        document = load(tmp_path / name)
        document["tensorbench"]["machines"] = this_machine
        (tmp_path / name).write_text(json.dumps(document))
        return document["tensorbench"]

    return as_made_here


def resume(released, path):
    """Resume by the command that began the run, and see that only the missing rounds are run."""
    output_of(tensorbench(*released["settings"]["arguments"], "--resume"))
    cases = cases_in(path)
    assert list(cases) == [case["name"] for case in released["cases"]]
    for old, new in zip(released["cases"], cases.values(), strict=True):
        assert (new["status"], new["rounds_done"]) == ("ok", 2)
        assert losses(old["rounds"], new["rounds"][: old["rounds_done"]]) == []
        assert losses(old["position"], new["position"]) == []
        assert not any("interrupted" in warning for warning in new["warnings"])
    lacking = sum(2 - old["rounds_done"] for old in released["cases"] if old["backend"] == "moody")
    assert path.with_name("set-ups").read_text() == "." * lacking
    return load(path)["tensorbench"]


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_an_interrupted_run_resumes(tmp_path, adopt):
    released = adopt("interrupted.json")
    current = resume(released, tmp_path / "interrupted.json")
    assert current["settings"]["started"] == released["settings"]["started"]
    assert len(current["settings"]["resumed"]) == 1


@pytest.mark.parametrize("release", [FIRST])
def test_a_shard_resumes_and_completes_its_released_sibling(tmp_path, adopt):
    name = "shard-2-interrupted.json"
    current = resume(adopt(name), tmp_path / name)
    assert current["cases"][2]["notes"]["choice"] == "plan 2 or plan 1"
    adopt("shard-1.json")
    done = in_process("merge", name, "shard-1.json", "-o", "all.json")
    assert (done.returncode, done.stderr) == (0, "")
    assert list(cases_in(tmp_path / "all.json")) == list(cases_in(tmp_path / "merged.json"))
