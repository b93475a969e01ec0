"""Merges stored results, and writes them as a page, images or exports."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

from tensorbench.api import OUTPUT, Option, Options, UsageError
from tensorbench.api.parsers import file, folder
from tensorbench.registry.catalog import Catalog
from tensorbench.report.plot import axes
from tensorbench.report.text import counted
from tensorbench.results import machines, merging, settings
from tensorbench.results.file import write_atomically
from tensorbench.results.reading import holds_results
from tensorbench.results.record import grouped
from tensorbench.runner.exports import Exports, attempt_all
from tensorbench.runner.outputs import claimed, keep_a_copy
from tensorbench.runner.results import Results, load

log = logging.getLogger(__name__)

OPTIONS = (
    Option(
        "--output",
        "write one HTML page that works offline",
        file,
        metavar="PAGE.html",
        aliases=("-o",),
        group=OUTPUT,
        writes=True,
        signature=r"(?s)\s*<!DOCTYPE html>.*<title>(tensorbench report|[^<]* tensorbench)<",
    ),
    Option("--plots", "write the figures as images", folder, metavar="DIR", group=OUTPUT),
    Option("--x", "also plot against this axis, or threads", str, metavar="AXIS", group=OUTPUT),
    Option("--kernels", "print the kernels and copies of each case on a GPU", group=OUTPUT),
)
MERGED = Option(
    "--output", "the file", file, metavar="ALL", aliases=("-o",), group=OUTPUT, writes=True
)


def merge(paths: Sequence[Path], catalog: Catalog) -> Results:
    """Merge results files, and warn of anything that makes them less than one whole run."""
    files = [(path, load(path)) for path in paths]
    results = Results(**vars(merging.merge(files)))
    for gap in results.settings["incomplete"]:
        log.warning(gap)
    (first_path, first), *others = files
    options = settings.that_shape_times(catalog.options.values())
    for path, other in others:
        if found := list(settings.differences(other.settings, first.settings, options)):
            log.warning(f"{path} has other settings than {first_path}: {', '.join(found)}")
    return results


def merge_into_file(paths: Sequence[Path], options: Options, catalog: Catalog) -> Results:
    """Merge files into the output, which may be one of them since it gets all that they hold."""
    with claimed([MERGED, catalog.options["plugin"]], options):
        results = merge(paths, catalog)
        output = options["output"]
        if holds_results(output) and (lost := _timed_rows(load(output)) - _timed_rows(results)):
            copy = keep_a_copy(output, "before-merge")
            log.warning(
                f"{output} has {counted(len(lost), 'row')} that the inputs lack, so it is kept as "
                f"{copy}; to add to a file, name it among the inputs too"
            )
        results.save(output)
    return results


def _timed_rows(results: Results) -> set[tuple[str, float]]:
    """Tell the rows apart by their first round, which a resumed run still has."""
    return {(case.name, case.rounds[0].mean_ns) for case in results.cases if case.rounds}


def report(paths: Sequence[Path], options: Options, catalog: Catalog) -> Results:
    """Read results files, and write the page, images and exports that the options ask for."""
    output, plots = options["output"], options["plots"]
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            f"-o writes a page, so {output} should end in .html; --help shows the other formats"
        )
    if options["x"] is not None and not (output or plots):
        raise UsageError("--x is for the figures: add -o PAGE.html or --plots DIR")
    results = merge(paths, catalog) if len(paths) > 1 else load(paths[0])
    if backend := options["by_family"]:
        if all(record.backend != backend for record in results.cases):
            raise UsageError(f"--by-family: no case ran on the backend {backend!r}")
        results = replace(results, settings={**results.settings, "by_family": backend})
    if options["kernels"]:
        results = replace(results, settings={**results.settings, "kernels": True})
    if (x := options["x"]) is not None:
        axes.require_axis(x, results.cases)
        if x not in axes.swept(results.cases):
            raise UsageError(f"--x: no benchmark ran at several values of {x}")
    drawn = replace(results, settings={**results.settings, "x": x})
    declared = {**catalog.options, **{option.name: option for option in OPTIONS}}
    with claimed(declared.values(), options, inputs=paths, results_option=None):
        attempt_all(
            partial(_write_page, drawn, catalog, output) if output else None,
            partial(_write_images, drawn, plots) if plots else None,
            partial(Exports(catalog.reporters, options).write, results),
        )
    return results


def _write_page(results: Results, catalog: Catalog, path: Path) -> None:
    # A file may not say what its metrics mean, and then the installed plugins explain them.
    meanings = {name: metric.meaning for name, metric in catalog.metrics.items()}
    metrics = [replace(m, meaning=m.meaning or meanings.get(m.name, "")) for m in results.metrics]
    warnings = list(_unlike_settings(results, catalog))
    write_atomically(path, _page().render(replace(results, metrics=metrics), warnings))


def _unlike_settings(results: Results, catalog: Catalog) -> Iterator[str]:
    """Yield a warning for each group of cases whose settings differ from those of most cases.

    It reads the cases, so that a file which was merged earlier has the warning too.
    """
    options = settings.that_shape_times(catalog.options.values())
    labels = machines.labels(results.machines)
    alike = grouped(results.cases, lambda record: (record.machine, repr(record.settings)))
    by_settings = grouped(results.cases, lambda record: repr(record.settings)).values()
    for (machine, _), cases in alike.items():
        own = {**results.settings, **cases[0].settings}
        usual = {**results.settings, **max(by_settings, key=len)[0].settings}
        if found := list(settings.differences(own, usual, options)):
            yield (
                f"{counted(len(cases), 'case')} of {labels[machine]}, such as {cases[0].name}, "
                f"had other settings than the rest: {', '.join(found)}"
            )


def _write_images(results: Results, folder: Path) -> None:
    if not (images := dict(_page().images(results))):
        raise UsageError("--plots: these results have nothing to plot")
    for name, image in images.items():
        write_atomically(folder / name, image)


def _page() -> ModuleType:
    """Import the page's package, or say how to install what it needs."""
    try:
        from tensorbench.report import page
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the page and the plots need {error.name}: in the clone, pip install '.[report]'"
        ) from None
    return page
