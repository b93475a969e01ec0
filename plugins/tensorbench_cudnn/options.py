"""These are the plugin's options. One that nvidia_libs_test has too keeps its spelling."""

import tensorbench as tb
from tensorbench_cudnn.switches import switch_options
from tensorbench_shapes import parse_integer

GROUP = "cuDNN"

DEFAULT_WORKSPACE_MIB = 4096
"""This is nvidia_libs_test's default for the same flag."""


def _denylist_files(flag: str | None) -> list[str]:
    from tensorbench_cudnn.denylist import files_read

    return files_read(flag)


def declared_options() -> list[tb.Option]:
    """Return the options. The switches' defaults are read from the environment at each call."""
    return [
        tb.Option(
            "--device_memory_limit_mb",
            "the largest workspace allowed; a negative number leaves that much memory free",
            parse_integer,
            default=DEFAULT_WORKSPACE_MIB,
            metavar="MIB",
            group=GROUP,
            example="tensorbench --conv x=32x64x56x56,w=64x64x3x3 -a algo=all    "
            "every cuDNN algorithm",
        ),
        tb.Option(
            "--denylist",
            "XLA's list of algorithms not to run (default: the one that XLA_FLAGS names)",
            str,
            metavar="FILE",
            group=GROUP,
            reads=_denylist_files,
        ),
        tb.Option(
            "--write-denylist",
            "with check, add the algorithms that were found wrong to this denylist",
            str,
            metavar="FILE",
            group=GROUP,
            reads=True,
        ),
        *switch_options(GROUP),
    ]
