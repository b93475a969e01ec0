"""The peers are tested through the command, so that neither is loaded beside other tests."""

import re
from pathlib import Path

import pytest

from support import BRIEFLY, cases_in, tensorbench

CONTRIB = Path(__file__).parents[3] / "plugins" / "contrib"
GPU_BRIEFLY = ["--batch-target-time", "0.002", "--throttle-threshold", "0"]


@pytest.fixture
def run(tmp_path):
    """Run cases on a backend, none of which may be wrong or fail, and return them by name."""

    def cases(backend, *arguments, threads="1,2"):
        where = GPU_BRIEFLY if backend.endswith("cuda") else ["--threads", threads]
        command = ["--backend", backend, *where, *arguments, *BRIEFLY, "-o", "results.json"]
        done = tensorbench(*command, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
        return cases_in(tmp_path / "results.json")

    return cases


@pytest.fixture
def run_suite(run):
    """Run Eigen's suite at these sizes, and return the reasons for any skips, by case."""

    def skipped(backend, dtype, sizes, **where):
        suite = (
            r"^(memcpy|typeCasting|random|slicing|(row|col)Chip|shuffling|padding|striding"
            r"|broadcasting|coeffWiseOp|\w+Func|(col|full)?reduction|con\w+_\w+x\w+)/\d"
        )
        cases = run(backend, suite, "-a", f"N={sizes}", "-a", f"dtype={dtype}", **where)
        assert len({re.split("[_/]", name)[0] for name in cases}) == 18
        meaningless = "smaller than the|needs N of at least"
        return {
            name: case["reason"]
            for name, case in cases.items()
            if case["status"] != "ok" and not re.search(meaningless, case["reason"])
        }

    return skipped


@pytest.fixture
def readme_example(tmp_path):
    """Save the README's example in one language as a file."""

    def save(distribution, language, name):
        readme = (CONTRIB / distribution / "README.md").read_text()
        (source,) = re.findall(rf"```{language}\n(.*?)```", readme, re.DOTALL)
        (tmp_path / name).write_text(source)
        return tmp_path / name

    return save
