"""The fine scorecard: a smooth curve for each column, and tables for pairs of columns."""
