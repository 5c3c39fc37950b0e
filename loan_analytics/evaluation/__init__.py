"""Metrics, cut-offs and stability."""
