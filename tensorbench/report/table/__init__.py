"""Decides what each table holds. The package `render` draws it."""
