"""Checking a model's ranking, calibration and stability on later loans."""
