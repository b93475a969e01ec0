"""Parsing only: arguments in, a request out, and no side effects."""
