"""Loan-default counts, models and scores on Dask. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loan_analytics.bayes.binned_bayes import BinnedBayes as BinnedBayes
    from loan_analytics.bayes.documents import read_documents as read_documents
    from loan_analytics.bayes.job import run_bayes as run_bayes
    from loan_analytics.bayes.naive_bayes import NaiveBayes as NaiveBayes
    from loan_analytics.binning.woe_binner import WoEBinner as WoEBinner
    from loan_analytics.cluster.connection import connect as connect
    from loan_analytics.core.errors import InputError as InputError
    from loan_analytics.core.errors import InputWarning as InputWarning
    from loan_analytics.counts.census import default_counts as default_counts
    from loan_analytics.counts.census import default_rates as default_rates
    from loan_analytics.counts.census import weekday_counts as weekday_counts
    from loan_analytics.counts.labels import label_defaults as label_defaults
    from loan_analytics.deploy.export import export_model as export_model
    from loan_analytics.deploy.score import score as score
    from loan_analytics.evaluation.metrics import evaluate as evaluate
    from loan_analytics.histories.history import History as History
    from loan_analytics.jobs.result import Result as Result
    from loan_analytics.lifetime.curves import default_curve as default_curve
    from loan_analytics.lifetime.economy import Driver as Driver
    from loan_analytics.lifetime.forecast import forecast as forecast
    from loan_analytics.lifetime.forecast import run_forecast as run_forecast
    from loan_analytics.lifetime.job import run_lifetime as run_lifetime
    from loan_analytics.lifetime.pricing import price as price
    from loan_analytics.lifetime.pricing import run_price as run_price
    from loan_analytics.lifetime.scorecard import LifetimeScorecard as LifetimeScorecard
    from loan_analytics.lifetime.scorecard import LossScorecard as LossScorecard
    from loan_analytics.modelfile.saving import load_model as load_model
    from loan_analytics.modelfile.saving import save_model as save_model
    from loan_analytics.models.fitted import recalibrate as recalibrate
    from loan_analytics.models.fitted import stability as stability
    from loan_analytics.neighbours.knn import KNNClassifier as KNNClassifier
    from loan_analytics.neighbours.risk_knn import RiskKNN as RiskKNN
    from loan_analytics.reading.loans import read_loans as read_loans
    from loan_analytics.reading.synthetic import make_loans as make_loans
    from loan_analytics.scaling.scaler import MinMaxScaler as MinMaxScaler
    from loan_analytics.scorecards.fine_scorecard import FineScorecard as FineScorecard
    from loan_analytics.scorecards.scorecard import Scorecard as Scorecard
    from loan_analytics.split import train_test_split as train_test_split
    from loan_analytics.study.job import run_study as run_study
    from loan_analytics.tapes.job import run_portfolio as run_portfolio
    from loan_analytics.tapes.tape import Tape as Tape
    from loan_analytics.validation.job import validate as validate

__version__ = "0.3.0"

# Names load on first use, so that `--help` and starting workers import only what they need.
_MODULES = {
    "BinnedBayes": "bayes.binned_bayes",
    "Driver": "lifetime.economy",
    "FineScorecard": "scorecards.fine_scorecard",
    "History": "histories.history",
    "InputError": "core.errors",
    "InputWarning": "core.errors",
    "KNNClassifier": "neighbours.knn",
    "LifetimeScorecard": "lifetime.scorecard",
    "LossScorecard": "lifetime.scorecard",
    "MinMaxScaler": "scaling.scaler",
    "NaiveBayes": "bayes.naive_bayes",
    "Result": "jobs.result",
    "RiskKNN": "neighbours.risk_knn",
    "Scorecard": "scorecards.scorecard",
    "Tape": "tapes.tape",
    "WoEBinner": "binning.woe_binner",
    "connect": "cluster.connection",
    "default_counts": "counts.census",
    "default_curve": "lifetime.curves",
    "default_rates": "counts.census",
    "evaluate": "evaluation.metrics",
    "export_model": "deploy.export",
    "forecast": "lifetime.forecast",
    "label_defaults": "counts.labels",
    "load_model": "modelfile.saving",
    "make_loans": "reading.synthetic",
    "price": "lifetime.pricing",
    "read_documents": "bayes.documents",
    "read_loans": "reading.loans",
    "recalibrate": "models.fitted",
    "run_bayes": "bayes.job",
    "run_forecast": "lifetime.forecast",
    "run_lifetime": "lifetime.job",
    "run_portfolio": "tapes.job",
    "run_price": "lifetime.pricing",
    "run_study": "study.job",
    "save_model": "modelfile.saving",
    "score": "deploy.score",
    "stability": "models.fitted",
    "train_test_split": "split",
    "validate": "validation.job",
    "weekday_counts": "counts.census",
}


if not TYPE_CHECKING:  # so that a checker knows which names there are
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*_MODULES, "__version__"])
