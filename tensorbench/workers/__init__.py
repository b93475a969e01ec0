"""Runs a plan: the scheduler in the parent process, and the workers that it starts."""
