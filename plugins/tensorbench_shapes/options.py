"""These are the plugin's options. Those that nvidia_libs_test has too keep its spelling."""

import os

import tensorbench as tb
from tensorbench_shapes.inputs import parse_integer

GROUP = "your own shapes and convolution layers (given any, only they run)"


def hlo_files(source: str) -> list[str]:
    """Return the file that a value of `--hlo` names, or nothing if the value is the text itself."""
    return [source] if os.path.exists(source) else []


SOURCES = [
    tb.Option(
        "--shapes",
        "a table of matrix products or convolutions",
        str,
        metavar="FILE.csv",
        group=GROUP,
        repeats=True,
        reads=True,
        example="tensorbench --shapes mine.csv    the products or layers of your table",
    ),
    tb.Option(
        "--trace",
        "a trace of PyTorch's profiler; the run ends with each backend's total time",
        str,
        metavar="FILE",
        group=GROUP,
        repeats=True,
        reads=True,
    ),
    tb.Option(
        "--conv",
        "one convolution layer in PyTorch's terms: x=32x64x56x56,w=64x64x3x3,padding=1",
        str,
        metavar="SPEC",
        group=GROUP,
        repeats=True,
    ),
    tb.Option(
        "--hlo",
        "the convolutions of an XLA log or HLO module, pasted or in a file",
        str,
        metavar="TEXT|FILE",
        group=GROUP,
        repeats=True,
        reads=hlo_files,
    ),
    tb.Option(
        "--proto_path",
        "a file of nvidia_libs_test's convolution benchmarks or, for check, of its tests",
        str,
        metavar="FILE",
        group=GROUP,
        repeats=True,
        reads=True,
    ),
]

OPTIONS = [
    *SOURCES,
    tb.Option(
        "--gtest_random_seed",
        "the seed for the sizes of the generated convolution tests",
        parse_integer,
        default=0,
        metavar="SEED",
        group="check",
    ),
    tb.Option(
        "--gtest_also_run_disabled_tests",
        "also run the entries whose label starts with DISABLED_",
        group="check",
    ),
]
