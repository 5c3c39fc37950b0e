"""Imported, for its effect, by the process that a modelling command's workers fork from."""

import gc
import importlib

gc.disable()
for _name in (
    "reading.loans",
    "binning.fitting",
    "study.loading",
    "study.screening",
    "study.sides",
    "models.binned_rows",
    "neighbours.search",
):
    importlib.import_module(f"loan_analytics.{_name}")
importlib.import_module("loan_analytics.core.compiled").start_numba()
gc.freeze()
gc.enable()
