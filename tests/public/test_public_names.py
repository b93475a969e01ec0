"""The public names explain themselves, and their signatures name no private class."""

import ast
import dataclasses
import inspect
import subprocess
import sys
import typing
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path

import pytest

import tensorbench as tb

PUBLIC = {
    f"{prefix}.{name}": getattr(module, name)
    for prefix, module in (("tb", tb), ("tb.ops", tb.ops), ("tb.parsers", tb.parsers))
    for name in module.__all__
    if name != "__version__"
}

INTERNAL = {
    "tb.Kernels": ("of", "table"),
    "tb.Device": ("host_clock",),
    "tb.Score": ("attempts",),
    "tb.Record": ("key", "after"),
    "tb.Comparison": ("findings", "failures", "having"),
}
"""Members without an underscore that the manual calls private."""


def is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] == "tensorbench"


@cache
def documented_variables():
    """An alias cannot carry a docstring at run time, so it stands under it in the source."""
    names = set()
    for path in Path(tb.__file__).parent.rglob("*.py"):
        body = ast.parse(path.read_text()).body
        for first, then in pairwise(body):
            if isinstance(first, ast.Assign | ast.AnnAssign) and isinstance(then, ast.Expr):
                target = first.targets[0] if isinstance(first, ast.Assign) else first.target
                names.add(ast.unparse(target))
    return names


def has_docstring(name, value):
    if inspect.isclass(value) and is_ours(value):
        # A dataclass makes one up from its signature.
        return bool(value.__doc__) and not value.__doc__.startswith(f"{value.__name__}(")
    if inspect.isfunction(value) or inspect.ismodule(value):
        return bool(value.__doc__)
    return name.rpartition(".")[2] in documented_variables()


def test_every_public_name_has_a_docstring():
    assert [name for name, value in PUBLIC.items() if not has_docstring(name, value)] == []


def annotations_of(value):
    """Of a function; or of a class's constructor, fields, properties and methods, by member."""
    if inspect.isfunction(value):
        return {"": list(typing.get_type_hints(value).values())}
    if not (inspect.isclass(value) and is_ours(value)):
        return {"": [value]}
    found = {name: [hint] for name, hint in typing.get_type_hints(value).items()}
    for name, member in inspect.getmembers(value):
        if isinstance(member, property | cached_property):
            member = member.fget if isinstance(member, property) else member.func
        made = name == "__init__" and dataclasses.is_dataclass(value)
        if inspect.isroutine(member) and is_ours(member) and not made:
            found[name] = list(typing.get_type_hints(member).values())
    return {name: hints for name, hints in found.items() if name[0] != "_" or name[-2:] == "__"}


def classes_in(hint):
    if inspect.isclass(hint) and is_ours(hint):
        yield hint
    for inner in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(inner)


@pytest.mark.parametrize("module", ["tb", "tb.ops"])
def test_every_class_in_a_public_signature_can_be_imported(module):
    private = [
        f"{name}.{member}: {one.__module__}.{one.__name__}"
        for name, value in PUBLIC.items()
        if name.rpartition(".")[0] == module
        for member, hints in annotations_of(value).items()
        for one in classes_in(hints)
        if one not in PUBLIC.values() and member not in INTERNAL.get(name, ())
    ]
    assert private == []


def test_dir_shows_every_public_name():
    assert [name for name in tb.__all__ if name not in dir(tb)] == []


def test_importing_leaves_ml_dtypes_until_a_type_needs_it():
    """Every command and every worker would pay for it, several times what NumPy costs."""
    program = (
        "import sys, tensorbench as tb; tb.Tensor((2,), 'float16');"
        "print('ml_dtypes' in sys.modules, tb.Tensor((2,), 'float8_e5m2').nbytes)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "False 2\n", done.stderr
