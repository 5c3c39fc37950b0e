"""The risk in each month of a loan's life, and the expected loss of a book."""
