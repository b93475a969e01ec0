"""A worker process: runs the cases that the parent sends, one at a time."""

import faulthandler
import gc
import io
import signal
import sys
import time
import zlib
from contextlib import redirect_stderr
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import psutil

from tensorbench.api import Device, Problem, Unsupported, UsageError, WrongResult, one_line
from tensorbench.api.backend import expanders_of, implementation_of, precompiles
from tensorbench.measure.kernels import Arrays
from tensorbench.plan.case import Case
from tensorbench.registry.catalog import Catalog, load
from tensorbench.results.file import write_atomically
from tensorbench.results.key import Place
from tensorbench.results.record import Measured, Outcome, Unmeasured
from tensorbench.verify.checker import Checker
from tensorbench.verify.operand import why_too_large
from tensorbench.verify.rules import Rules
from tensorbench.workers.process import (
    SETTING_UP,
    STARTING,
    CannotStart,
    Done,
    Job,
    Progress,
    Start,
)
from tensorbench.workers.round import OpRound, outcome_of, run_free_form

HEARTBEAT = 0.1
SETTLE_STEP = 0.01
LONGEST_SETTLE = 0.5
COMPILING = 0.2
"""Seconds. A set-up that finds its code in a cache takes less."""


class Worker:
    def __init__(self, channel: Connection, catalog: Catalog) -> None:
        self._channel = channel
        self._catalog = catalog
        self._device: Device | None = None
        self._place: Place | None = None
        self._shared: dict[object, Checker] = {}
        self._dumped = False
        self._stage = ""
        self._last_report = 0.0
        self._was_suspended = False
        self._set_ups: list[float] = []
        """The seconds of each."""

    def serve(self) -> None:
        signal.signal(signal.SIGCONT, lambda *_: setattr(self, "_was_suspended", True))
        signal.siginterrupt(signal.SIGCONT, False)
        self._report(STARTING)
        settle()
        while message := self._channel.recv():
            answer = self._take(message) if isinstance(message, Job) else self._answer(message)
            sys.stdout.flush()
            self._channel.send(answer)

    def _answer(self, question: tuple[Any, ...]) -> object:
        try:
            match question:
                case ("ready",):
                    return True
                case ("devices", str(kind)):
                    found = [dict(device) for device in self._catalog.devices[kind].discover()]
                    return found or Unmeasured("skipped", f"there is no {kind} device")
                case ("versions", str(name)):
                    return dict(self._catalog.backends[name].discover())
            _, case, axis = question
            self._open(case.key.place)
            value, backend = case.variant[axis], self._catalog.backends[case.key.backend]
            expand = expanders_of(backend)[axis, value]
            values = expand(self._problem(case), case.axes, case.options)
            return list(values) or Unmeasured("skipped", f"{axis}={value} stands for nothing here")
        except Unsupported as reason:
            return Unmeasured("skipped", str(reason))
        except Exception as error:
            return Unmeasured("failed", one_line(error))

    def _take(self, job: Job) -> Done:
        if lacking := _lacking(self._catalog, job.case):
            raise CannotStart(f"the plugins no longer offer {lacking}")
        self._was_suspended = False
        done = self._do(job)
        # The pause may be among its times. Only once, for a job may be suspended again and again.
        if self._was_suspended and done.reusable and isinstance(done.outcome, Measured):
            return self._do(job)
        return done

    def _do(self, job: Job) -> Done:
        notes: dict[str, str] = {}
        facts: dict[str, Any] = {}
        outcome = replace(self._attempt(job, notes, facts), notes=notes, facts=facts)
        status = outcome.status if isinstance(outcome, Unmeasured) else "ok"
        if job.only_check:
            reusable = status != "failed"
        else:
            # A kernel that misbehaved may have damaged the process, and the next would pay.
            reusable = status in ("ok", "skipped") and self._release() and settle()
        return Done(outcome, reusable, self._dumped, self._has_compiled(job))

    def _has_compiled(self, job: Job) -> bool:
        """The first set-up does not tell, for it imports the compiler."""
        backend = self._catalog.backends.get(job.case.key.backend or "")
        slow = max(self._set_ups[1:], default=0.0) > COMPILING
        return bool(slow and backend and precompiles(backend))

    def _attempt(self, job: Job, notes: dict[str, str], facts: dict[str, Any]) -> Outcome:
        try:
            return self._run(job, notes, facts)
        except CannotStart:
            raise
        except (Exception, SystemExit) as error:
            # Once the operands fit, it is the kernel's fault. A free-form benchmark makes its own.
            sized = self._stage == STARTING or job.case.key.backend is None
            if isinstance(error, MemoryError) and sized:
                return Unmeasured("skipped", f"out of memory: {one_line(error)}")
            return outcome_of(error, self._stage)

    def _run(self, job: Job, notes: dict[str, str], facts: dict[str, Any]) -> Outcome:
        self._report(STARTING)
        case = job.case
        criterion = self._catalog.criteria[case.options["stopping_criterion"]]
        device = self._open(case.key.place)
        if case.key.backend is None:
            benchmark = self._catalog.benchmarks[case.key.benchmark]
            return run_free_form(benchmark, criterion, job, self._report)
        problem = self._problem(case)
        backend = self._catalog.backends[case.key.backend]
        implementation = implementation_of(backend, problem)
        if implementation is None:
            raise CannotStart(f"{backend.name} no longer implements {problem.name}")
        arrays = Arrays(self._catalog.libraries.values(), device)
        one = OpRound(implementation, device, criterion, job, self._report, arrays, notes, facts)
        checker = (self._shared_checker if job.only_check else _new_checker)(problem, device, job)
        if job.only_set_up:
            return one.set_up(checker)
        try:
            return one.check(checker) if job.only_check else one.run(checker)
        except WrongResult as wrong:
            if not (job.dump and checker.evidence):
                raise
            np.savez(content := io.BytesIO(), **checker.evidence)
            write_atomically(job.dump, content.getvalue())
            self._dumped = True
            raise WrongResult(f"{wrong}; its arrays are in {job.dump}", wrong.worst) from None

    def _shared_checker(self, problem: Problem, device: Device, job: Job) -> Checker:
        # The latest checker is kept, so that a problem's many algorithms share its references.
        if (task := (job.case.key.problem, job.case.key.methods)) not in self._shared:
            self._shared.clear()
            self._release()
            self._shared[task] = _new_checker(problem, device, job)
        return self._shared[task]

    def _problem(self, case: Case) -> Problem:
        return case.made or self._catalog.benchmarks[case.key.benchmark].problem(case.point)

    def _open(self, place: Place) -> Device:
        device, place = self._catalog.devices[place.kind], place._replace(threads=None)
        if place != self._place:
            device.open(place.device or 0)
            self._device, self._place = device, place
        return device

    def _report(self, stage: str) -> None:
        now = time.monotonic()
        if self._stage == SETTING_UP and stage != STARTING:
            self._set_ups.append(now - self._last_report)
        if stage != self._stage or now - self._last_report > HEARTBEAT:
            self._stage, self._last_report = stage, now
            self._channel.send(Progress(stage))

    def _release(self) -> bool:
        try:
            if self._device is not None:
                self._device.release()
        except Exception:
            return False
        # What survived is there for good, and later collections need not walk it.
        gc.freeze()
        return True


def _lacking(catalog: Catalog, case: Case) -> str | None:
    """What the parent planned with, and an edit of a plugin has since taken away."""
    key, criterion = case.key, case.options["stopping_criterion"]
    needs = {
        f"the benchmark {key.benchmark}": case.made or key.benchmark in catalog.benchmarks,
        f"the backend {key.backend}": key.backend in (None, *catalog.backends),
        f"the device {key.place.kind}": key.place.kind in catalog.devices,
        f"the criterion {criterion}": criterion in catalog.criteria,
    }
    return next((name for name, there in needs.items() if not there), None)


def _new_checker(problem: Problem, device: Device, job: Job) -> Checker:
    if reason := why_too_large(problem, device.free_memory()):
        raise Unsupported(reason)
    # Every backend of a problem gets the same data, and every round gets other data.
    # The seed is not from the case's name, so that a failure reproduces under another.
    seed = zlib.crc32(f"{[tensor.shape for tensor in problem.inputs]} {job.round_index}".encode())
    options = job.case.options
    rules = Rules(
        problem, job.case.key.methods, options.own("rtol"), options.own("atol"), bool(job.dump)
    )
    return Checker(problem, device, seed, rules)


def settle() -> bool:
    """Wait for thread pools to stop spinning, so that they take no core from another worker."""
    if psutil.Process().num_threads() == 1:
        return True
    deadline = time.monotonic() + LONGEST_SETTLE
    while time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(SETTLE_STEP)
        if time.process_time() - used < SETTLE_STEP / 5:
            return True
    return False


def main() -> None:
    faulthandler.enable()
    channel = Connection(int(sys.argv[1]))
    start: Start = channel.recv()
    sys.path[:] = start.import_path
    try:
        with redirect_stderr(io.StringIO()):  # The parent has shown what plugins say as they load.
            catalog = load(start.plugins)
        gc.freeze()
        Worker(channel, catalog).serve()
    except UsageError as error:
        channel.send(CannotStart.because(error))


if __name__ == "__main__":
    main()
