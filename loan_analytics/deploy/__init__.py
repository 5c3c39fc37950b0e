"""Putting a model to work: scores in Python and in files, and exports to SQL and PMML."""
