"""Loan-default counts, models and scores on Dask. Only the names in `__all__` are public."""

import lazy_loader

__version__ = "0.4.0"

# Names load on first use, so that `--help` and starting workers import only what they need.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
