"""The description of this machine, and the warnings about it."""

import os
import platform

import pytest
from pyperf import _cpu_utils

from tensorbench.host import cgroups, resources
from tensorbench.measure.pyperf_adapter import shared_runner
from tensorbench.runner import machine


def test_distortions(monkeypatch):
    monkeypatch.setattr(cgroups, "cpu_quota", lambda: None)
    assert list(machine.distortions({0: 0.02, 1: 0.0}, {})) == []
    assert machine.load_warning({0: 0.02, 1: 0.0}) is None
    monkeypatch.setattr(cgroups, "cpu_quota", lambda: 0.5)
    busy = machine.load_warning({0: 1.0, 1: 0.1})
    quota, forced = machine.distortions({0: 1.0, 1: 0.1}, {"OPENBLAS_CORETYPE": "Haswell"})
    assert "takes 1.1 of its 2 cores" in busy
    assert "only 0.5 of" in quota
    assert forced.startswith("OPENBLAS_CORETYPE=Haswell")


@pytest.mark.skipif(not resources.CAN_PIN, reason="only Linux pins threads")
@pytest.mark.parametrize("isolated", ["0", "1", "4000", "managed_irq,1"])
def test_isolated_cpus_change_nothing(monkeypatch, tmp_path, isolated):
    (tmp_path / "cmdline").write_text(f"quiet isolcpus={isolated}\n")
    for name in ("proc_path", "sysfs_path"):
        monkeypatch.setattr(_cpu_utils, name, lambda path: str(tmp_path / path))
    with resources.confined_to(cpus := resources.usable_cpus()):
        assert shared_runner().take(lambda loops: 0.5, loops=1, values=1) == [0.5]
        assert resources.usable_cpus() == cpus
    described = machine.describe([], {0: 0.0}, [])["pyperf"]
    assert (described["hostname"], described["cpu_count"]) == (platform.node(), os.cpu_count())
    assert described["python_implementation"] == "cpython"
