"""What the sequence asks of a device, and what it makes of the answers, through both entries."""

import numpy as np
import pytest

import tensorbench as tb
from tensorbench.cpu.device import PYTHON_BOUND
from verify.simulated import CALL, WORK, product_problem, seconds_of


def honest(entry):
    return entry.run(product_problem(), lambda *arrays: lambda: entry.product(*arrays))


def test_a_devices_figures_may_be_numbers_or_tables(entry, monkeypatch):
    def figures(workload, seconds):
        return {"twice_ns": 2e9 * seconds, "kernels": ({"name": "gemm", "calls": 1},)}

    monkeypatch.setattr(entry.device, "measure_figures", figures)
    record = honest(entry)
    assert record.figures["twice_ns"] == pytest.approx(2e9 * (WORK + CALL))
    assert record.facts == {"kernels": ([{"name": "gemm", "calls": 1}],)}


def test_a_device_may_refuse_a_kernel_while_it_warms_up(entry, monkeypatch):
    def refuse(workload):
        raise tb.WrongResult("ran on another stream")

    monkeypatch.setattr(entry.device, "warm_up", refuse)
    with pytest.raises(tb.WrongResult, match="ran on another stream"):
        honest(entry)


def test_a_row_says_when_pythons_cost_dominates(entry):
    record = entry.run(product_problem(), lambda *arrays: lambda: np.matmul(*arrays))
    assert PYTHON_BOUND in record.warnings
    assert PYTHON_BOUND not in honest(entry).warnings


def test_a_time_far_above_earlier_rounds_stands_once_it_is_confirmed(command, monkeypatch):
    timings, measure = [], command.device.measure
    monkeypatch.setattr(command.device, "measure", lambda one: timings.append(one) or measure(one))
    record = command.run(
        product_problem(), lambda *arrays: lambda: command.product(*arrays), earlier=WORK / 10
    )
    assert (len(timings), seconds_of(record)) == (2, pytest.approx(WORK + CALL))
