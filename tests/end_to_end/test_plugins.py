"""Finding and loading plugins."""

import os

import pytest

from support import in_process, tensorbench

DECLARES = "tb.benchmark(lambda state: None, name={name!r})\n"


def test_a_broken_entry_point_is_named_and_the_rest_go_on(plugin, tmp_path):
    plugin(DECLARES.format(name="extra_broken") + "import no_such_module", name="broken.py")
    plugin(DECLARES.format(name="extra_sound"), name="sound.py")
    info = tmp_path / "third_party-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: third-party\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tensorbench]\nbroken = broken\nsound = sound\n")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    done = tensorbench("extra", "--list-cases", "-p", "sound", env=environment)
    assert (done.returncode, done.stdout) == (0, "extra_sound\n")
    (warning,) = done.stderr.splitlines()
    assert "broken failed to load: ModuleNotFoundError" in warning


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (2 * DECLARES.format(name="twin"), "the benchmark name twin is used twice"),
        ("@tb.hookimpl\ndef tensorbench_backend(): pass", "unknown hook 'tensorbench_backend'"),
        ("@tb.hookimpl\ndef tensorbench_backends(): return tb.Backend('x')", "list of Backend"),
        ("def oops(:", "SyntaxError"),
    ],
)
def test_a_faulty_named_plugin_is_an_error(plugin, source, cause):
    done = in_process("-p", plugin(source), "--list")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert cause in line


def test_likely_slips_get_a_warning(plugin):
    path = plugin("""
        forgotten, mine = tb.Backend("forgotten"), tb.Backend("mine")
        mine.implements("memcopy")(print)

        @tb.hookimpl
        def tensorbench_backends():
            return [mine]
    """)
    done = in_process("-p", path, "--list-cases", "BM_slicing/80", "shufling")
    forgotten, pattern, misspelt = done.stderr.splitlines()
    assert "the backend forgotten, but no @tb.hookimpl" in forgotten
    assert "no case matches 'shufling'" in pattern
    assert "'memcopy', which no benchmark makes; did you mean 'memcpy'?" in misspelt
    assert "slicing/80/numpy/threads:1" in done.stdout


COPIES = """
def copier(name):
    backend = tb.Backend(name)
    backend.implements("memcpy")(lambda problem, a, out: lambda: np.copyto(out, a))
    return backend
"""


def backends_of(*paths):
    flags = [word for path in paths for word in ("-p", path)]
    done = in_process(*flags, "--list-cases", "^memcpy/10/my_")
    return [name.split("/")[2] for name in done.stdout.split()], done.stderr


def test_a_file_without_a_hook_offers_its_top_level_backends(plugin):
    source = """
from tensorbench_numpy import backend
first = again = copier("my_first")
listed = [copier(f"my_{tile}") for tile in (8, 16)]
by_name = {"last": copier("my_last")}
"""
    path = plugin(COPIES + source)
    assert backends_of(path, path) == (["my_first", "my_8", "my_16", "my_last"], "")
    done = in_process("check", "-p", path, "--backend", "my_8", "memcpy_5_float32")
    assert "1 passed" in done.stdout


@pytest.mark.parametrize("hook", ["", "@tb.hookimpl\ndef tensorbench_backends(): return [theirs]"])
def test_an_imported_backend_is_left_to_its_own_file(plugin, hook):
    name = f"lender{len(hook)}"
    lender = plugin(f"{COPIES}\ntheirs = copier('my_theirs')\n{hook}", name=f"{name}.py")
    borrower = plugin(f"from {name} import copier, theirs\nown = copier('my_own')")
    names, warning = backends_of(borrower)
    assert (names, "only imports the backend my_theirs" in warning) == (["my_own"], True)
    assert backends_of(borrower, lender) == (["my_own", "my_theirs"], "")
    assert backends_of(lender, borrower) == (["my_theirs", "my_own"], "")


def test_a_file_offers_an_imported_backend_that_it_gives_a_kernel(plugin):
    plugin("common = tb.Backend('my_common')", name="common_backend.py")
    path = plugin("from common_backend import common\ncommon.implements('memcpy')(print)")
    assert backends_of(path) == (["my_common"], "")
