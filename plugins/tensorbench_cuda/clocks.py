"""`--persistence-mode` and `--lock-gpu-clocks` change a GPU's settings through NVML."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import tensorbench as tb

GROUP = "changing the GPUs of the latest -d, as root, without measuring"
MIN_CAPABILITY_TO_LOCK = (7, 0)

MODES = {"0": "off", "1": "on"}
RATES = {
    **dict.fromkeys(["reset", "unlock", "none"], "reset"),
    **dict.fromkeys(["base", "tdp"], "base"),
    **dict.fromkeys(["max", "maximum"], "max"),
}

Description = Mapping[str, Any]
Changes = Sequence[tuple[Description, str, Any]]


SETTINGS = (
    tb.Option(
        "--persistence-mode",
        "keep the driver loaded (1) or not (0); must come first",
        tb.parsers.one_of(MODES),
        metavar="0|1",
        aliases=("--pm",),
        group=GROUP,
    ),
    tb.Option(
        "--lock-gpu-clocks",
        "lock the SM clock at base (also tdp) or max (also maximum), "
        "or unlock it with reset (also unlock or none)",
        tb.parsers.one_of(RATES),
        metavar="RATE",
        aliases=("--lgc",),
        group=GROUP,
    ),
)


def apply(changes: Changes) -> Iterator[str]:
    """Make the changes in order, and yield a line about each.

    Whatever can be known to fail is refused before the first change.
    """
    _refuse_impossible(changes)
    try:
        import pynvml as nvml
    except ImportError:
        raise tb.Unsupported("changing a GPU needs NVML: pip install nvidia-ml-py") from None

    with _nvml_errors(nvml, "cannot start NVML"):
        nvml.nvmlInit()
    try:
        handles = [_handle(nvml, gpu) for gpu, _, _ in changes]
        for handle, (gpu, setting, value) in zip(handles, changes, strict=True):
            with _nvml_errors(nvml, f"cannot apply --{setting.replace('_', '-')} to {_title(gpu)}"):
                if setting == "persistence_mode":
                    outcome = _set_persistence(nvml, handle, value)
                else:
                    outcome = _lock_clocks(nvml, handle, value, gpu["sm_clock_hz"])
            yield f"{_title(gpu)}: {outcome}"
    finally:
        nvml.nvmlShutdown()


def _refuse_impossible(changes: Changes) -> None:
    locked = set()
    for gpu, setting, _ in changes:
        if setting == "lock_gpu_clocks":
            locked.add(gpu["index"])
            major, minor = gpu["compute_capability"]
            if (major, minor) < MIN_CAPABILITY_TO_LOCK:
                raise tb.Unsupported(
                    f"--lock-gpu-clocks needs sm_70 or later; {_title(gpu)} is sm_{major}{minor}"
                )
        elif gpu["index"] in locked:
            raise tb.Unsupported("--persistence-mode must come before --lock-gpu-clocks")


def _handle(nvml: Any, gpu: Description) -> Any:
    """Return NVML's handle of a GPU, found by its PCI bus id.

    NVML's numbers ignore CUDA_VISIBLE_DEVICES, and CuPy cuts a UUID at its first zero byte.
    """
    with _nvml_errors(nvml, f"NVML cannot find {_title(gpu)}"):
        return nvml.nvmlDeviceGetHandleByPciBusId(gpu["pci_bus_id"])


def _set_persistence(nvml: Any, handle: Any, mode: str) -> str:
    state = nvml.NVML_FEATURE_ENABLED if mode == "on" else nvml.NVML_FEATURE_DISABLED
    nvml.nvmlDeviceSetPersistenceMode(handle, state)
    return f"persistence mode is {mode}"


def _lock_clocks(nvml: Any, handle: Any, rate: str, default_hz: int) -> str:
    if rate == "reset":
        nvml.nvmlDeviceResetGpuLockedClocks(handle)
        return "clocks are unlocked"
    if rate == "base":
        base = nvml.NVML_CLOCK_LIMIT_ID_TDP
        nvml.nvmlDeviceSetGpuLockedClocks(handle, base, base)
        return "clocks are locked at the base rate"
    mhz = default_hz // 10**6  # For NVBench too, max is the default clock.
    nvml.nvmlDeviceSetGpuLockedClocks(handle, mhz, mhz)
    return f"clocks are locked at {mhz} MHz"


@contextmanager
def _nvml_errors(nvml: Any, failure: str) -> Iterator[None]:
    try:
        yield
    except nvml.NVMLError as error:
        cause = "it needs root" if error.value == nvml.NVML_ERROR_NO_PERMISSION else error
        raise tb.Unsupported(f"{failure}: {cause}") from None


def _title(gpu: Description) -> str:
    return f"device:{gpu['index']} ({gpu['name']})"
