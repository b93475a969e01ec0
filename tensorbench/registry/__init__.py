"""Loads plugins, and holds what they offer."""
