"""Each plugin gets the modules that lie beside it."""

import builtins
import importlib
import subprocess
import sys
import textwrap

import pytest

from support import BRIEFLY, cases_in, in_process, tensorbench
from tensorbench.runner.plugins import load_catalog

PLUGIN = """
import importlib, pathlib, sys
import tensorbench as tb
here = pathlib.Path(__file__).parent
backend = tb.Backend(here.name)
{early}

def late():
    {late}
    return kernels

@backend.implements("memcpy")
def copy(problem, a, out):
    return lambda: late().copy(a, out)

@tb.hookimpl
def tensorbench_backends():
    return [backend]
"""
KERNELS = """
WHOSE = {whose!r}
WRONG = WHOSE == "b"
class Thing: pass
def copy(a, out):
    for i in range(out.size):  # Numba takes seconds to compile a slice's assignment.
        out.flat[i] = a.flat[i] + WRONG
"""
SELECTION = ["memcpy/10/", *BRIEFLY]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """The plugins a/mine.py and b/mine.py, of which b's kernel is wrong."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write(early="", late="pass", files=(("kernels.py", KERNELS),)):
        for whose in "ab":
            texts = {name: text.format(whose=whose) for name, text in files}
            for name, text in {**texts, "mine.py": PLUGIN.format(early=early, late=late)}.items():
                (tmp_path / whose / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / whose / name).write_text(text)

    yield write
    load_catalog()
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in repr(getattr(module, "__spec__", "")):
            del sys.modules[name]


def lates():
    """Return the function `late` of each plugin, called as a worker calls its kernels."""
    catalog = load_catalog(["a/mine.py", "b/mine.py"])

    def late_of(backend):
        def late():
            with catalog.importing_for(backend):
                return catalog.plugins.owner(backend).module.late()

        return late

    return [late_of(catalog.backends[name]) for name in "ab"]


FLAT = [("kernels.py", KERNELS)]
PACKAGE = [
    ("lib/__init__.py", ""),
    ("lib/deep.py", KERNELS),
]


@pytest.mark.parametrize(
    ("early", "late", "files"),
    [
        ("import kernels", "pass", FLAT),
        ("", "import kernels", FLAT),
        ("", "kernels = importlib.import_module('kernels')", FLAT),
        ("sys.path.insert(0, str(here)); import kernels", "pass", FLAT),
        ("sys.path.append(str(here / 'src'))", "import kernels", [("src/kernels.py", KERNELS)]),
        ("", "from src import kernels", [("src/kernels.py", KERNELS)]),
        ("import lib.deep as kernels", "pass", PACKAGE),
        ("import lib", "import lib.deep as kernels", PACKAGE),
        (
            "import helper",
            "kernels = helper.get()",
            [*FLAT, ("helper.py", "def get():\n  import kernels\n  return kernels")],
        ),
        (
            "import lib.user",
            "kernels = lib.user.get()",
            [*PACKAGE, ("lib/user.py", "def get():\n  from . import deep\n  return deep")],
        ),
        ("import kernels", "pass", [("kernels.py", "from mine import here\nWHOSE = here.name")]),
    ],
)
def test_every_way_to_import(write, early, late, files):
    write(early, late, files)
    a, b = lates()
    assert [one().WHOSE for one in (a, b, a, b)] == [*"abab"]
    assert a() is not b()
    assert [a(), b()] == [a(), b()], "each is run once"


@pytest.mark.parametrize("name", ["random", "json.decoder"])
def test_the_standard_library_is_not_hidden(write, name):
    write(late=f"import {name} as kernels", files=[(f"{name.split('.')[0]}.py", "1 / 0")])
    assert [late() for late in lates()] == [sys.modules[name]] * 2


def test_a_plain_folder_hides_no_library(write):
    write(late="import numpy as kernels", files=[("numpy/notes.txt", "")])
    assert [late().pi for late in lates()] == [pytest.approx(3.1416, abs=1e-4)] * 2


def test_pythons_import_machinery_is_left_as_it_was(write):
    def machinery():
        return builtins.__import__, importlib.import_module, list(sys.meta_path)

    load_catalog()
    usual = machinery()
    write("import kernels")
    assert [late().WHOSE for late in lates()] == ["a", "b"]
    assert machinery() == usual


def test_the_users_own_module_of_that_name_stays_theirs(write, tmp_path):
    write("import kernels")
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "kernels.py").write_text("WHOSE = 'the user'")
    sys.path.insert(0, str(tmp_path / "own"))
    theirs = importlib.import_module("kernels")
    assert [late().WHOSE for late in lates()] == ["a", "b"]
    assert importlib.import_module("kernels") is theirs


def test_two_folders_hide_an_installed_library_and_one_does_not(write, tmp_path):
    write(late="import wcwidth as kernels", files=[("wcwidth.py", KERNELS)])
    assert [late().WHOSE for late in lates()] == ["a", "b"]
    for name in [name for name in sys.modules if name.startswith("wcwidth")]:
        del sys.modules[name]
    (tmp_path / "b" / "wcwidth.py").unlink()
    assert all(hasattr(late(), "wcswidth") for late in lates())


MAKES_A_PROBLEM = """
import kernels

@tb.hookimpl
def tensorbench_benchmarks():
    return [tb.op_benchmark(f"copy_{here.name}", kernels.Copy).arg(3)]

def free_form(state):
    import kernels
    for _ in range(state.iterations):
        assert kernels.WHOSE == here.name

tb.benchmark(free_form, name=f"free_{here.name}")
"""
COPY = "import tensorbench as tb\nWHOSE = {whose!r}\nclass Copy(tb.ops.Memcpy): pass"


def test_problems_reach_a_worker_though_their_modules_share_a_name(write):
    write(MAKES_A_PROBLEM, files=[("kernels.py", COPY)])
    done = in_process("check", "-p", "a/mine.py", "-p", "b/mine.py", "--backend", "numpy")
    assert "2 passed" in done.stdout


@pytest.mark.slow
def test_a_free_form_benchmark_imports_its_own_modules(write):
    write(MAKES_A_PROBLEM.replace("@tb.hookimpl", ""), files=[("kernels.py", COPY)])
    in_process("-p", "a/mine.py", "-p", "b/mine.py", "^free_", *BRIEFLY, "-o", "r.json")
    assert [case["status"] for case in cases_in("r.json").values()] == ["ok", "ok"]


def test_workers_run_each_plugins_own_kernel(write):
    write(late="import kernels")
    in_process("-p", "a/mine.py", "-p", "b/mine.py", "--backend", "a,b", *SELECTION, "-o", "r.json")
    assert [case["status"] for case in cases_in("r.json").values()] == ["ok", "wrong"]


@pytest.mark.slow
def test_the_working_folders_module_does_not_stand_in(write):
    write("import kernels")
    done = tensorbench("-p", "../b/mine.py", "--backend", "b", *SELECTION, cwd="a")
    assert "1 wrong" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("imports", [{"early": "import kernels"}, {"late": "import kernels"}])
def test_runs_in_one_process(write, imports):
    write(**imports)
    script = """
        import tensorbench as tb
        for name in "aba":
            results = tb.run("memcpy/10/", plugins=[f"{name}/mine.py"], backend=name, quick=True)
            print(results[name].status)
    """
    printed = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)
    assert printed.split() == ["ok", "wrong", "ok"]


@pytest.mark.slow
@pytest.mark.parametrize("signature", ["", "'void(float32[:, ::1], float32[:, ::1])', "])
def test_numbas_cache_keeps_them_apart(write, signature):
    jitted = f"import numba\n@numba.njit({signature}cache=True)\ndef copy"
    write("import kernels", files=[("kernels.py", KERNELS.replace("def copy", jitted))])
    for names in ("a", "b", "ab"):
        plugins = [f"--plugin={name}/mine.py" for name in names]
        tensorbench(*plugins, "--backend", ",".join(names), *SELECTION, "-o", "r.json")
        found = {case["backend"]: case["status"] for case in cases_in("r.json").values()}
        assert found == {name: {"a": "ok", "b": "wrong"}[name] for name in names}
