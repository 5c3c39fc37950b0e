"""Counts and default rates by value, band or weekday."""
