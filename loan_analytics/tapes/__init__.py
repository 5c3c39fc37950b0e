"""Monthly tapes: from a row for each loan and month to labels, vintages and roll rates."""
