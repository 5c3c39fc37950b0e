"""Read the rows of a query."""
