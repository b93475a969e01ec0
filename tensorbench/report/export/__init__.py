"""Writes results in other tools' formats."""
