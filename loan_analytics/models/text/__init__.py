"""Naive Bayes on texts."""
