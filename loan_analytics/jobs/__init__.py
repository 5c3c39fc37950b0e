"""One recipe for each command. A job's `options.py` imports nothing slow."""
