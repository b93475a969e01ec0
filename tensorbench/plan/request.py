"""What the user asked for."""

from dataclasses import dataclass

from tensorbench.options import Options
from tensorbench.plan.axis_spec import AxisSpec


@dataclass(frozen=True)
class Request:
    patterns: tuple[str, ...]
    axes: tuple[AxisSpec, ...]
    options: Options
