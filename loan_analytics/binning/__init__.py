"""Learn each column's bins, and their weights of evidence."""
