"""`FineScorecard`: a logistic additive model with smoothing priors. Start at `fitting.py`."""
