"""Judges solutions that nobody has read, each in a process of its own."""
