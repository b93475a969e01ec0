from dataclasses import replace

import pytest

import tensorbench as tb
from records import record, results
from tensorbench.analysis.ranking import Ranking
from tensorbench.api.benchmarks import Declared
from tensorbench.report.table import totals
from tensorbench.report.table.model import Line
from tensorbench.results.file import dumps


def part(problem, backend, ns, calls, share, **keywords):
    made = record(problem, backend, *([[ns]] if ns else []), **keywords)
    return replace(made, part_of="model", calls=calls, share=share)


def rows(*records):
    ((table,),) = totals.report(Ranking(results(*records)))
    return [[cell.text for cell in row] for row in table.rows]


def test_a_total_is_weighted_by_the_calls_and_covers_only_what_was_timed():
    assert rows(
        part("big", "a", 1000, 3, 0.5),
        part("big", "b", 2000, 3, 0.5),
        part("small", "a", 10, 20, 0.25),
        part("small", "b", None, 20, 0.25),
        record("another", "a", [500]),
    ) == [
        ["a/threads:1", "2 of 2", "23", "3.2 µs", "25.0%"],
        ["b/threads:1", "1 of 2", "3", "6 µs", "50.0%"],
    ]


def test_a_problem_counts_once_at_its_default_or_else_its_fastest_and_names_its_math():
    ways = [part("p", "a", ns, 2, None, variant=v) for ns, v in [(50, ""), (30, "x/math:tf32")]]
    assert rows(*ways) == [["a/threads:1", "1 of 1", "2", "100 ns", ""]]
    ways[0] = part("p", "a", 50, 2, None, variant="x/tile:8")
    assert rows(*ways) == [["a/threads:1 with tf32", "1 of 1", "2", "60 ns", ""]]


def test_a_whole_with_no_time_says_so():
    untimed = results(part("p", "a", None, 1, 0.5))
    assert totals.report(Ranking(untimed)) == [[Line("No part of model was timed.")]]


def test_a_saved_run_still_ends_with_its_totals(tmp_path):
    (tmp_path / "r.json").write_text(dumps(results(part("p", "a", 100, 4, 0.9))))
    last = str(tb.load(tmp_path / "r.json")).splitlines()[-1]
    assert last.replace(" ", "") == "|a/threads:1|1of1|4|400ns|10.0%|"


@pytest.mark.parametrize("keywords", [{"calls": 0}, {"share": 1.5}, {"share": float("nan")}])
def test_a_part_needs_calls_and_a_fraction(keywords):
    with pytest.raises(ValueError, match="1 call or more"):
        tb.op_benchmark("p", lambda: tb.ops.Memcpy(8)).part_of("model", **keywords)


def test_a_total_says_how_the_calls_that_it_covers_differ():
    def differing(problem, backend, differences):
        return replace(part(problem, backend, 100, 3, 0.5), differences=differences)

    masked = {"without the mask": 1, "in float32": 3}
    cases = [differing("p", backend, masked) for backend in "abc"]
    cases.append(differing("q", "c", {"without the mask": 3}))
    assert cases[0].warnings == ("timed without the mask in 1 of 3 calls", "timed in float32")
    _, sentences = totals.report(Ranking(results(*cases)))
    assert [line.text for line in sentences] == [
        "The total of model on a/threads:1 and b/threads:1 includes 3 calls timed in float32 "
        "and 1 call timed without the mask.",
        "The total of model on c/threads:1 includes 4 calls timed without the mask "
        "and 3 calls timed in float32.",
    ]


def test_a_difference_holds_for_every_call_unless_it_says_how_many():
    benchmark = tb.op_benchmark("p", lambda: tb.ops.Memcpy(8)).differs("in place")
    benchmark.differs("unaligned", calls=2).part_of("model", calls=3)
    assert Declared(benchmark).contribution.differences == {"in place": 3, "unaligned": 2}
    with pytest.raises(ValueError, match="more calls than the 3"):
        Declared(benchmark.differs("twice", calls=4))
    with pytest.raises(ValueError, match="in 1 call or more"):
        benchmark.differs("never", calls=0)
