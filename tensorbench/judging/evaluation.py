"""Takes one solution from its loading to its verdict."""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any, cast

from tensorbench.api import Device, Setup, Solution, Unsupported, WrongResult, duration
from tensorbench.judging.inputs import Variant, fresh
from tensorbench.judging.prepared import PreparedTask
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

MOST_WAITING = 0.25
"""On an idle machine, threads wait for a core for far less than this share of their time."""

WAITED = "its time may be far too long: other work kept it waiting for cores {:.0%} of the time"
NO_KERNEL = "it launches no kernel that the reference does not"
OVERRULED = "timed by the judge's own clock, which read more than its process reported"
FORMAT_REFUSES = "the format's own tolerance would refuse it"
FORMAT_REFUSES_FORM = "the format's own check would refuse it for the type of its result"
FORMAT_ACCEPTS = "the format's own tolerance would pass it"


class Evaluation:
    """The checking and timing of one solution, on a task that is set up."""

    def __init__(
        self, prepared: PreparedTask, process: SolutionProcess, solution: Solution, report: Report
    ) -> None:
        self._prepared, self._process, self._solution = prepared, process, solution
        self._report, self._stage = report, "load"
        self._facts: dict[str, Any] = {}
        self._has_form = True

    def run(self, setup: Setup, starting: SolutionProcess | None) -> Sequence[Outcome]:
        """Return its rounds, or the reason why it has none. They wait for a `starting` process."""
        try:
            rounds = self._rounds(setup, starting)
        except SolutionFailed as failure:
            during = " while being loaded" if failure.kind and self._stage == "load" else ""
            is_build = str(failure).startswith("it does not build")
            facts = {"failure": failure.kind or ("build" if is_build else self._stage)}
            return [Unmeasured("failed", f"{failure}{during}", facts=self._facts | facts)]
        except WrongResult as wrong:
            return [self._refusal(wrong)]
        if not self._prepared.faults and self._format_accepts() is False:
            rounds = _remarked(rounds, FORMAT_REFUSES if self._has_form else FORMAT_REFUSES_FORM)
        return [self._prepared.noted(one, self._facts) for one in rounds]

    def _rounds(self, setup: Setup, starting: SolutionProcess | None) -> list[Measured]:
        prepared, process = self._prepared, self._process
        self._report("being loaded")
        process.send("attach", prepared.instructions(self._solution, setup))
        attached = process.reply(patience=OWN_CODE_SECONDS)
        self._remote = remote = RemoteDevice(prepared, process, attached.single_calls)
        process.ask("load")
        self._stage = "run"
        self._compare_as_the_format_does(own_weights=False)
        checker = copy(prepared.checker)  # It shares the operands and the right answers.
        checker.device = cast(Device, remote)
        maths = prepared.math_of(self._solution)
        kernel = RemoteKernel(remote.seconds, maths, checker.operands, prepared.arrays)
        if starting:
            starting.has_replied(within=OWN_CODE_SECONDS / 2)
        before = process.core_times()
        found = timed(kernel, checker, prepared.settings(self._report))
        rounds = self._on_new_inputs(found, remote)
        process.ask("refuse_tampering")
        rounds = [replace(one, checked_calls=found.candidate.checks.calls) for one in rounds]
        rounds = _remarked(rounds, *self._remarks(found, remote))
        waited = process.core_times().share_waited_since(before)
        if prepared.device.is_host and waited > MOST_WAITING:
            self._facts["waited_for_cores"] = waited
            return _remarked(rounds, WAITED.format(waited))
        return rounds

    def _compare_as_the_format_does(self, own_weights: bool) -> None:
        facts = self._prepared.as_the_format_sees(partial(self._remote.seconds, 1), own_weights)
        self._has_form = self._process.ask("describe_result").has_form
        self._facts |= facts | {"format_accepts": facts["format_accepts"] and self._has_form}

    def _format_accepts(self) -> bool | None:
        """Return whether the format's own check would pass it, if that can be found out.

        That check varies no weight. So a result that it would refuse is made again without that.
        """
        if self._facts.get("format_accepts") is False and self._has_form and self._prepared.varied:
            try:
                self._process.ask("load_with_own_weights")
                self._compare_as_the_format_does(own_weights=True)
            except (SolutionFailed, WrongResult, Unsupported):  # Some cannot be loaded twice.
                del self._facts["format_accepts"]
        return self._facts.get("format_accepts")

    def _on_new_inputs(self, found: Timed, remote: RemoteDevice) -> list[Measured]:
        """Check calls on inputs that it has never seen, and return rounds that those bear out.

        Whatever it remembers, and whichever calls it can tell apart, it must do the work in these.
        So if all of them take far longer than its samples, they are its samples.
        """
        prepared, now = self._prepared, self._prepared.device.host_clock.now
        waking = remote.slack + prepared.problem.bytes / COLD_BYTES
        longest = FAR * found.seconds + (COLD_SLACK if remote.single_calls else waking)

        def on(variant: Variant, lead_in: float = 0) -> float:
            return remote.on_its_own(found.check(prepared.inputs, variant, lead_in))

        fastest = min(map(on, prepared.variants), default=math.inf)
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
        reference = self._prepared.reference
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
        was_refused = self._facts.get("format_accepts") is False
        if (accepts := self._format_accepts()) is not False and was_refused:
            reason += f"; the judge gave other values to {self._prepared.varied}"
        if accepts:
            reason += f"; {FORMAT_ACCEPTS}"
        return replace(outcome, reason=reason, facts=self._facts | {"failure": kind})


def _remarked(rounds: Sequence[Measured], *remarks: str) -> list[Measured]:
    return [replace(one, warnings=(*one.warnings, *remarks)) for one in rounds]
