"""How often `compare` errs, on seeded simulations of two runs: python comparison_rates.py [TRIALS]

A round's time is a case's own, times the run's drift, the round's drift and a factor
of the process's own. Those slow all of its samples. A neighbour's spell of work slows most of them,
and sometimes all. A host may also move the cores of threaded cases apart, and back.
"""

import sys
from collections import Counter
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from tensorbench.analysis import inference
from tensorbench.analysis.verdicts import DEFAULT_THRESHOLD, between_runs
from tensorbench.results.key import Key, Place
from tensorbench.results.outcomes import Round
from tensorbench.results.record import Record, Results
from tensorbench.runner.interleaving import Interleaving

PLANTED = "case0"
TRIPS_NS = (205, 540)
"""A round trip between two cores that are near each other, and far apart, as on a Zen 3."""

THREADED_NS = (200, 300, 700, 5e3, 4e4)
"""The times of threaded cases on cores that are near. Each call waits for 0.3 to 1.5 trips."""

HOST = {"hostname": "simulated", "versions": {}, "blas": [], "devices": [], "warnings": []}


@dataclass(frozen=True)
class Machine:
    """A simulated machine. Its noise and drift are standard deviations of a logarithm."""

    noise: float
    """The variation between processes in the typical case. Cases differ by a factor of 1.6."""

    shared_noise: float = 0.0
    """The variation between processes that affects all of their cases alike."""

    stalls: float = 0.0
    """The share of processes that are 1.3 to 2 times as slow."""

    drift: float = 0.0
    """The drift between two runs, or between rounds if the runs are interleaved."""

    spells: float = 0.0
    """The mean share of rounds whose median a neighbour slows. Each run has a share of its own."""

    scatter: float = 0.0
    """How far a round's median is above its best sample, outside a spell or within one."""

    moves: bool = False
    """Whether every other case has threads, whose cores the host moves apart and together."""


MACHINES = {
    "quiet": Machine(0.01, drift=0.005),
    "noisy": Machine(0.05, shared_noise=0.05, stalls=0.05, drift=0.03),
    "drifting": Machine(0.03, drift=0.10),
    # Fitted to the rounds of a cloud machine, a little on the harsh side.
    "shared": Machine(0.03, shared_noise=0.02, drift=0.03, spells=0.55, scatter=0.1),
    "moving": Machine(0.03, drift=0.01, scatter=0.05, moves=True),
}


class Trial:
    def __init__(self, machine, cases, slowdown, seed, planted=PLANTED):
        self.machine, self.slowdown, self.planted = machine, slowdown, planted
        self.random = np.random.default_rng(seed)
        names = [f"case{index}" for index in range(cases)]
        noises = machine.noise * self.random.lognormal(0, 0.5, cases)
        self.noise = dict(zip(names, noises, strict=True))
        self.drift_of_round = self.random.normal(0, machine.drift, 100)
        # A spell makes half of the cases 1.5 to 2 times as slow, and hardly touches the others.
        small = self.random.random(cases) < 0.5
        harms = np.where(small, self.random.uniform(1.5, 2, cases), 1.15)
        self.harm = dict(zip(names, harms, strict=True))
        threaded = names[1::2] if machine.moves else []
        self.near_ns = dict(zip(threaded, cycle(THREADED_NS)))
        self.waits = {name: self.random.uniform(0.3, 1.5) for name in threaded}

    def key(self, name):
        return Key(name, place=Place(threads=2 if name in self.waits else 1))

    def placements(self, rounds):
        """Return the index into `TRIPS_NS` for each round and case. Many runs keep to one."""
        chance = self.random.choice([0, 0.01, 0.1])
        moved = self.random.random(rounds * len(self.noise)) < chance
        return ((self.random.integers(2) + moved.cumsum()) % 2).reshape(rounds, -1)

    def placed(self, name, one, placement):
        """Return a threaded case's round on cores of this placement, with its measured trip."""
        near = self.near_ns[name]
        waits = min(self.waits[name], near / TRIPS_NS[0])
        ns = near + waits * (TRIPS_NS[placement] - TRIPS_NS[0])
        # The cores may move between the samples and the trip, which is not exact either.
        seen = placement ^ (self.random.random() < 0.03)
        trip = TRIPS_NS[seen] * self.random.lognormal(0, 0.07)
        return replace(
            one, median_ns=one.median_ns * ns, min_ns=one.min_ns * ns, round_trip_ns=trip
        )

    def results(self, names, drift, new, rounds=None):
        """Without `rounds`, it is a default run, which adds rounds where they disagree."""
        random, machine = self.random, self.machine
        most = rounds or inference.MAX_ROUNDS_TO_AGREE
        drifts = drift + random.normal(0, machine.shared_noise, most)
        spells = machine.spells * random.uniform(0.4, 1.6)
        placements = self.placements(most) if machine.moves else None
        records = []
        for index, name in enumerate(names):
            made = self.rounds(name, drifts, spells, new)
            if name in self.waits:
                both = zip(made, placements[:, index], strict=True)
                made = [self.placed(name, one, placement) for one, placement in both]
            count = rounds or 3
            while not rounds and inference.wants_another_round(made[:count]):
                count += 1
            records.append(Record(self.key(name), {}, 0, 0, status="ok", rounds=made[:count]))
        return Results([HOST], {}, records)

    def rounds(self, name, drifts, spells, new):
        random, count = self.random, len(drifts)
        times = np.exp(drifts + random.normal(0, self.noise[name], count))
        stalled = random.random(count) < self.machine.stalls
        times *= np.where(stalled, random.uniform(1.3, 2, count), 1)
        times *= self.slowdown if new and name == self.planted else 1
        in_spell = random.random(count) < spells
        medians = times * np.where(in_spell, self.harm[name], 1)
        # One spell in four lasts the whole round, and in one in 12 a core is shared besides.
        bests = np.where(random.random(count) < 1 / 4, medians, times)
        medians *= np.where(in_spell & (random.random(count) < 1 / 12), 1.7, 1)
        medians *= 1 + self.machine.scatter * random.uniform(0.5, 1.5, count)
        both = zip(medians.tolist(), bests.tolist(), strict=True)
        return [Round(1, 1, t, t, None, best, t, t, t, "criterion") for t, best in both]

    def separately(self):
        old = self.results(self.noise, 0, new=False)
        new = self.results(self.noise, self.drift_of_round[0], new=True)
        return between_runs(old, new, DEFAULT_THRESHOLD)

    def interleaved(self):
        interleaving = Interleaving(Side(self, False), Side(self, True), 3, 24)
        interleaving.run(DEFAULT_THRESHOLD)
        return between_runs(*interleaving.results({}), DEFAULT_THRESHOLD)


class Side:
    """Stands in for an environment."""

    def __init__(self, trial, new):
        self.trial, self.new, self.done = trial, new, Counter()

    def cases(self):
        return list(map(self.trial.key, self.trial.noise))

    def measure(self, keys):
        names = [key.name for key in keys]
        drift = self.trial.drift_of_round[self.done[names[0]]]
        self.done.update(names)
        return self.trial.results(names, drift, self.new, rounds=1)


def false_alarms(method, machine, cases, trials):
    """The share of comparisons of the same code that fail."""
    found = (method(Trial(machine, cases, 1, seed)) for seed in range(trials))
    return sum(not one.passed for one in found) / trials


def verdicts(method, machine, cases, trials, slowdown, index=0):
    """How often the planted case, which has this index, gets each verdict."""
    made = (Trial(machine, cases, slowdown, seed, f"case{index}") for seed in range(trials))
    return Counter(method(trial).findings[index].verdict for trial in made)


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    for method, slowdown, count in (
        (Trial.separately, 2, trials),
        (Trial.interleaved, 1.2, trials // 5),
    ):
        for name, machine in MACHINES.items():
            few, many = (false_alarms(method, machine, cases, count) for cases in (3, 60))
            seen = verdicts(method, machine, 60, count, slowdown)
            print(
                f"{method.__name__}, {name}, {count} trials: false alarms {few:.1%} with 3 cases "
                f"and {many:.1%} with 60; {slowdown}x in one of 60 is "
                + ", ".join(f"{verdict} in {n / count:.1%}" for verdict, n in seen.items())
            )
    for number, ns in enumerate(THREADED_NS):
        seen = verdicts(Trial.separately, MACHINES["moving"], 12, trials, 2, index=2 * number + 1)
        print(
            f"moving: 2x in a threaded case of {ns:g} ns is found in {seen['slower'] / trials:.1%}"
        )
