import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import options
from tensorbench.plan.case import Case
from tensorbench.plan.shards import FLOPS_PER_UNIT_COST, cases_of, fingerprint
from tensorbench.results.key import Key, Shard

OPTIONS = options()


def plan(costs, backends="ab"):
    return [
        Case(Key(f"p{i}", backend=str(b)), {}, OPTIONS, flops=(cost - 1) * FLOPS_PER_UNIT_COST)
        for i, cost in enumerate(costs)
        for b in backends
    ]


def problems(cases):
    return {case.key.problem for case in cases}


@given(st.lists(st.integers(1, 20), min_size=1, max_size=40), st.integers(1, 12))
def test_shards_are_a_balanced_partition_that_keeps_rivals_together(costs, count):
    whole = plan(costs)
    parts = [cases_of(Shard(number + 1, count), whole) for number in range(count)]
    joined = sorted((case for part in parts for case in part), key=lambda case: case.position)
    assert [case.key.name for case in joined] == [case.key.name for case in whole]
    assert sum(len(problems(part)) for part in parts) == len(costs)
    loads = [sum(costs[int(name[1:])] for name in problems(part)) for part in parts]
    assert max(loads) - min(loads) <= max(costs)


def test_a_machine_with_other_backends_cuts_the_same_shards():
    costs = [1, 9, 1, 1, 4, 1, 2]
    here, there = plan(costs), plan(costs, backends="cdefg")[::-1]
    assert (
        problems(cases_of(Shard(2, 3), here))
        == problems(cases_of(Shard(2, 3), there))
        == {"p4", "p3"}
    )
    assert fingerprint(here) == fingerprint(there) != fingerprint(plan(costs[1:]))


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "1/", "-1/2", "1/2/3", "a/b"])
def test_a_bad_shard(text):
    with pytest.raises(ValueError, match="K from 1 to N"):
        Shard.parse(text)
