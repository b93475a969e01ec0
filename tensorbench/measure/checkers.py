"""Gives a job its operands."""

import zlib
from collections.abc import Callable

from tensorbench.device import Device
from tensorbench.errors import Unsupported
from tensorbench.measure.messages import Job
from tensorbench.ops.problem import Problem
from tensorbench.verify.checker import Checker
from tensorbench.verify.footprint import why_too_large


def new_checker(problem: Problem, device: Device, job: Job) -> Checker:
    if reason := why_too_large(problem, device.free_memory()):
        raise Unsupported(reason)
    # Every backend of a problem gets the same data, and every round gets other data.
    # The seed is not from the case's name, so that a failure reproduces under another.
    seed = zlib.crc32(f"{[tensor.shape for tensor in problem.inputs]} {job.round_index}".encode())
    return Checker(problem, device, seed, tf32=_allows_tf32(job))


class Checkers:
    """Keeps the latest checker, so that a problem's dozens of algorithms share its references."""

    def __init__(self, release: Callable[[], object]) -> None:
        self._release = release
        self._latest: dict[tuple[str, bool], Checker] = {}

    def shared(self, problem: Problem, device: Device, job: Job) -> Checker:
        key = job.case.problem, _allows_tf32(job)
        if key not in self._latest:
            self._latest.clear()
            self._release()
            self._latest[key] = new_checker(problem, device, job)
        return self._latest[key]


def _allows_tf32(job: Job) -> bool:
    return job.case.axes.get("math") == "tf32"
