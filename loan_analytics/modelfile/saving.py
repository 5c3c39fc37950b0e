"""`save_model` and `load_model`."""

from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import loan_analytics
from loan_analytics.binning.woe_binner import WoEBinner
from loan_analytics.book.min_max_scaler import MinMaxScaler
from loan_analytics.columns import as_list
from loan_analytics.errors import InputError, listing
from loan_analytics.modelfile.archive import read_archive, write_archive
from loan_analytics.models.additive.binned_bayes import BinnedBayes
from loan_analytics.models.additive.scorecard import Scorecard
from loan_analytics.models.neighbours.knn import KNNClassifier
from loan_analytics.models.neighbours.risk_knn import RiskKNN
from loan_analytics.models.text.naive_bayes import NaiveBayes
from loan_analytics.output import PathLike, whole_file

_KINDS = {
    kind.__name__: kind
    for kind in (
        MinMaxScaler,
        WoEBinner,
        KNNClassifier,
        NaiveBayes,
        Scorecard,
        RiskKNN,
        BinnedBayes,
    )
}


def save_model(model: Any, path: PathLike) -> None:
    """Save a fitted estimator of this package, or a pipeline of them, as one file with no pickle.

    A kNN model's file contains its training rows: treat it as you treat the applications.
    """
    described = _describe(model)
    with whole_file(path) as draft:
        write_archive(draft, described, loan_analytics.__version__)


def load_model(path: PathLike) -> Any:
    """Load a model that this or any earlier release saved. It runs no code from the file."""
    with read_archive(Path(path)) as described:
        return _rebuild(described)


def _describe(model: Any) -> dict[str, Any]:
    if isinstance(model, Pipeline):
        steps = [
            [name, _describe(step)]
            for name, step in model.steps
            if step not in (None, "passthrough")
        ]
        return {"kind": "Pipeline", "steps": steps}
    if type(model) not in _KINDS.values():
        raise InputError(
            f"Cannot save a {type(model).__name__}. A model file holds {listing(_KINDS)}, and "
            "pipelines of them."
        )
    try:
        check_is_fitted(model)
    except ValueError:
        raise InputError(f"This {type(model).__name__} is not fitted. Call fit first.") from None
    options = {
        name: {column: as_list(each) for column, each in value.items()}
        if isinstance(value, dict)
        else value
        for name, value in model.get_params().items()
    }
    return {"kind": type(model).__name__, "options": options, "state": model._state()}


def _rebuild(described: dict[str, Any]) -> Any:
    if described["kind"] == "Pipeline":
        return Pipeline([(name, _rebuild(step)) for name, step in described["steps"]])
    model = _KINDS[described["kind"]](**described["options"])
    model._restore(described["state"])
    return model
