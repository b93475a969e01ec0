"""These are the options of measuring on a GPU. Those that NVBench has too keep its names."""

from functools import partial

import tensorbench as tb
from tensorbench_cuda.timing.methods import EVENTS, METHODS

GROUP = "measuring on a GPU"


def _percent(text: str) -> float:
    if (value := tb.parsers.non_negative(text)) > 100:
        raise ValueError("expected a percentage from 0 to 100")
    return value


_option = partial(tb.Option, group=GROUP, scoped=True)

# The batch's time and the two settings for throttling have NVBench's defaults.
OPTIONS = [
    _option(
        "--timing",
        f"how a cold sample is timed: {', '.join(METHODS)}; convolution layers take "
        "kernel-duration unless you set it",
        tb.parsers.one_of({name: name for name in METHODS}),
        default=EVENTS,
        metavar="METHOD",
    ),
    _option("--no-flush", "leave the L2 cache as it is before each cold sample"),
    _option("--no-batch", "leave out the batch measurement"),
    _option(
        "--batch-target-time",
        "how many seconds of back-to-back launches are timed",
        tb.parsers.non_negative,
        default=0.5,
        metavar="S",
        split=True,
        quick=0.02,
    ),
    _option(
        "--throttle-threshold",
        "drop samples taken below this share of the default SM clock, unless the GPU stays at "
        "that clock; 0 keeps all",
        _percent,
        default=75.0,
        metavar="PERCENT",
    ),
    _option(
        "--throttle-recovery-delay",
        "how many seconds to pause after a dropped sample",
        tb.parsers.non_negative,
        default=0.05,
        metavar="S",
    ),
]
