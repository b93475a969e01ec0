"""Rounds of two versions of a kernel never make one time, and neither version's are lost."""

import json
import os
from pathlib import Path

import pytest

import tensorbench as tb
from support import BRIEFLY, in_process, installed, tensorbench
from tensorbench.registry.sources import Edited, Sources, fingerprint

PLUGIN = """
    mine = tb.Backend("mine")

    @mine.implements("memcpy")
    def copy(problem, a, out):
        import installed_kernels, lazy_helper
        tb.context().note("versions", f"{lazy_helper.VERSION}{installed_kernels.VERSION}")
        return lambda: np.copyto(out, a)
"""
RUN = ["-p", "mine.py", "memcpy/10/", "--backend", "mine,numpy", *BRIEFLY, "-o", "r.json"]
MINE, NUMPY = "memcpy/10/mine/threads:1", "memcpy/10/numpy/threads:1"
PACKAGE = "env/site-packages/installed_kernels/__init__.py"


@pytest.fixture
def project(plugin, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "env/site-packages"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    plugin(PLUGIN)
    Path(PACKAGE).parent.mkdir(parents=True)
    for name in (PACKAGE, "lazy_helper.py", "kernel.cu", "unused.py"):
        Path(name).write_text("VERSION = 1\n")


def edit(name):
    with open(name, "a") as file:
        file.write("VERSION = 2\n")


def interrupt():
    """Make the file as it was after the first of its two rounds."""
    stored = json.loads(Path("r.json").read_text())
    for case in stored["tensorbench"]["cases"]:
        del case["rounds"][1:]
    Path("r.json").write_text(json.dumps(stored))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edited", "versions"),
    [("mine.py", "11"), ("lazy_helper.py", "21"), (PACKAGE, "12"), ("kernel.cu", "11")],
)
def test_an_edited_kernel_starts_over_and_its_rounds_are_set_aside(project, edited, versions):
    assert tensorbench(*RUN, "--rounds", "2").returncode == 0
    interrupt()
    text, before = Path("r.json").read_text(), tb.load("r.json")
    edit(edited)
    done = tensorbench(*RUN, "--rounds", "2", "--resume")
    assert done.returncode == 0, done.stderr
    assert edited.removesuffix("/__init__.py") + ", so 1 case will be measured" in done.stderr
    after = tb.load("r.json")
    assert (len(after[MINE].rounds), after[MINE].notes["versions"]) == (2, versions)
    assert before[MINE].rounds[0] not in after[MINE].rounds
    assert before[NUMPY].rounds[0] == after[NUMPY].rounds[0]
    assert Path("r.before-edit.json").read_text() == text


@pytest.mark.slow
def test_only_a_change_of_the_code_that_ran_counts(project):
    tensorbench(*RUN)
    first = tb.load("r.json")[MINE].rounds
    edit("unused.py")
    Path("mine.py").touch()
    assert "changed" not in tensorbench(*RUN, "--resume").stderr
    Path("second.py").write_text(Path("mine.py").read_text())
    other = ["second.py" if word == "mine.py" else word for word in RUN]
    tensorbench(*other, "--resume", "--dry-run")
    assert (tb.load("r.json")[MINE].rounds, list(Path().glob("r.before*"))) == (first, [])
    assert "second.py, so 1 case" in tensorbench(*other, "--resume").stderr
    edit("second.py")
    assert "kept in r.before-edit-2.json" in tensorbench(*other, "--resume").stderr
    assert tb.load("r.before-edit.json")[MINE].rounds == first


def test_an_edit_during_a_run_stops_it(plugin, tmp_path):
    source = plugin("""
        mine = tb.Backend("mine")

        @mine.implements("memcpy")
        def copy(problem, a, out):
            print("# edited", file=open(__file__, "a"), flush=True)
            return lambda: np.copyto(out, a)
    """)
    selection = ["memcpy/10/", "--backend", "mine", *BRIEFLY, "--rounds", "2"]
    done = in_process("-p", source, *selection, "-o", tmp_path / "r.json")
    assert (done.returncode, len(tb.load(tmp_path / "r.json")[MINE].rounds)) == (2, 1)
    assert "mine.py was edited during the run" in done.stderr


def test_a_module_that_a_set_up_writes_is_no_edit(tmp_path):
    written, users = (str(tmp_path / name) for name in ("generated.py", "kernel.py"))
    for name, date in ((written, 2**32), (users, 0)):
        Path(name).write_text("")
        os.utime(name, (date, date))
    sources = Sources(installed())
    sources.add({written: "1", users: fingerprint(users)})
    sources.add({written: "2"})
    with pytest.raises(Edited):
        sources.add({users: "2"})
    assert written not in sources.known
