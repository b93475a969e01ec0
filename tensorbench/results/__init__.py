"""Holds what a run found, and writes, reads and joins the files that keep it."""
