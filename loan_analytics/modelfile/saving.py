"""`save_model` and `load_model`."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

import loan_analytics
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.output import whole_file
from loan_analytics.core.overwriting import PathLike
from loan_analytics.core.urls import place
from loan_analytics.core.values import spell
from loan_analytics.estimators.base import check_is_fitted
from loan_analytics.modelfile.archive import MODEL_FILE, Newer, read_archive, write_archive
from loan_analytics.modelfile.contents import check_values
from loan_analytics.models.fitted import Fitted, is_pipeline
from loan_analytics.models.kinds import BY_CLASS
from loan_analytics.models.policy import Policy
from loan_analytics.scorecards.card_model import CardModel

# Bring the description of an estimator from an earlier format up to today's, a step at a time.

Described = dict[str, Any]


def migrated(described: Described, version: int) -> Described:
    for step in _STEPS[version - 1 :]:
        step(described)
    return described


def _from_version_1(described: Described) -> None:
    """Migrate version 1, which stored counts alone and measured reasons from the best bin."""
    state = described["state"]
    columns = state.get("binning", {}).get("columns", [])
    for column in columns:
        counts = np.array(column["counts"], dtype=float)
        totals = counts.sum(axis=0)
        pure = (counts == 0).any(axis=1, keepdims=True)
        shares = (counts + pure * 0.5 * totals / totals.min()) / totals
        column["woe"] = np.where(counts.any(axis=1), np.log(shares[:, 0] / shares[:, 1]), 0.0)
        column["iv"] = (counts[:, 0] / totals[0] - counts[:, 1] / totals[1]) * column["woe"]
        if column["edges"] is None and not counts[len(column["groups"])].any():
            column["rare"] = []
    tables = state.pop("log_odds", None)
    if tables is not None:
        state["terms"] = [{"column": place, "table": table} for place, table in enumerate(tables)]
    if described["kind"] == "Scorecard":
        described["options"]["reasons_against"] = "best"
        state["regression"] = [
            [column["name"], [float(np.ptp(table) / np.ptp(column["woe"])), None, None]]
            for column, table in zip(columns, tables, strict=True)
            if np.ptp(table)
        ]


# Version 3 only adds fields, but a release that ignored them would give other results.
_STEPS: list[Callable[[Described], None]] = [_from_version_1]


if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

    import loan_analytics as la

    Model: TypeAlias = (
        la.Scorecard | la.FineScorecard | la.LifetimeScorecard | la.LossScorecard | la.BinnedBayes
        | la.RiskKNN | la.KNNClassifier | la.NaiveBayes | la.WoEBinner | la.MinMaxScaler | Pipeline
    )  # fmt: skip


def save_model(
    model: Any,
    path: PathLike,
    *,
    cutoff: float | None = None,
    grades: dict[str, float] | None = None,
) -> None:
    """Save a fitted estimator of this package, or a pipeline of them, as one file with no pickle.

    A kNN model's file contains its training rows: treat it as you treat the applications.

    Parameters
    ----------
    model : estimator | Pipeline
        The fitted model.
    path : str | os.PathLike
        The file to write. It appears whole or not at all, and replaces only a saved model.
    cutoff : float, optional
        The highest risk that is approved. By default the model keeps any that it has.
    grades : dict, optional
        Each grade's highest risk, as in ``{"A": 0.05, "B": 1}``. The same default applies.

    Examples
    --------
    >>> import tempfile
    >>> from loan_analytics import Scorecard, score
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> card = Scorecard().fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(card, f"{folder}/card.model", cutoff=0.2)
    ...     score(load_model(f"{folder}/card.model"), {"home": "own"})["decision"]
    'approve'
    """
    if cutoff is not None or grades is not None:
        fitted = Fitted(model)
        given = {"cutoff": cutoff, "grades": grades}
        policy = dict(fitted.policy) | {key: v for key, v in given.items() if v is not None}
        model = fitted.with_policy(policy=Policy.given(policy))
    described = _describe(model)
    with whole_file(path, MODEL_FILE) as draft:
        write_archive(draft, described, loan_analytics.__version__)


def load_model(path: PathLike) -> "Model":
    """Load a model that this or any earlier release saved. It runs no code from the file.

    Parameters
    ----------
    path : str | os.PathLike
        A file that `save_model` or the command `run` wrote.

    Returns
    -------
    estimator | Pipeline
        The fitted model, with any cut-off and grades that were saved with it.

    Raises
    ------
    InputError
        If the file is missing or damaged, makes no sense, or needs a later release.

    Examples
    --------
    >>> import tempfile
    >>> from loan_analytics import MinMaxScaler
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_model(MinMaxScaler().fit([[10], [30]]), f"{folder}/scaler.model")
    ...     load_model(f"{folder}/scaler.model").transform([[15]])
    array([[0.25]])
    """
    with read_archive(place(path)) as (described, version):
        return _rebuild(described, version)


def load_for_scoring(path: PathLike) -> Any:
    """Load a model, but a card as a `CardModel`, which needs no scikit-learn."""
    with read_archive(place(path)) as (described, version):
        return _rebuild(described, version, bare_card=True)


def _describe(model: Any) -> dict[str, Any]:
    if is_pipeline(model):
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
    options = _plain(vars(model._fitted_with))
    return {"kind": type(model).__name__, "options": options, "state": model._state()}


def _plain(value: Any) -> Any:
    """Put an option as JSON can hold it, whatever containers and numbers it was given in."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if pd.api.types.is_list_like(value):
        return [_plain(each) for each in value]
    return value if value is None or isinstance(value, int | float | np.generic) else spell(value)


def _rebuild(described: dict[str, Any], version: int, bare_card: bool = False) -> Any:
    kind = described["kind"]
    if kind == "Pipeline":
        from sklearn.pipeline import Pipeline

        if not described["steps"]:
            raise ValueError("a pipeline without steps")
        return Pipeline([(name, _rebuild(step, version)) for name, step in described["steps"]])
    if kind.isidentifier() and kind not in BY_CLASS:
        raise Newer(f"a model of the kind {kind[:80]!r}, which is newer than this release")
    options = migrated(described, version)["options"]
    if bare_card and (own := BY_CLASS[kind].beyond_card) is not None:
        estimator, options = CardModel, {name: options[name] for name in options.keys() - own}
    else:
        estimator = BY_CLASS[kind].estimator
    if unknown := options.keys() - signature(estimator).parameters.keys():
        raise Newer(f"the option {listing(sorted(unknown))}, which is newer than this release")
    check_values(options, described["state"])
    model = estimator(**options)
    model._restore(described["state"])
    return model
