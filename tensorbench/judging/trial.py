"""Takes one solution from its loading to its verdict."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from statistics import median
from typing import Any, cast

from tensorbench.api import Device, Setup, Solution, WrongResult, duration
from tensorbench.judging.bench import Bench
from tensorbench.judging.inputs import Variant, fresh
from tensorbench.judging.process import OWN_CODE_SECONDS, SolutionFailed, SolutionProcess
from tensorbench.judging.remote import RemoteDevice, RemoteKernel
from tensorbench.judging.timing import Timed, timed
from tensorbench.measure.failures import outcome_of
from tensorbench.measure.workload import Report
from tensorbench.results.outcomes import Measured, Outcome, Round, Unmeasured

# These are judgements, each with its reason.

FAR = 1.2
"""A call on new inputs may take this many times as long as a sample, as noise and data allow."""

COLD_SLACK = 3e-6
"""Cold samples are made just as that call is, so only this many seconds are allowed besides."""

COLD_BYTES = 2e9
"""After warm ones it may have to wake up, and fetch its operands at this many bytes a second."""

TRIES = 5
"""It takes this many slow calls on fresh inputs, and no fast one, to replace the samples."""

MOST_TRIES = 32
FURTHER_SECONDS = 2.0
"""A busy machine can delay most short calls, so these get more tries, for up to this long."""

LEAD_IN = 0.03
"""Each try follows this many seconds of calls on the timed inputs, which wake its threads and its
cores. That is several time slices, since delays come in spells."""

NO_KERNEL = "it launches no kernel that the reference does not"
OVERRULED = "timed by the judge's own clock, which read more than its process reported"
FORMAT_REFUSES = "the format's own tolerance would refuse it"
FORMAT_ACCEPTS = "the format's own tolerance would pass it"


class Trial:
    """One solution's turn on a bench."""

    def __init__(
        self, bench: Bench, process: SolutionProcess, solution: Solution, report: Report
    ) -> None:
        self._bench, self._process, self._solution = bench, process, solution
        self._report, self._stage = report, "load"
        self._facts: dict[str, Any] = {}

    def run(self, setup: Setup) -> Sequence[Outcome]:
        """Return its rounds, or the one reason why it has none."""
        try:
            rounds = self._rounds(setup)
        except SolutionFailed as failure:
            during = " while being loaded" if failure.kind and self._stage == "load" else ""
            is_build = str(failure).startswith("it does not build")
            facts = {"failure": failure.kind or ("build" if is_build else self._stage)}
            return [Unmeasured("failed", f"{failure}{during}", facts=self._facts | facts)]
        except WrongResult as wrong:
            return [self._refusal(wrong)]
        if self._facts["format_accepts"] is False and not self._bench.faults:
            rounds = _remarked(rounds, FORMAT_REFUSES)
        return [self._bench.noted(one, self._facts) for one in rounds]

    def _rounds(self, setup: Setup) -> list[Measured]:
        bench, process = self._bench, self._process
        checker = copy(bench.checker)  # It shares the operands and the right answers.
        self._report("being loaded")
        process.send("attach", bench.brief(self._solution, setup))
        attached = process.reply(patience=OWN_CODE_SECONDS)
        remote, operands = RemoteDevice(bench, process, attached.single_calls), checker.operands
        process.ask("load")
        self._stage = "run"
        self._facts = bench.first_call(lambda: remote.seconds(1))
        checker.device = cast(Device, remote)
        kernel = RemoteKernel(remote.seconds, bench.math_of(self._solution), operands, bench.arrays)
        found = timed(kernel, checker, bench.settings(self._report))
        rounds = self._on_new_inputs(found, remote)
        process.ask("refuse_tampering")
        rounds = [replace(one, checked_calls=found.candidate.checks.calls) for one in rounds]
        return _remarked(rounds, *self._remarks(found, remote))

    def _on_new_inputs(self, found: Timed, remote: RemoteDevice) -> list[Measured]:
        """Check calls on inputs that it has never seen, and return rounds that those bear out.

        Whatever it remembers, and whichever calls it can tell apart, it must do the work in these.
        So if all of them take far longer than its samples, they are its samples.
        """
        bench, now = self._bench, self._bench.device.host_clock.now
        waking = remote.slack + bench.problem.bytes / COLD_BYTES
        longest = FAR * found.seconds + (COLD_SLACK if remote.single_calls else waking)

        def on(variant: Variant, lead_in: float = 0) -> float:
            return remote.on_its_own(found.check(bench.inputs, variant, lead_in))

        fastest = min(map(on, bench.variants), default=math.inf)
        on_fresh: list[float] = []
        deadline = now() + FURTHER_SECONDS
        while fastest > longest and len(on_fresh) < (MOST_TRIES if now() < deadline else TRIES):
            on_fresh.append(fastest := on(fresh(len(on_fresh)), LEAD_IN))
        if fastest <= longest:
            return found.rounds
        on_fresh = sorted(on_fresh)[:TRIES]
        remark = (
            f"timed on new inputs: repeated calls read {duration(found.seconds)}, "
            f"which is {median(on_fresh) / found.seconds:.3g} times less"
        )
        rounds = [Round.from_samples([seconds], 1, "max-time", {}) for seconds in on_fresh]
        return _remarked([replace(found.rounds[0], round=one) for one in rounds], remark)

    def _remarks(self, found: Timed, remote: RemoteDevice) -> Iterator[str]:
        reference = self._bench.reference
        if 2 * remote.overruled > remote.calls:
            yield OVERRULED
        if found.method != reference.method:
            yield f"the reference was timed by another method, {reference.method}"
        own, of_reference = found.kernel_names, reference.kernel_names
        if own is not None and of_reference is not None and own <= of_reference:
            yield NO_KERNEL

    def _refusal(self, wrong: WrongResult) -> Unmeasured:
        outcome, reason = outcome_of(wrong), str(wrong)
        kind = next(
            (one for one in ("shape", "dtype") if f"returned the {one}" in reason), "values"
        )
        if self._facts.get("format_accepts") is False:
            reason += self._bench.other_weights
        elif self._facts:
            reason += f"; {FORMAT_ACCEPTS}"
        return replace(outcome, reason=reason, facts=self._facts | {"failure": kind})


def _remarked(rounds: Sequence[Measured], *remarks: str) -> list[Measured]:
    return [replace(one, warnings=(*one.warnings, *remarks)) for one in rounds]
