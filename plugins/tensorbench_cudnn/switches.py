"""TensorFlow's four cuDNN switches, from its environment variables or from flags."""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

BOOLEANS = {"0": False, "1": True, "false": False, "true": True}
MODES = {"accurate": "accurate", "fast": "fast"}

VARIABLES: dict[str, tuple[str, Mapping[str, object]]] = {
    "use_cudnn": ("TF_USE_CUDNN", BOOLEANS),
    "autotune": ("TF_CUDNN_USE_AUTOTUNE", BOOLEANS),
    "disable_1x1": ("TF_CUDNN_DISABLE_CONV_1X1_OPTIMIZATION", BOOLEANS),
    "fp16_mode": ("TF_FP16_CONV_MODE", MODES),
}


@dataclass(frozen=True)
class Switches:
    use_cudnn: bool = True

    autotune: bool = True
    """Time the candidates, rather than take cuDNN's heuristic."""

    disable_1x1: bool = False
    """Never run a 1x1 convolution as one matrix product."""

    fp16_mode: str = "accurate"
    """If "fast", autotuning may try to compute half tensors in half precision."""

    @classmethod
    def read(cls, environment: Mapping[str, str] = os.environ, **flags: str | bool | None) -> Self:
        """A flag, named as its field, wins unless it is None.

        A bad flag raises ValueError. A bad variable is logged and ignored, as in TensorFlow.
        """
        values: dict[str, Any] = {
            field: _meaning(field, str(flag), VARIABLES[field][1])
            for field, flag in flags.items()
            if flag is not None
        }
        for field, (variable, meanings) in VARIABLES.items():
            if field not in values and variable in environment:
                try:
                    values[field] = _meaning(variable, environment[variable], meanings)
                except ValueError as error:
                    logging.getLogger(__name__).error("%s; the default stands", error)
        return cls(**values)

    def by_variable(self) -> dict[str, str]:
        """The values in force, for the results."""
        return {VARIABLES[field][0]: str(value).lower() for field, value in asdict(self).items()}


def _meaning(name: str, text: str, meanings: Mapping[str, object]) -> object:
    if text.lower() not in meanings:
        raise ValueError(f"{name} must be one of {', '.join(meanings)}, not {text!r}")
    return meanings[text.lower()]
