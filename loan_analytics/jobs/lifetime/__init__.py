"""The job of `lifetime`: fit a `LifetimeScorecard`, and test it."""
