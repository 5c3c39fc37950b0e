"""`FineScorecard`. Start at `fitting.py`."""
