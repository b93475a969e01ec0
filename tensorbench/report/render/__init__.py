"""Draws tables and progress for a terminal, as Markdown and as HTML."""
