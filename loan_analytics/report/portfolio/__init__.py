"""The report of `portfolio`."""
