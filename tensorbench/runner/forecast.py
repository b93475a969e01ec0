"""Words what a run is expected to take, and what it left out to end within `--budget`."""

from collections import Counter

from tensorbench.report.text import counted, listed, tally
from tensorbench.workers.deadline import SHORTENED
from tensorbench.workers.scheduler import Scheduler


def forecast(scheduler: Scheduler, count: int, budget: float | None = None) -> str:
    """Return the text of `--dry-run`. The first `count` cases are the user's, not ceilings."""
    records, seconds = scheduler.records[:count], scheduler.expected_seconds()
    states = ("to run" if scheduler.rounds_left(one) else one.status for one in records)
    lines = [tally(Counter(states)), f"That takes about {_roughly(seconds)}."]
    if budget and seconds > budget:
        fitting, share = scheduler.first_rounds_that_fit()
        pending = sum(record.status == "pending" for record in records) - fitting
        cuts = {
            "measure fewer rounds": scheduler.rounds > 1,
            "take fewer samples": share < 1,
            f"leave about {counted(pending, 'case')} unmeasured": pending > 0,
        }
        needed = listed([cut for cut, is_needed in cuts.items() if is_needed] or ["change little"])
        lines.append(f"To end within --budget {budget:g}s, it would {needed}.")
    return "".join(f"{line}\n" for line in lines)


def budget_warning(scheduler: Scheduler, count: int, budget: float) -> str | None:
    """Say what the run that has just ended left out, or return None if it left out nothing."""
    records = scheduler.records[:count]
    measured = [record for record in records if record.rounds]
    rounds = sum(map(scheduler.rounds_left, measured))
    shortened = sum(record.rounds[0].stopped == SHORTENED for record in measured)
    pending = sum(record.status == "pending" for record in records)
    cuts = {
        f"dropped {counted(rounds, 'round')}": rounds,
        f"took fewer samples of {counted(shortened, 'case')}": shortened,
        f"left {pending} of {counted(count, 'case')} unmeasured": pending,
    }
    if not (made := [cut for cut, number in cuts.items() if number]):
        return None
    cut_off = f"; the time ran out during {scheduler.running[0]}" if scheduler.running else ""
    return f"to end within --budget {budget:g}s, the run {listed(made)}{cut_off}"


def _roughly(seconds: float) -> str:
    size, unit = (3600, "h") if seconds > 7200 else (60, "min") if seconds > 100 else (1, "s")
    return f"{float(f'{seconds / size:.2g}'):g} {unit}"
