"""`tensorbench report`: stored results as a page, images, exports or the table."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.cli.commands import Invocation
from tensorbench.commands.exports import Exports, attempt_all
from tensorbench.commands.merge import merged
from tensorbench.errors import UsageError
from tensorbench.report import header, table
from tensorbench.results.file import check_writable, write_atomically
from tensorbench.results.reading import read
from tensorbench.results.record import Results


def report(invocation: Invocation, catalog: Catalog) -> int:
    options, paths = invocation.options, list(map(Path, invocation.words))
    if not paths:
        raise UsageError("expected: tensorbench report RESULTS... [-o report.html]")
    output, plots = options["output"], options["plots"]
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            f"-o writes a page, so {output} should end in .html; --help shows the other formats"
        )
    files = [(path, read(path)) for path in paths]
    results = merged(files, catalog) if len(files) > 1 else files[0][1]
    if backend := options["by_family"]:
        if all(record.backend != backend for record in results.cases):
            raise UsageError(f"--by-family: no case ran on the backend {backend!r}")
        results = replace(results, settings={**results.settings, "by_family": backend})
    exports = Exports(catalog.reporters, options, inputs=paths)
    if output:
        check_writable(output)

    attempt_all(
        partial(_write_page, results, output) if output else None,
        partial(_write_images, results, plots) if plots else None,
        partial(exports.write, results),
    )
    if not (output or plots or exports.wanted):
        print(header.of_all(results.machines), end="")
        print(table.render(results, color=options["color"]), end="")
    return exit_status.OK


def _write_page(results: Results, path: Path) -> None:
    write_atomically(path, _page().render(results))


def _write_images(results: Results, folder: Path) -> None:
    written = 0
    for name, image in _page().images(results):
        write_atomically(folder / name, image)
        written += 1
    if not written:
        raise UsageError("--plots: these results have nothing to plot")


def _page() -> ModuleType:
    try:
        from tensorbench.report import page
    except ModuleNotFoundError as error:
        raise UsageError(
            f"the page and the plots need {error.name}: in the clone, pip install '.[report]'"
        ) from None
    return page
