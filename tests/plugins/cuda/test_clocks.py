"""Persistence mode and clock locking, on made-up GPUs and a fake NVML."""

import subprocess
import sys

import pynvml
import pytest

from nvml_guard import FAKE
from tensorbench.cli import main
from tensorbench.workers.probe import Probe

TDP = 0xFFFFFF01
GPUS = [
    {
        "name": name,
        "uuid": "5e",  # What CuPy leaves of one whose second byte is zero.
        "pci_bus_id": f"0000:{bus}:00.0",
        "compute_capability": capability,
        "sm_clock_hz": 1_530_000_000,
    }
    for name, bus, capability in [
        ("New", "1A", [9, 0]),
        ("Volta", "1B", [7, 0]),
        ("Pascal", "1C", [6, 1]),
    ]
]


@pytest.fixture
def run(monkeypatch, capsys):
    """The exit status, the output, and the calls that change something."""
    monkeypatch.setattr(pynvml, "calls", [])
    monkeypatch.setattr(pynvml, "errors", {})
    monkeypatch.setattr(Probe, "ask", lambda *arguments: GPUS)

    def command(line):
        status = main.main(line.split())
        changes = [call for call in pynvml.calls if call[0] in ("persist", "lock", "unlock")]
        return status, "".join(capsys.readouterr()), changes

    return command


def test_no_test_can_reach_the_real_nvml():
    where = [sys.executable, "-c", "import pynvml; print(pynvml.__file__)"]
    assert pynvml.__file__.startswith(FAKE)
    assert subprocess.check_output(where, text=True).startswith(FAKE)
    with pytest.raises(RuntimeError, match="only in its own process"):
        subprocess.run(["echo", "--lgc"], env={})


def test_the_order_of_calls(run):
    status, output, _ = run("-d 1 --pm 1 --lgc max")
    found = ("find", "0000:1B:00.0")
    assert pynvml.calls == [
        ("init",),
        found,
        found,
        ("persist", "b", 1),
        ("lock", "b", 1530, 1530),
        ("shutdown",),
    ]
    assert status == 0
    assert output.splitlines() == [
        "device:1 (Volta): persistence mode is on",
        "device:1 (Volta): clocks are locked at 1530 MHz",
    ]


@pytest.mark.parametrize(
    ("line", "changes"),
    [
        ("--persistence-mode 0", [("persist", gpu, 0) for gpu in "abc"]),
        ("-d 0 --lgc base -d 1 --lgc unlock", [("lock", "a", TDP, TDP), ("unlock", "b")]),
        ("-d 0 --lock-gpu-clocks tdp -d 2 --pm 1", [("lock", "a", TDP, TDP), ("persist", "c", 1)]),
        ("--pm 1 --list", []),
    ],
)
def test_a_change_goes_to_the_devices_of_the_latest_d(run, line, changes):
    status, _, made = run(line)
    assert (status, made) == (0, changes)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--pm 1 --lgc base", "needs sm_70 or later; device:2 (Pascal) is sm_61"),
        ("-d 0 --pm 1 -d 3 --pm 1", "no cuda device '3'"),
        ("-d 0 --lgc max --pm 1", "--persistence-mode must come before"),
        ("--pm 1 -d 0", "-d '0' must come before"),
        ("--lgc fast", "bad value 'fast'"),
        ("--pm 2", "bad value '2'"),
    ],
)
def test_a_refused_command_changes_nothing(run, line, cause):
    status, output, _ = run(line)
    assert (status, pynvml.calls, output.count("\n")) == (2, [], 1)
    assert cause in output


@pytest.mark.parametrize(
    ("function", "code", "cause"),
    [
        ("persist", 4, "cannot apply --persistence-mode to device:0 (New): it needs root"),
        ("persist", 3, "cannot apply --persistence-mode to device:0 (New): error 3"),
        ("find", 6, "NVML cannot find device:0 (New): error 6"),
    ],
)
def test_an_error_of_nvml_ends_the_changes(run, function, code, cause):
    pynvml.errors[function] = code
    status, output, _ = run("-d 0 --pm 1 --lgc max")
    assert (status, output) == (2, f"tensorbench: {cause}\n")
    assert [call[0] for call in pynvml.calls[-2:]] == [function, "shutdown"]
