"""Computed results as charts, HTML and text."""
