"""`tensorbench merge`: several results files into one."""

import sys
from collections.abc import Sequence
from pathlib import Path

from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.cli.commands import Invocation
from tensorbench.errors import UsageError
from tensorbench.report.table import tally
from tensorbench.results import machines, merging, settings
from tensorbench.results.file import dumps, write_atomically
from tensorbench.results.reading import read
from tensorbench.results.record import Results


def merge(invocation: Invocation, catalog: Catalog) -> int:
    output = invocation.options["output"]
    if not (invocation.words and output):
        raise UsageError("expected: tensorbench merge RESULTS... -o ALL")
    results = merged([(path, read(path)) for path in map(Path, invocation.words)], catalog)
    write_atomically(output, dumps(results))
    print(f"{output}: {tally(results.cases)}")
    print(f"Measured on {', '.join(machines.labels(results.machines))}.")
    return exit_status.OK


def merged(files: Sequence[tuple[Path, Results]], catalog: Catalog) -> Results:
    """Warns of what makes the rows less than one whole run."""
    results = merging.merge(files)
    warnings = merging.gaps(results)
    (first_path, first), *others = files
    options = settings.that_shape_times(catalog.options.values())
    for path, other in others:
        if found := list(settings.differences(other.settings, first.settings, options)):
            warnings.append(f"{path} has other settings than {first_path}: {', '.join(found)}")
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return results
