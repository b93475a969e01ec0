import math

import tensorbench as tb


class NoNewBest(tb.Criterion):
    name = "no-new-best"
    parameters = (tb.Option("--patience", "samples without a new best time", int, 20),)
    best, since = math.inf, 0

    def add(self, seconds):
        self.since = 0 if seconds < self.best else self.since + 1
        self.best = min(self.best, seconds)

    def finished(self):
        return self.since >= self.options["patience"]


def tsv(results: tb.Results) -> str:
    return "".join(f"{case.name}\t{case.status}\t{case.ns_per_op}\n" for case in results.cases)


@tb.hookimpl
def tensorbench_criteria():
    return [NoNewBest]


@tb.hookimpl
def tensorbench_reporters():
    return [tb.Reporter("tsv", "write names and times", tsv)]
