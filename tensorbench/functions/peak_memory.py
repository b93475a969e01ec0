"""Measures the most that one call of a user's function allocates beyond its arguments."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from tensorbench.api import ArrayLibrary
from tensorbench.functions.arguments import Arguments, Function, StandIns
from tensorbench.functions.both_passes import BothPasses
from tensorbench.measure.workload import CheckedWorkload

PYTHONS_OWN = 2**16
"""A library that owns no argument or result counts only above this many bytes. NumPy's count
includes Python's objects, of which a call into another library is judged to make fewer."""


def peak_bytes(
    function: Function, workload: CheckedWorkload, arguments: Arguments, given: StandIns
) -> int | None:
    """Make one more call, and return its peak on the device if the libraries can tell.

    A function may use other libraries than those of its arguments, so all that are loaded count.
    Their peaks are added up.
    """
    arrays, device = arguments.arrays, arguments.arrays.device
    of_results = map(arrays.library_of, arrays.leaves(workload.kernel.returned))
    owners = dict.fromkeys([*arguments.libraries, *filter(None, of_results)])
    workload.kernel.returned = None
    if workload.restore:
        workload.restore()
    device.synchronize()
    for library in owners:
        if isinstance(function, BothPasses):
            planned = function.planned_bytes(given, given.kwargs)
        else:
            planned = library.planned_bytes(function, given, given.kwargs)
        if planned is not None:
            return planned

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
    with _nothing_older_freed(function, arguments):
        run()
    counted = [peak for one, peak in peaks.items() if peak is not None and one in owners]
    is_known = owners and len(counted) == len(owners)
    others = [peak for one, peak in peaks.items() if peak and one not in owners]
    return sum(counted) + sum(peak for peak in others if peak > PYTHONS_OWN) if is_known else None


@contextmanager
def _nothing_older_freed(function: Function, arguments: Arguments) -> Iterator[None]:
    """Keep what earlier calls have left, whose release would be taken off this call's peak."""
    held, collects = arguments.state.holdings_now(function), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        del held
        if collects:
            gc.enable()
