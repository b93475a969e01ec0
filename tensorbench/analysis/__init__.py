"""Draws conclusions from results: ratios, intervals, verdicts and rankings."""
