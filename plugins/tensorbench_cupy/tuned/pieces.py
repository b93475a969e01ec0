"""This module chooses how `pieces.cuh` shares a split product out among the multiprocessors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tensorbench_cupy.tuned.program import ceil_div

TILE = 64
"""A warpgroup takes this many rows, and a step this many columns, as in `tile.cuh`."""

MAX_K_PARTS = 8
"""k is cut into at most this many parts. It is a judgement, since every part's sums must be stored
and read again.
"""

BAND = 12
"""Patches are numbered in bands this high. It is about the root of a large GPU's 132 blocks."""

JOINING_STEPS = 1.5
"""A piece of a patch that was cut takes as much longer as this many steps."""


@dataclass(frozen=True)
class Schedule:
    """A schedule divides the output into patches, and cuts those of the last wave along k."""

    batch: int
    x_panels: int
    y_panels: int
    steps: int
    multiprocessors: int
    k_parts: int = 1

    @property
    def patches(self) -> int:
        return self.batch * self.x_panels * self.y_panels

    @property
    def cut_patches(self) -> int:
        return self.patches % self.multiprocessors if self.k_parts > 1 else 0

    @property
    def whole_patches(self) -> int:
        return self.patches - self.cut_patches

    @property
    def blocks(self) -> int:
        return min(self.whole_patches + self.cut_patches * self.k_parts, self.multiprocessors)

    @property
    def duration(self) -> float:
        """This estimates the time of the busiest block, in steps."""
        whole_waves = ceil_div(self.whole_patches, self.multiprocessors)
        cut_waves = ceil_div(self.cut_patches * self.k_parts, self.multiprocessors)
        cut_steps = ceil_div(self.steps, self.k_parts) + JOINING_STEPS
        return whole_waves * self.steps + cut_waves * cut_steps

    @property
    def constants(self) -> dict[str, int]:
        return {
            "BATCH": self.batch,
            "X_PANELS": self.x_panels,
            "Y_PANELS": self.y_panels,
            "WHOLE_PATCHES": self.whole_patches,
            "K_PARTS": self.k_parts,
            "BAND": BAND if self.y_panels > BAND else 1,
        }

    def with_best_cut(self) -> "Schedule":
        return min(self._cuts(), key=lambda schedule: schedule.duration)

    def _cuts(self) -> Iterator["Schedule"]:
        for k_parts in range(1, 1 + min(MAX_K_PARTS, self.steps)):
            yield replace(self, k_parts=k_parts)
