"""`score`."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import is_
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from loan_analytics.cluster.partitions import transform_blocks
from loan_analytics.columns import find_columns
from loan_analytics.errors import InputError, check_share
from loan_analytics.jobs.scoring.blocks import Scorer
from loan_analytics.jobs.scoring.frames import rows_for, scorer_of, with_cutoff
from loan_analytics.jobs.scoring.one_row import RowScorer
from loan_analytics.models.fitted import Fitted


@dataclass(frozen=True)
class _Compiled:
    """It must not refer to its model, which would then never be freed."""

    parts: list[Any]  # of the model, when this was made
    columns: list[str]
    blocks: Scorer
    one_row: RowScorer | None


# Kept beside the models, and not on them, where pickling and scikit-learn's checks would see it.
_COMPILED: WeakKeyDictionary[Any, _Compiled] = WeakKeyDictionary()


def score(model: Any, applications: Any, *, cutoff: float | None = None) -> Any:
    """What the command `score` writes, without the id: a dict for a dict, and a frame for a frame.

    A dask frame gives a lazy one. `cutoff` takes the place of any that is stored with the model.

    Examples
    --------
    >>> from loan_analytics import Scorecard
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> card = Scorecard(whole_points=True).fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
    >>> answer = score(card, {"home": "Rent"}, cutoff=0.2)
    >>> answer["points"], answer["decision"], answer["reason_1"]
    (502.0, 'decline', 'home')
    """
    if cutoff is not None:
        check_share("cutoff", cutoff)
    compiled = _compiled(model)
    if isinstance(applications, Mapping):
        if compiled.one_row is not None:
            return compiled.one_row(applications, cutoff)
        keys = find_columns(applications, compiled.columns)
        frame = pd.DataFrame({key: [applications[key]] for key in keys})
        (results,) = score(model, frame, cutoff=cutoff).to_dict("records")
        return {name: None if pd.isna(value) else value for name, value in results.items()}
    if isinstance(applications, pd.Series):
        return pd.Series(score(model, dict(applications), cutoff=cutoff), name=applications.name)
    if isinstance(applications, list | str) or hasattr(applications, "__fspath__"):
        raise InputError(
            f"applications must be a dict or a frame, not a {type(applications).__name__}. Use "
            "pandas.DataFrame(rows) for a list, and read_loans(path) for a file."
        )
    scorer = with_cutoff(compiled.blocks, cutoff)
    return transform_blocks(scorer.scores, rows_for(scorer, Fitted(model), applications))


def _compiled(model: Any) -> _Compiled:
    """Fitting, set_params and recalibration all replace attributes, which shows here."""
    if not isinstance(model, BaseEstimator):
        raise InputError(
            f"model must be a fitted model, not a {type(model).__name__}. load_model(path) "
            "reads one from its file."
        )
    parts, known = _parts(model), _COMPILED.get(model)
    if known is None or len(parts) != len(known.parts) or not all(map(is_, parts, known.parts)):
        fitted = Fitted(model)
        inputs, scorer = fitted.inputs, scorer_of(fitted)
        one_row = RowScorer(scorer, scorer.log_odds, inputs) if scorer.log_odds else None
        known = _COMPILED[model] = _Compiled(parts, inputs.columns, scorer, one_row)
    return known


def _parts(model: Any) -> list[Any]:
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps for part in (step, *_parts(step))]
    return list(getattr(model, "__dict__", {}).values())
