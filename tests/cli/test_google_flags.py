import json
from dataclasses import replace

import pytest

from records import MACHINE, record, results
from support import in_process, installed, options
from tensorbench.cli.google_flags import translated
from tensorbench.report.export import google as google_json


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--benchmark_min_time=2s", {"min_time": 2, "max_time": 3, "rounds": 3}),
        ("--benchmark_min_time 0.5 --max-time 9", {"min_time": 0.5, "max_time": 9}),
        ("--benchmark_min_time=0", {"min_time": 0}),
        ("--benchmark_repetitions=5", {"rounds": 5, "min_time": 0.5}),
        ("--benchmark_min_time=4s --benchmark_repetitions=5", {"min_time": 20, "timeout": 45}),
        ("--benchmark_min_time=1x", {"target_samples": 1, "rounds": 1}),
        ("-b memcpy --benchmark_min_time=7x --benchmark_repetitions=2", {"target_samples": 14}),
        ("--benchmark_list_tests memcpy", {"list_cases": True}),
        ("--benchmark_list_tests=True", {"list_cases": True}),
        ("--benchmark_list_tests=false", {"list_cases": False}),
        ("--benchmark_format=json", {"benchmark_out": ("stdout",)}),
    ],
)
def test_they_become_our_options(line, expected):
    found = options(*translated(line.split(), installed().options))
    assert {name: found[name] for name in expected} == expected


def test_listing():
    done = in_process("--benchmark_list_tests", "--benchmark_filter=^memcpy/10/numpy")
    assert (done.returncode, done.stdout) == (0, "memcpy/10/numpy/threads:1\n")


@pytest.mark.parametrize("word", ["min_time=2ms", "min_time", "repetitions=0", "list_tests=maybe"])
def test_a_bad_value_is_refused_under_the_flag_as_typed(word):
    done = in_process(f"--benchmark_{word}")
    assert done.returncode == 2
    assert f"--benchmark_{word.partition('=')[0]}: " in done.stderr


def test_the_context_always_has_caches():
    """Bencher refuses a file without them."""
    made, caches = results(record("a", "b", [1])), [{"type": "Data", "level": 1}]
    assert json.loads(google_json.render(made))["context"]["caches"] == []
    made = replace(made, machines=[{**MACHINE, "caches": caches}])
    assert json.loads(google_json.render(made))["context"]["caches"] == caches
