"""The options of `tensorbench judge`: its own, and those of a run that apply to it."""

from dataclasses import replace

from tensorbench.api import LONG_RUNS, MEASURING, SELECTING, Option, parsers
from tensorbench.registry.catalog import Catalog
from tensorbench.verify.precisions import MATHS

DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}
"""KernelBench's names for its precisions, which are taken besides the usual ones."""

_SHARED = {
    *("plugin", "devices", "threads", "benchmark_filter", "kill_after", "budget"),
    *("output", "label", "kernels", "quiet", "color", "units", "list_cases", "help"),
}

_REWORDED = {
    "threads": "on the CPU, how many threads each solution may use (default: all cores)",
    "benchmark_filter": "judge only the problems that match; with a leading -, those that do not",
    "kill_after": "kill and fail a solution that is built, loaded or called for this long",
    "budget": "end within this time, such as 60s or 5m, and leave the rest to --resume",
}


def _math(text: str) -> tuple[str | None, str]:
    name, _, precision = text.rpartition("=")
    return name or None, parsers.one_of({one: one for one in MATHS})(precision)


OWN = [
    Option("--compiled", "add the reference under torch.compile", group=SELECTING),
    Option(
        "--dtype",
        "the precision of KernelBench's inputs and weights: float32 (default), float16 or bfloat16",
        parsers.one_of(DTYPES | {name: name for name in DTYPES.values()}),
        metavar="TYPE",
        group=MEASURING,
    ),
    Option(
        "--math",
        f"let all solutions, or the named one, round as this does: {', '.join(MATHS)}",
        _math,
        metavar="[NAME=]KIND",
        group=MEASURING,
        repeats=True,
    ),
]


def for_judging(catalog: Catalog) -> Catalog:
    """Return the catalog with the judge's own options too."""
    return replace(catalog, options={**catalog.options, **{one.name: one for one in OWN}})


def accepted(catalog: Catalog) -> list[Option]:
    """Return the options that a user may give. Those of a plugin may be its format's."""
    plugins = catalog.plugins
    foreign = {o.name for o in plugins.offers("tensorbench_options") if not plugins.is_built_in(o)}
    names = (_SHARED | foreign | catalog.reporters.keys()) - {one.name for one in OWN}
    shared = (o for o in catalog.options.values() if o.name in names or o.group == LONG_RUNS)
    return [*OWN, *(replace(o, help=_REWORDED.get(o.name, o.help), scoped=False) for o in shared)]
