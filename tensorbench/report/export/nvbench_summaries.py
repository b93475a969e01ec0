"""Gives a case's figures under NVBench's tags, for both the JSON and the CSV."""

import statistics
from collections.abc import Iterator
from typing import NamedTuple

from tensorbench.api import NANO
from tensorbench.results.machines import device_of, peak_bandwidth
from tensorbench.results.record import Record, Results, hinted


class Summary(NamedTuple):
    """One figure of a case, as NVBench describes it."""

    tag: str
    name: str
    hint: str
    value: float | None
    shown: bool = False
    """Whether NVBench's table has a column for it."""


def summaries(record: Record, results: Results) -> list[Summary]:
    """Return the figures that were measured. A case without a time has none."""
    if record.mean_ns is None:
        return []
    on_cpu, device = record.device is None, device_of(record, results)
    family, clock = ("nv/cpu_only", "cpu") if on_cpu else ("nv/cold", "gpu")
    mean = record.mean_ns * NANO
    rate, peak = record.bytes / mean or None, peak_bandwidth(device)
    used = rate / peak if rate and peak else None
    found = [
        Summary(f"{family}/sample_size", "Samples", "sample_size", record.samples, True),
        *_times(record, f"{family}/time/{clock}", f"{clock.upper()} Time", mean),
        Summary(f"{family}/bw/global/bytes_per_second", "GlobalMem BW", "byte_rate", rate, True),
        Summary(f"{family}/bw/global/utilization", "BWUtil", "percentage", used, True),
        *_device_figures(record, results),
    ]
    return [summary for summary in found if summary.value is not None]


def _times(record: Record, tag: str, title: str, mean: float) -> Iterator[Summary]:
    q1, median, q3 = (
        statistics.median(quartile) * NANO
        for quartile in zip(*((r.q1_ns, r.median_ns, r.q3_ns) for r in record.rounds), strict=True)
    )
    low, high = min(r.min_ns for r in record.rounds), max(r.max_ns for r in record.rounds)
    noise = record.noise
    yield Summary(f"{tag}/mean", title, "duration", mean, True)
    yield Summary(f"{tag}/stdev/relative", "Noise", "percentage", noise, True)
    yield Summary(f"{tag}/stdev/absolute", "Noise", "duration", noise and noise * mean)
    yield Summary(f"{tag}/min", f"Min {title}", "duration", low * NANO)
    yield Summary(f"{tag}/q1", f"Q1 {title}", "duration", q1)
    yield Summary(f"{tag}/median", f"Median {title}", "duration", median)
    yield Summary(f"{tag}/q3", f"Q3 {title}", "duration", q3)
    yield Summary(f"{tag}/max", f"Max {title}", "duration", high * NANO)
    yield Summary(f"{tag}/iqr/absolute", "IQR", "duration", q3 - q1)
    yield Summary(f"{tag}/iqr/relative", "Rel IQR", "percentage", (q3 - q1) / median)


def _device_figures(record: Record, results: Results) -> Iterator[Summary]:
    figures, metrics = record.figures, results.metrics
    if host := hinted("host time", figures, metrics):
        yield Summary("nv/cold/time/cpu/median", "CPU Time", "duration", host * NANO, True)
    if clock := hinted("clock", figures, metrics):
        yield Summary("nv/cold/sm_clock_rate/mean", "Clock Rate", "frequency", clock)
        if default := hinted("clock", device_of(record, results), metrics):
            tag = "nv/cold/sm_clock_rate/scaling/percent"
            yield Summary(tag, "Clock Scaling", "percentage", clock / default)
    if batch := hinted("batch time", figures, metrics):
        launches = round(sum(hinted("batch size", r.figures, metrics) or 0 for r in record.rounds))
        yield Summary("nv/batch/sample_size", "Batch Samples", "sample_size", launches, True)
        yield Summary("nv/batch/time/gpu/mean", "Batch GPU", "duration", batch * NANO, True)
