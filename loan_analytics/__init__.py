"""Loan-default counts, models and scores on Dask. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loan_analytics.cluster.connection import connect
    from loan_analytics.errors import InputError
    from loan_analytics.evaluation.metrics import evaluate
    from loan_analytics.evaluation.stability import stability
    from loan_analytics.features.counts import default_counts, weekday_counts
    from loan_analytics.features.labels import label_defaults
    from loan_analytics.features.rates import default_rates
    from loan_analytics.features.scaler import MinMaxScaler
    from loan_analytics.features.split import train_test_split
    from loan_analytics.features.woe import WoEBinner
    from loan_analytics.models.binned_bayes import BinnedBayes
    from loan_analytics.models.knn import KNNClassifier
    from loan_analytics.models.naive_bayes import NaiveBayes
    from loan_analytics.models.risk_knn import RiskKNN
    from loan_analytics.models.saving import load_model, save_model
    from loan_analytics.models.scorecard import Scorecard
    from loan_analytics.reading.documents import read_documents
    from loan_analytics.reading.loans import read_loans
    from loan_analytics.reading.synthetic import make_loans
    from loan_analytics.study.recipe import run_study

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
    "BinnedBayes": "models.binned_bayes",
    "InputError": "errors",
    "KNNClassifier": "models.knn",
    "MinMaxScaler": "features.scaler",
    "NaiveBayes": "models.naive_bayes",
    "RiskKNN": "models.risk_knn",
    "Scorecard": "models.scorecard",
    "WoEBinner": "features.woe",
    "connect": "cluster.connection",
    "default_counts": "features.counts",
    "default_rates": "features.rates",
    "evaluate": "evaluation.metrics",
    "label_defaults": "features.labels",
    "load_model": "models.saving",
    "make_loans": "reading.synthetic",
    "read_documents": "reading.documents",
    "read_loans": "reading.loans",
    "run_study": "study.recipe",
    "save_model": "models.saving",
    "stability": "evaluation.stability",
    "train_test_split": "features.split",
    "weekday_counts": "features.counts",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
