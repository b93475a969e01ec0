"""Decides whether a kernel is right. A kernel that is not gets no time."""
