"""The job of `bayes`."""
