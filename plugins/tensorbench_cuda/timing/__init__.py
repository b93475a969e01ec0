"""This package times work on a GPU. It uses the `Gpu` protocol, so tests can simulate one."""
