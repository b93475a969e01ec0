"""The build cache, with a source that is quick to compile."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest

eigen = pytest.importorskip("tensorbench_eigen", reason="tensorbench-eigen is not installed")
if missing := eigen.cpu.unavailable({}):
    pytest.skip(missing, allow_module_level=True)

from tensorbench_eigen import compilers  # noqa: E402
from tensorbench_eigen.build import Variant, build  # noqa: E402

PLAIN = Variant("default", "float32")
SOURCE = """
#include "value.h"
extern "C" __attribute__((visibility("default"))) int value() { return VALUE * sizeof(SCALAR); }
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "a user's folder"
    folder.mkdir()
    (folder / "value.h").write_text("#define VALUE 1\n")
    (folder / "value.cpp").write_text(SOURCE)
    return folder / "value.cpp"


def value_of(library):
    return ctypes.CDLL(str(library)).value()


def test_an_edited_header_is_built_again(source):
    assert value_of(build(source, PLAIN)) == 4
    source.with_name("value.h").write_text("#define VALUE 3\n")
    assert value_of(build(source, PLAIN)) == 12


def test_the_type_and_the_compiler_are_in_the_key(source, monkeypatch):
    first = build(source, PLAIN)
    assert value_of(build(source, Variant("default", "float64"))) == 8
    monkeypatch.setenv("CXX", " ".join([*compilers.cxx(), "-funroll-loops"]))
    assert build(source, PLAIN) != first


def test_a_moved_source_keeps_its_library(source, tmp_path):
    first = build(source, PLAIN)
    assert build(source.parent.rename(tmp_path / "moved") / source.name, PLAIN) == first


def test_simultaneous_builders_compile_once(source, monkeypatch):
    commands, output_of = [], compilers.output_of
    monkeypatch.setattr(compilers, "output_of", lambda *c: commands.append(c) or output_of(*c))
    with ThreadPoolExecutor(3) as pool:
        libraries = list(pool.map(build, [source] * 3, [PLAIN] * 3))
    assert [value_of(library) for library in libraries] == [4] * 3
    assert sum("-shared" in command for command in commands) == 1


def test_a_failed_build_names_the_error_and_leaves_no_library(source, tmp_path):
    source.with_name("value.h").write_text("#define VALUE undeclared\n")
    with pytest.raises(RuntimeError, match=r"error.*undeclared"):
        build(source, PLAIN)
    assert not list(tmp_path.rglob("*.so"))
