"""This package reads convolutions from XLA's HLO text, and writes a layer as XLA would."""

from tensorbench_shapes.hlo.instruction import parse_hlo
from tensorbench_shapes.hlo.writer import hlo_of

__all__ = ["hlo_of", "parse_hlo"]
