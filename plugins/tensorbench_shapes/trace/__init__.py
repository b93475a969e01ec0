"""This package reads the operators' shapes and times from a trace of PyTorch's profiler."""
