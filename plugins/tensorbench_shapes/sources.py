"""This module makes benchmarks from the sources that the options name, or from built-in ones."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import tensorbench as tb
from tensorbench_shapes.configs.reader import read_benchmarks, read_tests
from tensorbench_shapes.entries import Entry, with_unique_labels
from tensorbench_shapes.generated import generated_tests
from tensorbench_shapes.hlo.text import read_hlo
from tensorbench_shapes.spec import read_spec
from tensorbench_shapes.tables import read_table
from tensorbench_shapes.trace.tally import read_trace

DISABLED = tb.Unsupported("it is disabled; --gtest_also_run_disabled_tests runs it")


def requested_benchmarks(options: Mapping[str, Any], checking: bool) -> list[tb.Benchmark]:
    """Return the benchmarks of every source that the user gave. Only these will run."""
    readers = {
        "proto_path": read_tests if checking else read_benchmarks,
        "shapes": read_table,
        "hlo": read_hlo,
        "conv": read_spec,
    }
    entries = [
        entry
        for option, read in readers.items()
        for source in options[option]
        for entry in read(source)
    ]
    if checking and options["proto_path"]:
        entries += generated_tests(options["gtest_random_seed"])
    return [*_benchmarks(entries, options, default=True), *_trace_benchmarks(options["trace"])]


def built_in_benchmarks(
    options: Mapping[str, Any], checking: bool, selecting: bool
) -> list[tb.Benchmark]:
    """Return the layers that come with tensorbench. A run times them only if they are selected."""
    entries = []
    if selecting:
        folder = files("tensorbench_benches")
        if checking:
            entries += read_tests(str(folder / "cudnn_tests.textproto"))
        else:
            entries += read_benchmarks(str(folder / "cudnn_benchmarks.textproto"))
    if checking:
        entries += generated_tests(options["gtest_random_seed"])
    return _benchmarks(entries, options, default=False)


def _benchmarks(
    entries: Iterable[Entry], options: Mapping[str, Any], default: bool
) -> list[tb.Benchmark]:
    benchmarks = []
    for entry in with_unique_labels(entries):
        runs = entry.enabled or options["gtest_also_run_disabled_tests"]
        make = entry.make if runs else entry._replace(problem=DISABLED).make
        benchmarks.append(benchmark := tb.op_benchmark(entry.label, make, default=default))
        for how in entry.differences:
            benchmark.differs(how)
    return benchmarks


def _trace_benchmarks(paths: Sequence[str]) -> list[tb.Benchmark]:
    """Return a trace's shapes, the costliest first, each with its part in the trace's total."""
    if not paths:
        return []
    path, *others = paths
    if others:  # A shape that two traces share would count toward only one total.
        raise ValueError(f"a run takes one --trace, so give {others[0]} a run of its own")
    tally = read_trace(path)
    benchmarks = []
    for cost in tally.costliest_first():
        benchmarks.append(benchmark := tb.op_benchmark(cost.entry.label, cost.entry.make))
        benchmark.part_of(Path(path).name, calls=cost.calls, share=tally.share(cost.time))
        for how, calls in sorted(cost.differences.items()):
            benchmark.differs(how, calls=calls)
    return benchmarks
