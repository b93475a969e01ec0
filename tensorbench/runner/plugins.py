"""Hands the core's own plugins to the registry."""

from collections.abc import Sequence

from tensorbench.cpu import device
from tensorbench.measure import criteria
from tensorbench.plan import flags
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.loading import load
from tensorbench.report.export import csv, google, nvbench
from tensorbench.report.table import cases

CORE_PLUGINS = (flags, device, criteria, cases, csv, nvbench, google)
"""The modules of the core that have hooks, in the order of their options in `--help`."""


def load_catalog(named: Sequence[str] = ()) -> Catalog:
    """Load the core's plugins, the installed ones, and those that `-p` names."""
    return load(CORE_PLUGINS, named)
