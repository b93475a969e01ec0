"""Declarations only: which problems run at which sizes."""
