"""Naive Bayes from grouped word counts, on texts and on binned columns."""
