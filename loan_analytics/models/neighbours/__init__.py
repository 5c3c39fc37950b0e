"""Models that ask the nearest training rows."""
