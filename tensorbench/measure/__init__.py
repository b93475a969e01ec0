"""Checks and times one kernel on one problem, in this process."""
