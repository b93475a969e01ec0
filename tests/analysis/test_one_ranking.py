"""Every output gives the same ratios and the same winner, and its ratios agree with its times."""

import html
import random
import re
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import pytest

pytest.importorskip("vl_convert", reason="the page needs the report extra")

import tensorbench as tb
from compatibility.compatible import rows_of_cases
from records import record, results
from tensorbench.report import page
from tensorbench.report.render import terminal
from tensorbench.report.render.screen import Screen
from tensorbench.report.table import side_by_side
from tensorbench.report.units import EIGENS
from tensorbench.results.merging import merge
from tensorbench.results.sweeps import described

KINDS = ("one round", "two rounds", "added rounds", "separate runs", "turns", "released turns")
SEEDS = range(4)
SIZES = (10, 20)
CLAIM = re.compile(r"(\w) is ([\d.]+x) as fast as (\w)")
TIED = re.compile(r"(\w) and (\w) tie: \w measured ([\d.]+x)")


def made_up(kind, seed):
    """Return two or three backends, near or far apart, on a machine that has two speeds."""
    rng = random.Random(f"{kind} {seed}")
    times = [(1, 1.01), (1, 2, 7), (1, 7), (1, 1.03, 1.1)][seed % 4]
    scales = dict(zip("abc", rng.sample(times, len(times)), strict=False))
    noise, cases = rng.choice([0.002, 0.03]), []
    for size in SIZES:
        speeds = [rng.choice([1, 1, 1.7]) if kind != "separate runs" else 1 for _ in range(20)]
        for name, scale in scales.items():
            counts = {"one round": 1, "two rounds": 2, "turns": 20, "released turns": 20}
            own = speeds[: counts.get(kind) or rng.randint(3, 7)]
            rounds = ([1000 * size * scale * speed * rng.lognormvariate(0, noise)] for speed in own)
            cases.append(replace(record(f"memcpy/{size}", name, *rounds), axes={"N": size}))
    if "turns" in kind:
        estimator = "trimmed mean" if kind == "turns" else "median"
        cases = described([replace(c, one_process=True, estimator=estimator) for c in cases])
    made = results(*cases)
    if kind == "separate runs":
        own = {name: [case for case in cases if case.backend == name] for name in scales}
        made = merge([(Path(name), results(*each)) for name, each in own.items()])
    return tb.Results(**vars(made))


def shows(text, ratio):
    """Return whether a printed ratio is this one, but for rounding it and the times."""
    digits = text.removesuffix("x")
    rounding = 0.5 * 10 ** -len(digits.partition(".")[2])
    return abs(float(digits) - ratio) <= rounding + 2e-4 * ratio


def page_table(text, name):
    """Return a table of the page as a dict for each row, of each cell's text and sort key."""
    table = re.search(rf'(?s)<table aria-label="{name}">.*?</table>', text)[0]
    headings = re.findall(r"<th [^>]*>(.*?)</th>", table)
    rows = (re.findall(r"<td([^>]*)>(.*?)</td>", row) for row in table.split("<tr>")[2:])

    def cell(attributes, content):
        key = re.search(r'data-number="(.*?)"', attributes)
        return html.unescape(re.sub("<.*?>", " ", content)), key and float(key[1])

    return [dict(zip(headings, (cell(*each) for each in row), strict=True)) for row in rows]


class Expected:
    """The ranking of one problem, from nothing but `ns_per_op` and `Results.speedup`."""

    def __init__(self, made, size):
        own = (case for case in made if case.axes["N"] == size)
        self.cases = best, second, *_ = sorted(own, key=lambda case: case.ns_per_op)
        self.lead = second.ns_per_op / best.ns_per_op
        self.leaders = [best.backend] + [
            case.backend
            for case in self.cases[1:]
            if made.speedup(best.name, over=case.name).verdict != "faster"
        ]

    def check_against_best(self, case, text):
        if case.backend in self.leaders:
            assert text == ("best" if len(self.leaders) == 1 else "tie")
        else:
            assert shows(text, case.ns_per_op / self.cases[0].ns_per_op)


@pytest.fixture(params=[(kind, seed) for kind in KINDS for seed in SEEDS], ids=str, scope="module")
def made(request):
    return made_up(*request.param)


@pytest.fixture(scope="module")
def expected(made):
    return {size: Expected(made, size) for size in SIZES}


def check_sentences(made, text):
    """Hold each sentence on two backends against `speedup`, and return how many there were."""
    claims = [(name, rival, ratio, True) for name, ratio, rival in CLAIM.findall(text)]
    claims += [(name, rival, ratio, False) for name, rival, ratio in TIED.findall(text)]
    for name, rival, ratio, wins in claims:
        found = made.speedup(name, over=rival)
        assert shows(ratio, found.ratio)
        assert (found.verdict == "faster") == wins
    return len(claims)


def backends_of(made):
    return sorted({case.backend for case in made})


def test_the_examples_have_winners_and_ties_of_each_kind():
    for kind in KINDS:
        found = [Expected(made_up(kind, seed), size) for seed in SEEDS for size in SIZES]
        assert {len(one.leaders) == 1 for one in found} == {True, False}, kind


def test_speedup_is_the_quotient_of_the_times(made):
    ratios = []
    for size in SIZES:
        a, b = (made[f"memcpy/{size}/{name}/threads:1"] for name in "ab")
        ratios.append(b.ns_per_op / a.ns_per_op)
        assert made.speedup(a.name, over=b.name).ratio == ratios[-1]
    assert made.speedup("a", over="b").ratio == pytest.approx(geometric_mean(ratios))


def test_markdown_and_its_summary(made, expected):
    text = str(made)
    for case, row in zip(made, rows_of_cases(text), strict=True):
        assert float(row["ns/op"]) == pytest.approx(case.ns_per_op, abs=0.5)
        expected[case.axes["N"]].check_against_best(case, row["vs best"])
    assert check_sentences(made, text) == len(backends_of(made)) - 1


def test_a_wide_terminal_and_its_summary(made, expected):
    text = terminal.document(side_by_side.report(made, EIGENS), Screen(250))
    for size, problem in expected.items():
        fastest = re.split(r"\s\s+", re.search(rf"(?m)^ +{size} .*", text)[0])[-1]
        if len(problem.leaders) == 1:
            name, lead = fastest.split()
            assert name == problem.leaders[0]
            assert shows(lead, problem.lead)
        else:
            assert fastest.startswith("tie")
            everyone = [case.backend for case in problem.cases]
            assert (re.findall(r"\b\w\b", fastest) or everyone) == problem.leaders
    if len(backends_of(made)) == 2:
        assert check_sentences(made, " ".join(text.split())) == 1
        return
    baseline, row = re.search(r"Speed-up over (\w).*\n.*\n(.*)", text).groups()
    others = [name for name in backends_of(made) if name != baseline]
    for name, (ratio, tie) in zip(others, re.findall(r"([\d.]+x)( +tie)?", row), strict=True):
        found = made.speedup(name, over=baseline)
        assert shows(ratio, found.ratio)
        assert bool(tie) == (found.verdict in ("same", "unsure"))
    best, *tied = leaders = re.findall(r"\b[abc]\b", row)
    for name in (name for name in backends_of(made) if name != best):
        assert (made.speedup(best, over=name).verdict == "faster") == (name not in tied), leaders
    assert all(baseline in (m[0], m[2]) for m in CLAIM.findall(str(made))), "Markdown's baseline"


def test_compare_with_a_baseline(made):
    compared = tb.compare(made, baseline="a")
    for finding, row in zip(compared.findings, rows_of_cases(str(compared)), strict=True):
        found = made.speedup(finding.pair.new.name, over=finding.pair.old.name)
        assert row["verdict"] == found.verdict
        assert shows(row["ratio"], 1 / found.ratio)
        assert shows(row["ratio"], float(row["ns/op"]) / float(row["a ns/op"]))
        if finding.interval:
            assert finding.interval == pytest.approx((1 / found.high, 1 / found.low))


def test_the_page(made, expected):
    text = page.render(made)
    for row in page_table(text, "All cases"):
        case, (shown, key) = made[row["name"][0]], row["vs best"]
        expected[case.axes["N"]].check_against_best(case, shown)
        assert key == 1 if shown in ("best", "tie") else shows(shown, key)
    for row, problem in zip(page_table(text, "Fastest backend"), expected.values(), strict=True):
        assert re.findall(r"\b[abc]\b", row["fastest"][0]) == problem.leaders
        assert shows(row["lead"][0], row["its time"][1] / row["time"][1])
        assert shows(row["lead"][0], problem.lead)
    matchups = page_table(text, "Speed-up")
    for row in matchups:
        found = made.speedup(row["backend"][0], over=row["over"][0])
        assert shows(row["speed-up"][0], found.ratio)
        assert row["outcome"][0] == ("faster" if found.verdict == "faster" else "tie")
    in_markdown = {(name, rival) for name, _, rival in CLAIM.findall(str(made))}
    in_markdown |= {(name, rival) for name, rival, _ in TIED.findall(str(made))}
    assert {(row["backend"][0], row["over"][0]) for row in matchups} == in_markdown
