import csv
import io
import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from records import gpu_record, record, results
from support import SHARED
from tensorbench.report.export import csv as csv_export
from tensorbench.report.export import google as google_json
from tensorbench.report.export import nvbench as nvbench_json
from tensorbench.report.render import markdown
from tensorbench.report.table import cases as table
from tensorbench.results.outcomes import Unmeasured

NVBENCH = SHARED / "data/nvbench"
AWKWARD = '=a,"b"|[red]c[/red]\\|*d*<i>_e_`f`'
RESULTS = results(
    gpu_record(640, 4000),
    record("memcpy/640", "numpy", [100, 200, 600]),
    replace(record("memcpy/80", "mine"), axes={"N": 80}).after(Unmeasured("wrong", "off by 1")),
    record("memcpy/10", "mine"),
)


def csv_rows(shown):
    return list(csv.DictReader(io.StringIO(csv_export.render(shown))))


def figures(state):
    return {one["tag"]: float(one["data"][0]["value"]) for one in state["summaries"]}


def test_csv():
    gpu, cpu, wrong, pending = csv_rows(RESULTS)
    expected = {
        "N": 640, "Samples": 6, "GPU Time (sec)": 4e-6, "CPU Time (sec)": 2e-5, "ns/op": 4000,
        "Batch GPU (sec)": 2e-6, "Batch Samples": 2000, "MiB/s": 250_000,
        "BWUtil": 2**20 / 4e-6 / 4_814_304_000_000,
    }  # fmt: skip
    assert {header: float(gpu[header]) for header in expected} == pytest.approx(expected)
    assert (float(cpu["CPU Time (sec)"]), float(cpu["ns/op"])) == pytest.approx((3e-7, 200))
    assert (gpu["Device Name"], cpu["Device Name"], cpu["GPU Time (sec)"]) == ("GPU", "CPU", "")
    outcome = wrong["Skipped"], wrong["Status"], wrong["Remarks"], wrong["ns/op"]
    assert outcome == ("Yes", "wrong", "off by 1", "")
    assert pending["Status"] == "pending"


def test_nvbench_json():
    (benchmark,) = json.loads(nvbench_json.render(RESULTS))["benchmarks"]
    cpu, wrong, pending, gpu = benchmark["states"]
    assert (benchmark["devices"], gpu["name"]) == ([0], "Device=0 N=640 backend=cupy")
    assert figures(gpu)["nv/cold/time/gpu/mean"] == pytest.approx(4e-6)
    assert figures(gpu)["nv/cold/sm_clock_rate/mean"] == 1.98e9
    assert figures(cpu)["nv/cpu_only/time/cpu/median"] == pytest.approx(2e-7)
    assert (wrong["skip_reason"], wrong["summaries"]) == ("wrong: off by 1", [])
    assert pending["is_skipped"]


@pytest.mark.skipif(not NVBENCH.exists(), reason="needs NVBench's own output")
def test_our_names_are_nvbenchs():
    theirs = json.loads((NVBENCH / "add.json").read_text())
    ours = json.loads(nvbench_json.render(results(gpu_record(640, 4000))))
    (state,), model = ours["benchmarks"][0]["states"], theirs["benchmarks"][0]["states"][0]
    assert state.keys() - {"tensorbench"} == model.keys()
    assert figures(state).keys() <= figures(model).keys()
    assert ours["devices"][0].items() - {("name", "GPU")} <= theirs["devices"][0].items()
    headers = (NVBENCH / "add.csv").read_text().splitlines()[0].split(",")
    assert set(headers) - csv_rows(RESULTS)[0].keys() == {"Elem/s (elem/sec)"}


def test_google_json_has_rows_only_for_times():
    document = json.loads(google_json.render(RESULTS))
    gpu, cpu = document["benchmarks"]
    times = gpu["real_time"], gpu["cpu_time"], cpu["real_time"], cpu["bytes_per_second"]
    assert times == pytest.approx((4000, 20_000, 200, 2**20 / 2e-7))
    assert [case["status"] for case in document["context"]["unmeasured"]] == ["wrong", "pending"]


def test_names_stay_text():
    named = replace(record(AWKWARD, "mine"), axes={"Samples": "@x", "shift": -1})
    shown = results(named.after(Unmeasured("failed", AWKWARD)))
    (row,) = csv_rows(shown)
    assert (row["Case"], row["Remarks"]) == (f"'{named.name}", f"'{AWKWARD}")
    assert (row["Samples (axis)"], row["shift"]) == ("'@x", "-1")
    blocks = MarkdownIt().enable("table").parse(table.export(shown))
    texts = {"".join(part.content for part in block.children or ()) for block in blocks}
    assert {named.name, f"a: {AWKWARD}"} <= texts
    assert "[red]c[/red]" in markdown.document(table.report(shown), color=True)
