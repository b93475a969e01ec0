"""Measures the most that one call of a user's function allocates beyond its arguments."""

from collections.abc import Callable
from functools import partial

from tensorbench.api import ArrayLibrary
from tensorbench.functions.arguments import Arguments, Function, StandIns
from tensorbench.functions.both_passes import BothPasses
from tensorbench.measure.workload import CheckedWorkload

PYTHONS_OWN = 2**16
"""A library that owns no argument counts only above this many bytes. NumPy's count includes
Python's objects, of which a call into another library is judged to make less than this."""


def peak_bytes(
    function: Function, workload: CheckedWorkload, arguments: Arguments, given: StandIns
) -> int | None:
    """Make one more call, and return its peak on the device if the libraries can tell.

    A function may use other libraries than those of its arguments, so all that are loaded count.
    Their peaks are added up.
    """
    arrays, device = arguments.arrays, arguments.arrays.device
    if workload.restore:
        workload.restore()
    workload.kernel.returned = None
    device.synchronize()
    for library in arguments.libraries:
        if library.plans_memory:
            if isinstance(function, BothPasses):
                return function.planned_bytes(given, given.kwargs)
            return library.planned_bytes(function, given, given.kwargs)

    def call() -> None:
        workload.run(1)
        device.synchronize()
        workload.kernel.returned = None

    peaks: dict[ArrayLibrary, int | None] = {}

    def count(library: ArrayLibrary, run: Callable[[], object]) -> None:
        peaks[library] = library.peak_bytes(run, device.name)

    # The first is the innermost. That is NumPy, which would count the others' bookkeeping.
    run: Callable[[], object] = call
    for library in arrays.loaded():
        run = partial(count, library, run)
    run()
    own = [peaks.pop(library) for library in arguments.libraries]
    known = [peak for peak in own if peak is not None]
    others = [peak for peak in peaks.values() if peak and peak > PYTHONS_OWN]
    return sum(known + others) if len(known) == len(own) and (known or others) else None
