"""Parses the command line, and prints what the runner did."""
