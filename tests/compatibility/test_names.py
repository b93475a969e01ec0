"""The released names keep their members, their parameters and their meaning."""

import inspect
from dataclasses import replace

import numpy as np
import pytest

import tensorbench as tb
from compatibility.compatible import FIRST, SECOND, load, losses

API = load(FIRST / "api.json")
Parameter = inspect.Parameter


def of_both_releases(section):
    """Parametrize a test by each entry of this section of each release's `api.json`."""
    entries = [
        pytest.param(path, released, id=f"{release.name}-{path}")
        for release in (FIRST, SECOND)
        for path, released in load(release / "api.json")[section].items()
    ]
    return pytest.mark.parametrize(("path", "released"), entries)


def evaluate(source):
    """The frozen data names things as a user's program would."""
    return eval(source, {"tb": tb})


def signature_of(text):
    """Parameters as a `def` spells them. A default of `...` stands for any."""
    return inspect.signature(eval(f"lambda {text}: None"))


def calls_allowed_by(signature):
    """The extremes: all by position, all by keyword, and only what is required."""
    fixed = [p for p in signature.parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
    by_place = [p for p in fixed if p.kind is not Parameter.KEYWORD_ONLY]
    by_name = [p for p in fixed if p.kind is Parameter.KEYWORD_ONLY]
    yield [p.name for p in by_place], {p.name: p.name for p in by_name}
    fixed = [p for p in fixed if p.kind is not Parameter.VAR_POSITIONAL]
    for given in (fixed, [p for p in fixed if p.default is Parameter.empty]):
        unnamed = [p.name for p in given if p.kind is Parameter.POSITIONAL_ONLY]
        yield unnamed, {p.name: p.name for p in given if p.name not in unnamed}


@of_both_releases("exports")
def test_names_are_exported(path, released):
    module = evaluate(path)
    assert [name for name in released if name not in module.__all__] == []
    assert [name for name in released if not hasattr(module, name)] == []


@of_both_releases("signatures")
def test_released_calls_bind_alike(path, released):
    released, current = signature_of(released), inspect.signature(evaluate(path))
    keywords = {
        name for name, p in released.parameters.items() if p.kind is p.POSITIONAL_OR_KEYWORD
    }
    for positional, by_name in calls_allowed_by(released):
        bound = current.bind(*positional, **by_name).arguments
        assert [name for name in keywords & {*positional} if bound.get(name) != name] == []
    for name, parameter in released.parameters.items():
        if parameter.default not in (Parameter.empty, ...):
            assert current.parameters[name].default == parameter.default, name


@pytest.mark.parametrize(("path", "released"), API["classes"].items(), ids=API["classes"])
def test_classes_keep_their_bases_and_members(path, released):
    current = evaluate(path)
    assert [base for base in released["bases"] if not issubclass(current, evaluate(base))] == []
    assert [name for name in released["members"] if not hasattr(current, name)] == []
    abstract = getattr(current, "__abstractmethods__", frozenset())
    assert abstract <= set(released["abstract"]), "a released subclass could not be instantiated"


def plain(value):
    """As the frozen data spells it."""
    if isinstance(value, tb.Tensor):
        low, high = value.distribution.low, value.distribution.high
        return f"{value.dtype} {value.shape} {value.strides} from {low:g} to {high:g}"
    if isinstance(value, tb.Uniform):
        return [value.low, value.high]
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "items"):
        return {key: plain(item) for key, item in value.items()}
    return str(value) if isinstance(value, np.dtype) or callable(value) else value


@pytest.mark.parametrize(("source", "released"), API["objects"].items(), ids=API["objects"])
def test_objects_keep_their_attributes(source, released):
    made = evaluate(source)
    assert losses(released, {name: plain(getattr(made, name)) for name in released}) == []


def checksum(problem):
    """Of the reference on fixed inputs, with weights that tell its elements apart."""

    def ramp(shape, start):
        return np.sin(start + np.arange(np.prod(shape, dtype=int))).reshape(shape) * 0.4 + 0.5

    operands = [*problem.inputs, *[problem.output] * problem.reads_output]
    result = problem.reference(np, *(ramp(t.shape, i) for i, t in enumerate(operands)))
    return float((result * ramp(problem.output.shape, 9)).sum())


@pytest.mark.parametrize(("source", "released"), API["references"].items(), ids=API["references"])
def test_operations_keep_their_reference(source, released):
    assert checksum(evaluate(source)) == pytest.approx(released, rel=1e-6)


def test_value_classes_are_still_dataclasses():
    assert replace(tb.Tensor((2, 3)), dtype="float64") == tb.Tensor((2, 3), "float64")
    assert replace(tb.Uniform(0, 1), high=2) == tb.Uniform(0, 2)
    assert replace(tb.Option("--tile", "tile size", int), default=8).default == 8
    assert replace(tb.Timing("wall"), figures={"cycles": 1}) == tb.Timing("wall", {"cycles": 1})
