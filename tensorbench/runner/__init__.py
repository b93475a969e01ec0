"""Carries out each command. Nothing here prints a table or exits, and warnings are logged."""
