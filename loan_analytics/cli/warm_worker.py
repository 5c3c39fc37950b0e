"""Imported, for its effect, by the process that a modelling command's workers fork from."""

import gc
import importlib

gc.disable()
for _name in (
    "reading.loans",
    "binning.fitting",
    "jobs.study.loading",
    "jobs.study.screening",
    "jobs.study.sides",
    "models.binned_rows",
    "models.neighbours.votes",
):
    importlib.import_module(f"loan_analytics.{_name}")
# Numba takes a second to set itself up, on its first call.
_heap = importlib.import_module("loan_analytics.models.neighbours.kernels.heap")
_heap.sort_heaps(*_heap.empty_heaps(0, 1))
gc.freeze()
gc.enable()
