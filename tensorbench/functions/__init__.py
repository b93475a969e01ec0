"""Turns a user's own functions and arguments into a problem and its kernels."""
