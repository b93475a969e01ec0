"""This plugin makes benchmarks from the user's tables, traces, HLO and convolution configs.

The problems are the core's own operations, so any backend can run them. Each reader returns a list
of `Entry`, and raises ValueError with one line for the user if its input is bad. The readers are
imported only when they are needed, which keeps `--list` and the start of a worker quick.
"""

from collections.abc import Mapping
from typing import Any

import tensorbench as tb
from tensorbench_shapes.inputs import error_context, parse_integer, read_text
from tensorbench_shapes.layer import Layer
from tensorbench_shapes.options import OPTIONS, SOURCES

__all__ = ["Layer", "configs", "error_context", "hlo", "parse_integer", "read_text", "textproto"]


@tb.hookimpl
def tensorbench_options() -> list[tb.Option]:
    return OPTIONS


@tb.hookimpl
def tensorbench_benchmarks(
    command: str, options: Mapping[str, Any], selecting: bool
) -> list[tb.Benchmark]:
    has_source = any(options[source.name] for source in SOURCES)
    if not has_source and not selecting and (options["list"] or command != "check"):
        return []
    from tensorbench_shapes import sources

    checking = command == "check"
    if has_source:
        return sources.requested_benchmarks(options, checking)
    return sources.built_in_benchmarks(options, checking, selecting)
