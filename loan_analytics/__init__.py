"""Loan-default counts, models and scores on Dask. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loan_analytics.binning.woe_binner import WoEBinner as WoEBinner
    from loan_analytics.cluster.connection import connect as connect
    from loan_analytics.counting.counts import default_counts as default_counts
    from loan_analytics.counting.counts import weekday_counts as weekday_counts
    from loan_analytics.counting.lifetimes import default_curve as default_curve
    from loan_analytics.counting.rates import default_rates as default_rates
    from loan_analytics.errors import InputError as InputError
    from loan_analytics.evaluation.metrics import evaluate as evaluate
    from loan_analytics.histories.history import History as History
    from loan_analytics.jobs.scoring.applicants import score as score
    from loan_analytics.jobs.study.recipe import run_study as run_study
    from loan_analytics.jobs.validation.recipe import validate as validate
    from loan_analytics.modelfile.export import export_model as export_model
    from loan_analytics.modelfile.saving import load_model as load_model
    from loan_analytics.modelfile.saving import save_model as save_model
    from loan_analytics.models.additive.binned_bayes import BinnedBayes as BinnedBayes
    from loan_analytics.models.additive.fine.scorecard import FineScorecard as FineScorecard
    from loan_analytics.models.additive.scorecard import Scorecard as Scorecard
    from loan_analytics.models.fitted import stability as stability
    from loan_analytics.models.lifetime.forecasting import forecast as forecast
    from loan_analytics.models.lifetime.scorecard import LifetimeScorecard as LifetimeScorecard
    from loan_analytics.models.neighbours.knn import KNNClassifier as KNNClassifier
    from loan_analytics.models.neighbours.risk_knn import RiskKNN as RiskKNN
    from loan_analytics.models.recalibration import recalibrate as recalibrate
    from loan_analytics.models.text.naive_bayes import NaiveBayes as NaiveBayes
    from loan_analytics.preprocessing.min_max_scaler import MinMaxScaler as MinMaxScaler
    from loan_analytics.reading.documents import read_documents as read_documents
    from loan_analytics.reading.loans import read_loans as read_loans
    from loan_analytics.reading.synthetic import make_loans as make_loans
    from loan_analytics.splitting.split import train_test_split as train_test_split
    from loan_analytics.tapes.tape import Tape as Tape
    from loan_analytics.target import label_defaults as label_defaults

__version__ = "0.3.0"

# Names load on first use, so that `--help` and starting workers import only what they need.
_MODULES = {
    "BinnedBayes": "models.additive.binned_bayes",
    "FineScorecard": "models.additive.fine.scorecard",
    "History": "histories.history",
    "InputError": "errors",
    "KNNClassifier": "models.neighbours.knn",
    "LifetimeScorecard": "models.lifetime.scorecard",
    "MinMaxScaler": "preprocessing.min_max_scaler",
    "NaiveBayes": "models.text.naive_bayes",
    "RiskKNN": "models.neighbours.risk_knn",
    "Scorecard": "models.additive.scorecard",
    "Tape": "tapes.tape",
    "WoEBinner": "binning.woe_binner",
    "connect": "cluster.connection",
    "default_counts": "counting.counts",
    "default_curve": "counting.lifetimes",
    "default_rates": "counting.rates",
    "evaluate": "evaluation.metrics",
    "export_model": "modelfile.export",
    "forecast": "models.lifetime.forecasting",
    "label_defaults": "target",
    "load_model": "modelfile.saving",
    "make_loans": "reading.synthetic",
    "read_documents": "reading.documents",
    "read_loans": "reading.loans",
    "recalibrate": "models.recalibration",
    "run_study": "jobs.study.recipe",
    "save_model": "modelfile.saving",
    "score": "jobs.scoring.applicants",
    "stability": "models.fitted",
    "train_test_split": "splitting.split",
    "validate": "jobs.validation.recipe",
    "weekday_counts": "counting.counts",
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
