"""The options of GPU measurement, under NVBench's names where it has them."""

import math
from collections.abc import Callable

import tensorbench as tb

GROUP = "measuring on a GPU"


def _number_in(low: float, high: float, expected: str) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if low <= float(text) <= high and math.isfinite(float(text)):
                return float(text)
        except ValueError:
            pass
        raise ValueError(f"expected {expected}")

    return parse


seconds = _number_in(0, math.inf, "seconds, not negative")
percent = _number_in(0, 100, "a percentage from 0 to 100")

OPTIONS = [
    tb.Option("--no-flush", "leave the L2 cache as it is before each cold sample", group=GROUP),
    tb.Option("--no-batch", "leave out the batch measurement", group=GROUP),
    tb.Option(
        "--batch-target-time", "seconds of back-to-back launches",
        seconds, 0.5, "S", group=GROUP, split=True, quick=0.02,
    ),
    tb.Option(
        "--throttle-threshold", "drop samples taken below this share of the default SM clock; "
        "0 keeps all", percent, 75.0, "PERCENT", group=GROUP,
    ),
    tb.Option(
        "--throttle-recovery-delay", "pause after a dropped sample",
        seconds, 0.05, "S", group=GROUP,
    ),
]  # fmt: skip
