"""Declares which problems run at which sizes."""
