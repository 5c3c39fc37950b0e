"""`save_model` and `load_model`."""

from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import loan_analytics
from loan_analytics.columns import as_list
from loan_analytics.errors import InputError, listing
from loan_analytics.modelfile.archive import read_archive, write_archive
from loan_analytics.models.kinds import BY_CLASS
from loan_analytics.output import PathLike, whole_file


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
    kind = BY_CLASS.get(type(model).__name__)
    if kind is None or kind.estimator is not type(model):
        raise InputError(
            f"Cannot save a {type(model).__name__}. A model file holds {listing(BY_CLASS)}, and "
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
    model = BY_CLASS[described["kind"]].estimator(**described["options"])
    model._restore(described["state"])
    return model
