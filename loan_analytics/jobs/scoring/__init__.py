"""The job of `score`."""
