import json
from itertools import cycle, islice

import pytest

from support import SHARED, options
from tensorbench.measure.criteria.entropy import Entropy
from tensorbench.measure.criteria.stdrel import StdRel

NVBENCH_ANSWERS = SHARED / "data/nvbench/stopping.jsonl"


def stops_at(criterion, samples, min_samples=10):
    for count, sample in enumerate(samples, 1):
        criterion.add(sample)
        if count >= min_samples and criterion.finished():
            return count
    return None


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [([2**-7], 65), ([42.0], 10), ([0.0], 68), ([0.1, 0.2], 80)],
    ids=["just past min-time", "min-samples", "undefined noise", "noise on a plateau"],
)
def test_stdrel(pattern, expected):
    assert stops_at(StdRel(options()), islice(cycle(pattern), 1000)) == expected


@pytest.mark.parametrize(("samples", "expected"), [(range(5000), 1874), ([1.0] * 99, 10)])
def test_entropy(samples, expected):
    assert stops_at(Entropy(options()), samples) == expected


@pytest.mark.skipif(not NVBENCH_ANSWERS.exists(), reason="needs NVBench's recorded answers")
@pytest.mark.parametrize("criterion", [StdRel, Entropy])
def test_it_stops_where_nvbench_does(criterion):
    for line in NVBENCH_ANSWERS.read_text().splitlines():
        sequence = json.loads(line)
        samples = [ns / 1e9 for ns in sequence["samples_ns"]]
        assert stops_at(criterion(options()), samples) == sequence[f"{criterion.name}_stops_at"]
