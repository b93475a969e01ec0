"""Describes a plot as plain data, and draws it with Vega-Lite or matplotlib."""
