"""What one plugin file adds reaches the table, the CSV and the page."""

import csv
import html
import re
from pathlib import Path

import pytest

import tensorbench as tb
from support import BRIEFLY, in_process

PLUGIN = Path(__file__).with_name("whole_plugin.py")
RIGHT, WRONG = (f"partition/64/how:{how}/beads/device:0" for how in ("select", "copy"))
REASON = "on reals, the lower half holds a value of the upper"


def by_name(header, *rows):
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def assert_table(text):
    lines = [line.strip("|") for line in text.splitlines() if line.startswith("| ")]
    rows = by_name(*([cell.strip() for cell in line.split("|")] for line in lines))
    assert (rows[RIGHT]["ns/op"], float(rows[RIGHT]["energy mJ"])) == ("3000000", 42.5)
    assert (rows[WRONG]["ns/op"], rows[WRONG]["energy mJ"]) == ("wrong", "")
    assert REASON in text
    assert "abacus device:0: Soroban" in text


def assert_csv(path):
    rows = {row["Case"]: row for row in csv.DictReader(path.read_text().splitlines())}
    columns = ("Benchmark", "Device Name", "Status", "energy mJ", "Remarks")
    assert [rows[RIGHT][name] for name in columns] == ["partition", "Soroban", "ok", "42.5", ""]
    assert [rows[WRONG][name] for name in columns] == ["partition", "Soroban", "wrong", "", REASON]


def assert_page(path):
    def cells(row):
        found = re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row, re.DOTALL)
        return [html.unescape(re.sub("<[^>]*>", "", cell)).strip() for cell in found]

    page = path.read_text()
    all_cases = page[page.rindex("<table") :]
    rows = by_name(*map(cells, re.findall(r"<tr\b.*?</tr>", all_cases, re.DOTALL)))
    assert float(rows[RIGHT]["energy mJ"]) == 42.5
    assert (rows[WRONG]["time"], rows[WRONG]["remarks"]) == ("wrong", REASON)
    assert "Soroban" in page


def test_an_operation_a_device_and_a_column_reach_every_report(tmp_path):
    """One test, so that the workers start once however the tests are spread over processes."""
    run = ["-p", PLUGIN, "^partition", *BRIEFLY, "-o", "r.json", "--csv", "run.csv"]
    done = in_process(*run, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert_table(done.stdout)
    assert_csv(tmp_path / "run.csv")

    stored = tb.load(tmp_path / "r.json")
    assert (stored[RIGHT].timing, stored[RIGHT].figures) == ("beads", {"energy_mj": 42.5})
    assert (stored[RIGHT].checked, stored[WRONG].ns_per_op) == (True, None)

    assert "partition" not in in_process("--list").stdout, "the plugin is still loaded"
    exports = ["--md", "stored.md", "--csv", "stored.csv"]
    done = in_process("report", "r.json", *exports, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert_table((tmp_path / "stored.md").read_text())
    assert_csv(tmp_path / "stored.csv")

    pytest.importorskip("matplotlib")
    done = in_process("report", "r.json", "-o", "page.html", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert_page(tmp_path / "page.html")
