"""What `make` and the extras install for a GPU."""

import configparser
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def dry_make(tmp_path, target, nvidia_smi, *variables):
    script = tmp_path / "nvidia-smi"
    script.write_text(f"#!/bin/sh\n{nvidia_smi}\n")
    script.chmod(0o755)
    return subprocess.run(
        ["make", "--dry-run", "--always-make", target, f"VENV={tmp_path}", *variables],
        cwd=ROOT,
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )


def machine(cuda, capabilities):
    banner = f"echo '| NVIDIA-SMI 580.1  Driver Version: 580.1  CUDA Version: {cuda} |'"
    return f"case $1 in *compute_cap) printf '%s\\n' {capabilities};; *) {banner};; esac"


def requirements(extra, python="3.12"):
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    listed = map(Requirement, config["options.extras_require"][extra].strip().splitlines())
    return [r for r in listed if not r.marker or r.marker.evaluate({"python_version": python})]


def allows(extra, name, version, python="3.12"):
    named = [each for each in requirements(extra, python) if each.name == name]
    return bool(named) and all(version in each.specifier for each in named)


@pytest.mark.parametrize("target", ["bench-gpu", "test-gpu"])
@pytest.mark.parametrize(
    ("cuda", "capabilities", "extra"),
    [
        ("12.4", "9.0", "cudnn12"),
        ("13.0", "7.5 12.0", "cudnn13"),
        ("12.4", "7.0", "cudnn12-sm70"),
        ("13.0", "9.0 7.0", "cudnn12-sm70"),
    ],
)
def test_make_picks_by_the_driver_and_the_oldest_gpu(tmp_path, target, cuda, capabilities, extra):
    assert f".[{extra}]" in dry_make(tmp_path, target, machine(cuda, capabilities)).stdout


@pytest.mark.parametrize(
    ("nvidia_smi", "cause"),
    [("exit 9", "no NVIDIA GPU found"), (machine("13.0", "7.0"), "needs CUDA 12")],
    ids=["no GPU", "another CUDA is installed"],
)
def test_make_says_why_it_cannot_install(tmp_path, nvidia_smi, cause):
    (tmp_path / "installed-cudnn13").touch()
    done = dry_make(tmp_path, "bench-gpu", nvidia_smi)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout, cause in line) == (2, "", True)


@pytest.mark.parametrize(
    ("target", "capability", "arguments", "maths"),
    [
        ("bench-gpu", "9.0", "", ["math=strict,split"]),
        ("bench-gpu", "9.0", "-a math=tf32", ["math=tf32"]),
        ("bench-peers-gpu", "8.0", "-o peers.json", ["math=split"]),
        ("bench-peers-gpu", "7.5", "", ["math=strict"]),
        ("bench-peers-gpu", "9.0", "-a dtype=float16", []),
    ],
)
def test_make_splits_the_products_that_can_be(tmp_path, target, capability, arguments, maths):
    done = dry_make(tmp_path, target, machine("13.0", capability), f"ARGS={arguments}")
    assert [word for word in done.stdout.split() if word.startswith("math=")] == maths


def test_sm70_gets_the_last_cudnn_that_runs_on_it():
    assert allows("cudnn12-sm70", "nvidia-cudnn-cu12", "9.10.2")
    assert not allows("cudnn12-sm70", "nvidia-cudnn-cu12", "9.11.0")


def test_cupti_comes_with_cupy():
    assert allows("cuda12", "nvidia-cuda-cupti-cu12", "12.4.127")
    assert allows("cuda13", "nvidia-cuda-cupti", "13.0.85")


@pytest.mark.parametrize("extra", ["cuda12", "cuda13", "cudnn12", "cudnn12-sm70", "cudnn13"])
def test_the_pathfinder_is_declared(extra):
    assert [allows(extra, "cuda-pathfinder", each) for each in ("1.4.0", "1.4.1")] == [False, True]


@pytest.mark.parametrize("name", ["numba", "pyperf", "torch"])
def test_a_library_whose_private_parts_are_used_has_an_upper_bound(name):
    root, setup = Path(__file__).parents[2], configparser.ConfigParser()
    setup.read(root / "setup.cfg")
    peer = tomllib.loads((root / "plugins/contrib/tensorbench-torch/pyproject.toml").read_text())
    lines = [*setup["options"]["install_requires"].split(), *peer["project"]["dependencies"]]
    (found,) = [one for one in map(Requirement, lines) if one.name == name]
    assert "<" in {bound.operator for bound in found.specifier}
