"""Turns a plan into the function that is timed, on as many threads as the work pays for."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import tensorbench as tb
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.plan import Part, Plan
from tensorbench_numba.runtime.pool import shared_pool
from tensorbench_numba.target import ISA

# If each thread's estimated share of the work is shorter than this, no barrier is quick enough for
# threads to pay.
MIN_SHARE_NS = 40
# If each share is longer than this, any barrier is quick enough. Both limits are deliberately wide,
# because between them the thread counts are timed and the fastest is used.
AMPLE_SHARE_NS = 10_000


def launch(plan: Plan) -> tb.Loop:
    """Return the plan's loop, on the number of threads that proves fastest."""
    return _fastest({"only": plan})[1]


def launch_fastest(plans: Mapping[str, Plan]) -> tb.Loop:
    """Return the loop of the plan that proves fastest, and note its name."""
    name, loop = _fastest(plans)
    tb.context().note("kernel", name)
    return loop


def _fastest(plans: Mapping[str, Plan]) -> tuple[str, tb.Loop]:
    context = tb.context()
    context.note("isa", ISA.name)
    loops = {
        (name, size, variant): _loop(calls, context.threads)
        for name, plan in plans.items()
        for size in team_sizes(plan, context.threads)
        for variant, calls in enumerate(variants(plan, size))
    }
    name, size, _ = fastest = context.fastest(loops)
    if context.threads > 1:
        context.note("pool", _describe(size, context.threads))
    return name, loops[fastest]


def team_sizes(plan: Plan, threads: int) -> list[int]:
    """Return the thread counts worth trying: some powers of two, and the most allowed."""
    most = max(1, min(threads, plan.max_parts, int(plan.serial_ns / MIN_SHARE_NS)))
    sizes = sorted({most, *(2**power for power in range(most.bit_length()))})
    fewer = [size for size, more in pairwise(sizes) if plan.serial_ns / more < AMPLE_SHARE_NS]
    return [*fewer, most]


def variants(plan: Plan, size: int) -> list[list[Call]]:
    """Return a team's calls for a shared L3 and, if they differ, those for separate ones.

    A virtual machine cannot tell which it has, and its host may change that.
    """
    sharing = [plan.call(Part(rank, size)) for rank in range(size)]
    if size == 1 or plan.call(Part(0, size, shares_l3=False)).compile() == sharing[0].compile():
        return [sharing]
    return [sharing, [plan.call(Part(rank, size, shares_l3=False)) for rank in range(size)]]


def _loop(calls: Sequence[Call], threads: int) -> tb.Loop:
    return tb.Loop(shared_pool(threads).loop(calls) if len(calls) > 1 else calls[0].loop())


def _describe(size: int, threads: int) -> str:
    if size == 1:
        return "serial, as threads do not pay"
    pool = "own, pinned" if shared_pool(threads).pinned else "own, unpinned"
    return pool if size == threads else f"{pool}, {size} of {threads} threads"
