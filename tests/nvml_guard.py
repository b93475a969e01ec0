"""Keeps the tests, which may run as root on a shared GPU, away from the real NVML."""

import os
import re
import sys
from pathlib import Path

FAKE = str(Path(__file__).with_name("fake_nvml"))
CHANGES_A_GPU = re.compile(r"--(pm|persistence-mode|lgc|lock-gpu-clocks)\b")
STARTS_A_PROCESS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")


def install():
    sys.modules.pop("pynvml", None)
    sys.path.insert(0, FAKE)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FAKE, os.getenv("PYTHONPATH")]))
    sys.addaudithook(_refuse_changes_in_children)


def _refuse_changes_in_children(event, arguments):
    """A child may get an environment of its own, without the fake."""
    if event in STARTS_A_PROCESS and CHANGES_A_GPU.search(repr(arguments[:2])):
        raise RuntimeError("a test may change a GPU's settings only in its own process")
