"""Work on a table of loans: labels, counts, rates, the split and scaling."""
