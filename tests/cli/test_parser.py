import re

import pytest

from support import catalog_of, options, request_of
from tensorbench.api import UsageError


def request(line):
    return request_of(line.split(), catalog_of())


def test_a_scoped_option_follows_its_benchmark_and_any_other_is_global():
    made = request("--timeout 1 -b memcpy --timeout 2 --no-batch -b 6 --rounds 5 -b memcpy -d 1")
    seen = [
        (scope.benchmark, *map(scope.options.get, ("timeout", "no_batch", "rounds", "devices")))
        for scope in made.scopes
    ]
    assert seen == [
        ("memcpy", 2, True, 5, None),
        ("6", 1, False, 5, None),
        ("memcpy", 1, False, 5, (1,)),
    ]


def test_nvbenchs_defaults():
    expected = {
        "skip_time": -1,
        "throttle_threshold": 75,
        "throttle_recovery_delay": 0.05,
        "cold_warmup_runs": 1,
        "cold_max_warmup_walltime": -1,
        "batch_target_time": 0.5,
        "timeout": 15,
        "min_samples": 10,
        "stopping_criterion": "stdrel",
        "min_time": 0.5,
        "max_noise": 0.5,
        "max_angle": 0.048,
        "min_r2": 0.36,
        "target_samples": 100,
    }
    assert {name: options()[name] for name in expected} == expected


def test_exports_repeat_and_values_may_start_with_a_dash():
    made = request("--md a --markdown b --benchmark_filter -bad --skip-time -1").options
    assert (made["markdown"], made["benchmark_filter"]) == (("a", "b"), "-bad")


def test_a_global_parameter_needs_only_one_scope_with_its_criterion():
    made = request("--min-r2 0.5 -b memcpy -b padding --stopping-criterion entropy")
    assert made.scopes[1].options["min_r2"] == 0.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--timeout -1e-3", "--timeout: bad value '-1e-3'"),
        ("--skip-time -2", "--skip-time: bad value '-2'"),
        ("--cold-max-warmup-walltime -2", "bad value '-2'"),
        ("--stopping-criterion best", "unknown stopping criterion 'best'"),
        ("--max-angle 1", "--max-angle '1' is a parameter of --stopping-criterion entropy"),
        ("--stopping-criterion entropy -b 0 --min-time 1", "--min-time '1' is a parameter of"),
        ("--stopping-criterion entropy --min-r2 2", "bad value '2'"),
        ("--csv=--", "bad value '--'"),
        ("--csv out/", "bad value 'out/'"),
    ],
)
def test_bad_input_is_quoted(line, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        request(line)
