"""The manual's examples run as printed."""

import re
from pathlib import Path

import pytest

from support import BRIEFLY, cases_in, tensorbench

PAGE = Path(__file__).parents[2] / "docs" / "plugins.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("source", "pattern", "cases"),
    list(zip(EXAMPLES, ["coeffWiseOp/80/mine", "softmax", "sort/12345"], [1, 6, 1], strict=False)),
    ids=["backend", "operation", "free-form"],
)
def test_plugin_example(tmp_path, source, pattern, cases):
    (tmp_path / "example.py").write_text(source)
    done = tensorbench("-p", "example.py", pattern, *BRIEFLY, "-o", "r.json", cwd=tmp_path)
    statuses = [case["status"] for case in cases_in(tmp_path / "r.json").values()]
    assert statuses == ["ok"] * cases, done.stdout


def test_criterion_and_reporter_example(tmp_path):
    (tmp_path / "example.py").write_text(EXAMPLES[3])
    done = tensorbench(
        "-p", "example.py", "memcpy/10/numpy", "--quick", "--tsv", "stdout",
        "--stopping-criterion", "no-new-best", "--patience", "3", cwd=tmp_path,
    )  # fmt: skip
    assert done.stdout.startswith("memcpy/10/numpy/threads:1\tok\t"), done.stderr
