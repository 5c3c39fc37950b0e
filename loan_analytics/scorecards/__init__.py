"""The points scorecard, and the fine one with curves and pairs."""
