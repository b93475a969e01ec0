"""These are TensorFlow's and XLA's cuDNN switches. Each is an option and a variable."""

import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import tensorbench as tb

BOOLEANS = {"0": False, "1": True, "false": False, "true": True}
BITS = {"0": False, "1": True}
"""These are the values of a switch that XLA takes to be on at anything but 0, even `false`."""

MODES = {"accurate": "accurate", "fast": "fast"}


class Switch(NamedTuple):
    """A switch is an option whose default comes from an environment variable."""

    variable: str
    flag: str
    meanings: Mapping[str, object]
    default: object
    help: str
    metavar: str = "BOOL"


SWITCHES = (
    Switch("TF_USE_CUDNN", "--use-cudnn", BOOLEANS, True, "false turns the backend off"),
    Switch(
        "TF_CUDNN_USE_AUTOTUNE",
        "--cudnn-use-autotune",
        BOOLEANS,
        True,
        "false takes cuDNN's heuristic instead of timing the candidates",
    ),
    Switch(
        "TF_CUDNN_DISABLE_CONV_1X1_OPTIMIZATION",
        "--cudnn-disable-conv-1x1-optimization",
        BOOLEANS,
        False,
        "true keeps a 1x1 layer from running as one matrix product",
    ),
    Switch(
        "TF_FP16_CONV_MODE",
        "--fp16-conv-mode",
        MODES,
        "accurate",
        "fast lets half tensors be computed in half precision",
        "MODE",
    ),
    Switch(
        "TF_FP16_CONV_USE_FP32_COMPUTE",
        "--fp16-conv-use-fp32-compute",
        BITS,
        True,
        "0 computes half tensors in half precision only",
        "0|1",
    ),
)


def switch_options(group: str) -> list[tb.Option]:
    return [
        tb.Option(
            switch.flag,
            f"as {switch.variable}: {switch.help}",
            partial(_meaning, switch.meanings),
            _from_environment(switch),
            switch.metavar,
            group=group,
        )
        for switch in SWITCHES
    ]


def _from_environment(switch: Switch) -> object:
    """Return a switch's default. A bad value is reported and ignored, as in TensorFlow."""
    text = os.environ.get(switch.variable)
    try:
        return switch.default if text is None else _meaning(switch.meanings, text)
    except ValueError as error:
        print(f"error: {switch.variable}={text!r} is ignored: {error}", file=sys.stderr)
        return switch.default


def _meaning(meanings: Mapping[str, object], text: str) -> object:
    return tb.parsers.one_of(meanings)(text.lower())
