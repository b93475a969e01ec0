"""Finds out about this machine: its processor, its limits and its load."""
