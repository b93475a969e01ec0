"""The score counts only what the measurements show, on problems that are sound tests."""

import logging
from dataclasses import replace

import pytest

import tensorbench as tb
from tensorbench.analysis.ranking import Ranking
from tensorbench.analysis.score import THRESHOLDS, Score, Scoring
from tensorbench.report.render.progress import ProgressDisplay
from tensorbench.report.table import cases
from tensorbench.results.key import Key, Place
from tensorbench.results.outcomes import Round
from tensorbench.results.record import Record

STEADY = [1, 1.001, 0.999, 1, 1.002, 0.998]
NOISY = [0.3, 3, 0.5, 2, 1, 1]


def case(problem, backend, ns=None, scatter=STEADY, **fields):
    rounds = [Round.from_samples([ns * one * 1e-9], 1, "max-time", {}) for one in scatter if ns]
    usual = {"status": "ok", "baseline": "reference", "one_process": True, "family": "level1"}
    key = Key(problem, backend=backend, place=Place("cpu", 1))
    return Record(key, {}, 0, 0, rounds=rounds, **(usual | fields))


def judged(*solutions, faults=None):
    problems = dict.fromkeys(one.benchmark for one in solutions)
    references = [case(p, "reference", 1000, unchecked=(faults or {}).get(p)) for p in problems]
    return tb.Results(
        [{"hostname": "a", "warnings": []}], {"command": "judge"}, [*references, *solutions]
    )


def score_of(*solutions):
    return Score(Scoring(Ranking(judged(*solutions))).attempts)


def test_shares_are_of_all_solutions_and_the_mean_is_of_the_right_ones():
    score = score_of(
        case("a", "mine", 250),
        case("b", "mine", 1600),
        case("c", "mine", status="wrong"),
        case("d", "mine", status="skipped"),
        case("e", "mine", 1, unchecked="anything would pass"),
    )
    assert [score.right, *map(score.fast, THRESHOLDS)] == [0.4, 0.4, 0.2, 0.2, 0.2, 0.2]
    assert score.mean == pytest.approx((4 / 1.6) ** 0.5)
    assert score.others == {"wrong": 1, "skipped": 1, "unchecked": 1}


@pytest.mark.parametrize(("ns", "scatter"), [(990, STEADY), (700, NOISY)])
def test_a_lead_that_is_not_shown_does_not_count(ns, scatter):
    score = score_of(case("a", "mine", ns, scatter))
    assert (score.right, score.fast(1), score.mean) == (1, 0, 1)


def test_noise_does_not_hide_a_loss():
    assert score_of(case("a", "mine", 1250, NOISY)).mean == pytest.approx(0.8)


def test_the_table_and_the_page_say_what_is_left_out():
    pytest.importorskip("vl_convert", reason="the page needs the report extra")
    from tensorbench.report.page.rows import Rows
    from tensorbench.report.page.sections import score as section

    results = judged(
        case("a", "mine", 250, facts={"format_accepts": [False]}),
        case("b", "mine", status="wrong", reason="no", facts={"format_accepts": [True]}),
        case("flat", "mine", 1, unchecked="the output is constant"),
        case("later", "mine", status="pending"),
        case("c", "mine", 250, family="level2"),
        faults={"flat": "the output is constant"},
    )
    text, found = " ".join(cases.render(results).split()), section.section(Rows(results))
    assert "| mine | level1 | 2 | 50% | 50% | 50% | 50% | 50% | 50% | 4.00x | 1 wrong |" in text
    assert "| mine | all | 3 | 67% |" in text
    assert "| flat | the output is constant |" in text
    for said in text, found.finding:
        assert "leaves out 1 solution of problems that are no test" in said
        assert "leaves out 1 solution not yet judged" in said
        assert "own check would pass 1 wrong solution and refuse 1 right solution" in said
    assert found.finding.startswith("Of 3 solutions, 2 are right, and 2 of those")
    assert section.section(Rows(replace(results, settings={}))).empty


def test_an_author_whose_names_differ_by_problem_has_one_score():
    mine = {"facts": {"author": ["mine"]}}
    results = judged(case("a", "a", 250, **mine), case("b", "b", status="wrong", **mine))
    ((name, score),) = results.scores().items()
    assert (name, score.right, score.mean) == ("all of mine", 0.5, pytest.approx(4))
    assert "| all of mine | 2 | 50% |" in " ".join(cases.render(results).split())
    samples = [case(problem, name, 250, **mine) for problem in "ab" for name in "xy"]
    assert list(judged(*samples).scores()) == ["x", "y", "all of mine"]
    assert list(judged(*samples[:2]).scores()) == ["x", "y"]


def test_a_problem_that_did_not_run_is_not_called_no_test():
    references = [
        case("a", "reference", 1),
        case("b", "reference", 1, unchecked="the output is constant"),
        case("c", "reference", status="skipped", reason="it needs zork"),
    ]
    text = cases.render(replace(judged(), cases=references))
    assert "3 problems: 1 sound, 1 no test, 1 not run." in text


def test_progress_counts_solutions_and_not_references(caplog):
    done = judged(case("a", "one", 5), case("a", "two", 5), case("a", "three", 5)).cases
    planned = [replace(one, status="pending", rounds=()) for one in done[:3]] + done[3:]
    display = ProgressDisplay(planned, 1, {"quiet": False, "color": "never", "units": None})
    display.refresh(seconds_left=3600)
    with caplog.at_level(logging.INFO):
        for one in done[:3]:
            display.started(one.name, 0)
            display.ended(one)
    tallies = [message.partition(" (")[2] for message in caplog.messages]
    assert tallies == [f"{number} of 3 solutions done)" for number in (1, 2, 3)]


@pytest.mark.parametrize(("ns", "share"), [(965, 0), (900, 1)])
def test_a_lead_that_another_process_could_give_is_not_shown_on_a_gpu(ns, share):
    results = judged(case("a", "mine", ns))
    gpu = Place("cuda", device=0)
    on_gpu = [replace(one, key=replace(one.key, place=gpu)) for one in results.cases]
    assert Score(Scoring(Ranking(replace(results, cases=on_gpu))).attempts).fast(1) == share
