"""The command's exit statuses."""

OK = 0
PROBLEM_FOUND = 1
"""A wrong or failed case, or no match."""

BAD_USAGE = 2
INTERRUPTED = 130
