"""The plugin that is there to be copied, installed as its user would install it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from support import BRIEFLY, cases_in, tensorbench

ROOT = Path(__file__).parents[3]
PLUGIN = ROOT / "plugins" / "contrib" / "tensorbench-softmax"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
NOT_SOURCE = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "docs", "tests")


def needed_by(name):
    """The distributions that a plain install brings, without any extra."""
    requirements = map(Requirement, metadata.requires(name) or ())
    direct = {r.name for r in requirements if not r.marker or r.marker.evaluate({"extra": ""})}
    return direct.union(*map(needed_by, direct))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs the command of a new environment: two wheels, and links to what they require."""
    folder = tmp_path_factory.mktemp("clean")
    sources = [shutil.copytree(s, folder / s.name, ignore=NOT_SOURCE) for s in (ROOT, PLUGIN)]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*PIP, "wheel", *offline, "--wheel-dir", folder, *sources], check=True)
    venv.create(folder / "env", symlinks=True)
    python = folder / "env" / "bin" / "python"
    subprocess.run(
        [*PIP, "--python", python, "install", *offline, *folder.glob("*.whl")], check=True
    )
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "env"}))
    for distribution in map(metadata.distribution, needed_by("tensorbench")):
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))

    def run(*arguments):
        command = [python.with_name("tensorbench"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=folder)

    return run


@pytest.mark.slow
def test_it_is_listed_checked_and_run(installed, tmp_path):
    listed = installed("--list")
    assert listed.stderr == ""
    assert all(word in listed.stdout for word in ("softmax-cpu", "softmax-cuda", "4096"))
    assert "7 passed" in installed("check", "--backend", "softmax-cpu").stdout
    done = installed("rowSoftmax/(64|512)", *BRIEFLY, "-o", tmp_path / "r.json")
    assert done.returncode == 0, done.stderr
    assert [case["checked"] for case in cases_in(tmp_path / "r.json").values()] == [True, True]


@pytest.mark.slow
def test_it_raises_no_warning_in_a_run_of_other_problems(installed):
    assert installed("--conv", "x=1x1x4x4,w=1x1x3x3", "--list-cases").stderr == ""


@pytest.mark.slow
def test_a_plain_install_compares_and_names_the_extras_that_it_lacks(installed):
    released = ROOT / "tests" / "results" / "format-1.json"
    assert "over 5% slower" in installed("compare", released, released).stdout
    assert "pip install '.[report]'" in installed("report", released, "-o", "r.html").stderr
    assert "pip install '.[slurm]'" in installed("--slurm", "2", "-o", "r.json").stderr


@pytest.mark.gpu
def test_its_cuda_kernel_is_right(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PLUGIN), prepend=os.pathsep)
    done = tensorbench("check", "-p", "tensorbench_softmax", "--backend", "softmax-cuda")
    assert "7 passed" in done.stdout, done.stderr
