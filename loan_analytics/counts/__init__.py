"""Counts of defaults and weekdays, and default rates by segment."""
