"""Splits a plan among machines that each make it on their own, and never talk."""

import hashlib
import heapq
from collections.abc import Sequence
from dataclasses import replace

from tensorbench.plan.case import Case
from tensorbench.results.key import Shard

# A case costs a fixed sampling time, plus a time that grows with its work. These rough figures
# say how much work doubles that cost on one core. They only balance the shards, but they are part
# of a plan's fingerprint, so shards from before a change would no longer merge with those after.
FLOPS_PER_UNIT_COST = 20 * 10**9
BYTES_PER_UNIT_COST = 10**8


def cases_of(shard: Shard, cases: Sequence[Case]) -> list[Case]:
    """Return one shard's cases. Problems go, the costliest first, to the shard that has least."""
    costs = _costs(cases)
    loads = [(0.0, number) for number in range(1, min(shard.count, len(costs)) + 1)]
    owners = {}
    for problem in sorted(costs, key=lambda problem: (-costs[problem], problem)):
        load, owners[problem] = loads[0]
        heapq.heapreplace(loads, (load + costs[problem], owners[problem]))
    placed = (replace(case, position=position) for position, case in enumerate(cases))
    return [case for case in placed if owners[case.key.problem] == shard.number]


def fingerprint(cases: Sequence[Case]) -> str:
    """Return a digest that is equal for two plans if their shards fit together."""
    return hashlib.sha256(ascii(sorted(_costs(cases).items())).encode()).hexdigest()[:16]


def _costs(cases: Sequence[Case]) -> dict[str, float]:
    """Return each problem's cost. Its number of cases is left out, since that varies by machine."""
    return {
        case.key.problem: 1 + case.flops / FLOPS_PER_UNIT_COST + case.bytes / BYTES_PER_UNIT_COST
        for case in cases
    }
