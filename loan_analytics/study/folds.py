"""Cross-validate on the training rows. Each fold learns its own bins and chooses its columns."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import collect_notes
from loan_analytics.core.progress import step
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import Kind
from loan_analytics.split.hashing import draws, keys_of
from loan_analytics.study.counting import ColumnRoles
from loan_analytics.study.fitting import Fitter
from loan_analytics.study.holdout import Holdout, Tested
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions


def cross_validate(
    train: Subset, kinds: list[Kind], fitter_for: Callable[[Subset], Fitter], options: StudyOptions
) -> list[Tested]:
    """Each fold's rows, with the risks that the models of the other folds give them."""
    found, folds = [], options.folds or 0
    for fold in range(folds):
        # The notes of a fold would repeat those of the study.
        with step(f"Fold {fold + 1} of {folds}"), collect_notes():
            in_fold = partial(_in_fold, fold, folds, options.seed)
            others, own = train.divided(options.split_key, in_fold)
            holdout = Holdout.from_rows(own, ColumnRoles.from_options(options))
            _check_outcomes(holdout, folds)
            fitter, risks = fitter_for(others), {}
            for kind in kinds:
                model = Fitted(fitter.fit(kind))
                risks[kind.name] = holdout.risks(model)
                model.free_workers()
            found.append(Tested(holdout, risks))
    return found


def _in_fold(fold: int, folds: int, seed: int, keys: pd.Series) -> np.ndarray:
    # Another seed than the split's, whose low draws have all gone to the test rows.
    return np.floor(draws(keys_of(keys), seed + 1) * folds) == fold


def _check_outcomes(holdout: Holdout, folds: int) -> None:
    labels = (batch.without_zero_weights().labels for batch in holdout.batches())
    rows = sum((np.bincount(each, minlength=2) for each in labels), np.zeros(2, int))
    if rows.min() < 2:
        raise InputError(
            f"One of the {folds} folds has {rows[0]:,} repaid and {rows[1]:,} defaulted loans, and "
            "an AUC needs two of each. Use fewer folds (--folds)."
        )
