"""This module says how to get CuPy, for every message that finds it missing."""

HOW_TO_INSTALL = "make bench-gpu, or pip install '.[cuda13]' (or cuda12) in a clone"
"""Pass this as the `install` of a `tb.Backend` that needs only CuPy."""
