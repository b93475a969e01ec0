"""The examples run by the commands in their docstrings, and the manual's links lead somewhere."""

import ast
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from doc_blocks import PAGES, ROOT
from support import in_process

EXAMPLES = ROOT / "examples"

EXPECTED = {
    "autotuned": [r"\| tile \|", r"/tiled/.*\| +(32|64|128) +\|", "2 cases: 2 ok"],
    "backend": [r"coeffWiseOp/640/mine/threads:1 +\| +\d", "2 cases: 2 ok"],
    "c_kernel": ["in_numpy", "in_c", "2 cases: 2 ok"],
    "criterion": ["1 case: 1 ok"],
    "device": [
        r"\| allocated KiB \|",
        r"/direct/device:0 .*% \| +0\.\d+ \|",
        r"/staged/device:0 .*% \| +160\d \|",
        "2 cases: 2 ok",
    ],
    "free_form": ["sort/12345", "a: unchecked", "3 cases: 3 ok"],
    "from_python": ["2 cases: 2 ok", r"mine takes \d+ ns", "under 10%", "passed: (True|False)"],
    "numba_kernel": ["/plain/", "/native/", "/threaded/", "layer: ", r"(\d+) cases: \1 ok"],
    "operation": ["rms_norm/1024/fused", "4 cases: 4 ok"],
    "own_check": ["/stable/", "/unstable/", "2 cases: 2 ok"],
    "pytest_gate": [r"test_row_norms\[1024\]", "2 cases: 2 ok", "Saved to main.json", "2 passed"],
    "reporter": [r"\Amemcpy/640/numpy/threads:1\tok\t[\d.]+\n\Z"],
    "several_outputs": ["row_max/512/two-scans", "1 case: 1 ok"],
    "tile_sweep": ["tile:256/tiled", "8 cases: 8 ok"],
    "triton_backward": ["backward", "peak", "3 cases: 3 ok", "norm_backward"],
    "triton_kernel": ["dtype:bfloat16/in_triton", "8 cases: 8 ok"],
    "triton_module": ["eager", "fused", "2 cases: 2 ok"],
    "two_functions": ["layer_norm", "fewer_temporaries", "2 cases: 2 ok"],
    "wrong_kernel": [r"a: out\[79, 0\] was never set", "b: .* is allowed", "2 cases: 2 wrong"],
}
"""What each example prints, as regular expressions."""

WRITES = {"pytest_gate": ["main.json"], "tile_sweep": ["tile_sweep.png"]}
TRITON = ["triton_backward", "triton_kernel", "triton_module"]
NEEDS = {"tile_sweep": ["matplotlib"], **{name: ["torch", "triton"] for name in TRITON}}
MARKS = {"backend": (), "wrong_kernel": (), **dict.fromkeys(TRITON, pytest.mark.gpu)}
"""The tutorial's two are in every test run. The rest are slow."""

NAMES = sorted(path.stem for path in EXAMPLES.glob("*.py"))


def command_of(name):
    docstring = ast.get_docstring(ast.parse((EXAMPLES / f"{name}.py").read_text()))
    (command,) = re.findall(r"^    (\S.*)", docstring, re.MULTILINE)
    assert f"examples/{name}.py" in command
    return shlex.split(command)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=MARKS.get(n, pytest.mark.slow)) for n in NAMES]
)
def test_an_example_runs_by_its_command(name, tmp_path):
    if missing := [module for module in NEEDS.get(name, ()) if not find_spec(module)]:
        pytest.skip(f"needs {' and '.join(missing)}")
    program, *arguments = command_of(name)
    if program == "tensorbench":
        done = in_process(*arguments, cwd=ROOT)
    else:
        shutil.copytree(EXAMPLES, tmp_path / "examples")
        command = [sys.executable, *([] if program == "python" else ["-m", program]), *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == (1 if name == "wrong_kernel" else 0), done.stdout + done.stderr
    assert [text for text in EXPECTED[name] if not re.search(text, done.stdout)] == [], done.stdout
    assert [path.name for path in tmp_path.glob("[!.]*.*")] == WRITES.get(name, [])


PLUGINS = [name for name in NAMES if command_of(name)[0] == "tensorbench"]


@pytest.mark.parametrize("name", [n for n in PLUGINS if n != "numba_kernel"])
def test_an_examples_command_selects_cases(name):
    _, *arguments = command_of(name)
    done = in_process(*arguments, "--list-cases", cwd=ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout


@pytest.mark.parametrize(("pages", "names"), [("plugins.md", PLUGINS), ("*.md", NAMES)])
def test_the_manual_points_to_every_example(pages, names):
    text = "".join(page.read_text() for page in ROOT.glob(f"docs/*/{pages}"))
    assert [name for name in names if f"(../../examples/{name}.py)" not in text] == []


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    text = (ROOT / "README.md").read_text()
    pages = [page.relative_to(ROOT) for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in text] == []
