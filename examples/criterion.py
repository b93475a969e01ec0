"""This plugin adds a stopping criterion, which has an option of its own.

    tensorbench -p examples/criterion.py memcpy/640/numpy --quick --stopping-criterion no-new-best

`--patience 50` would make it wait longer.
"""

import math

import tensorbench as tb


class NoNewBest(tb.Criterion):
    name = "no-new-best"
    parameters = (tb.Option("--patience", "samples without a new best time", tb.parsers.count, 20),)
    best, since = math.inf, 0

    def add(self, seconds):
        self.since = 0 if seconds < self.best else self.since + 1
        self.best = min(self.best, seconds)

    def finished(self):
        return self.since >= self.options["patience"]


@tb.hookimpl
def tensorbench_criteria():
    return [NoNewBest]
