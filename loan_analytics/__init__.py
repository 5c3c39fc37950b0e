"""Loan-default counts, models and scores on Dask. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loan_analytics.binning.woe_binner import WoEBinner
    from loan_analytics.book.counts import default_counts, weekday_counts
    from loan_analytics.book.labels import label_defaults
    from loan_analytics.book.min_max_scaler import MinMaxScaler
    from loan_analytics.book.rates import default_rates
    from loan_analytics.book.split import train_test_split
    from loan_analytics.cluster.connection import connect
    from loan_analytics.errors import InputError
    from loan_analytics.evaluation.metrics import evaluate
    from loan_analytics.evaluation.stability import stability
    from loan_analytics.jobs.study.recipe import run_study
    from loan_analytics.modelfile.saving import load_model, save_model
    from loan_analytics.models.additive.binned_bayes import BinnedBayes
    from loan_analytics.models.additive.scorecard import Scorecard
    from loan_analytics.models.neighbours.knn import KNNClassifier
    from loan_analytics.models.neighbours.risk_knn import RiskKNN
    from loan_analytics.models.text.naive_bayes import NaiveBayes
    from loan_analytics.reading.documents import read_documents
    from loan_analytics.reading.loans import read_loans
    from loan_analytics.reading.synthetic import make_loans

__version__ = "0.1.0"

__all__ = [
    "BinnedBayes",
    "InputError",
    "KNNClassifier",
    "MinMaxScaler",
    "NaiveBayes",
    "RiskKNN",
    "Scorecard",
    "WoEBinner",
    "connect",
    "default_counts",
    "default_rates",
    "evaluate",
    "label_defaults",
    "load_model",
    "make_loans",
    "read_documents",
    "read_loans",
    "run_study",
    "save_model",
    "stability",
    "train_test_split",
    "weekday_counts",
]

# Names load on first use, so that `--help` and starting workers import only what they need.
_MODULES = {
    "BinnedBayes": "models.additive.binned_bayes",
    "InputError": "errors",
    "KNNClassifier": "models.neighbours.knn",
    "MinMaxScaler": "book.min_max_scaler",
    "NaiveBayes": "models.text.naive_bayes",
    "RiskKNN": "models.neighbours.risk_knn",
    "Scorecard": "models.additive.scorecard",
    "WoEBinner": "binning.woe_binner",
    "connect": "cluster.connection",
    "default_counts": "book.counts",
    "default_rates": "book.rates",
    "evaluate": "evaluation.metrics",
    "label_defaults": "book.labels",
    "load_model": "modelfile.saving",
    "make_loans": "reading.synthetic",
    "read_documents": "reading.documents",
    "read_loans": "reading.loans",
    "run_study": "jobs.study.recipe",
    "save_model": "modelfile.saving",
    "stability": "evaluation.stability",
    "train_test_split": "book.split",
    "weekday_counts": "book.counts",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
