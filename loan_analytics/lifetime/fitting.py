"""Fit the hazards of default and of repayment. Workers import it, so it needs no scikit-learn."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.binning.fitting import learn_binning
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks
from loan_analytics.core.columns import LABEL, TIME_AT_RISK
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import warn
from loan_analytics.lifetime.baseline import smooth_hazard
from loan_analytics.lifetime.cox import CoxRows
from loan_analytics.lifetime.curves import AGES, AgeCounts, Lifetimes, count_ages
from loan_analytics.lifetime.hazards import Hazard, Hazards
from loan_analytics.models.binned_rows import bin_numbers
from loan_analytics.models.cards import Scale
from loan_analytics.models.selection import admit_features, select_columns
from loan_analytics.models.terms import AdditiveModel

# Which way a column moves the risk of default says nothing of repayment.
_RULES_ON_DEFAULT = ("trend", "blank", "other", "keep")
_HINDSIGHT = 0.5  # of the variance of the months for which loans were followed


def fit_hazards(
    rows: Rows, options: dict[str, Any], names: list[str] | None, features: set[str]
) -> Hazards:
    """`rows` has raw columns, and those that `Lifetimes` reads. `options` are the estimator's.

    `names` are the columns to bin, if not all, and `features` those that come from histories.
    """
    counts, loans = tally(count_ages, rows)
    if (defaults := counts.defaults.sum()) in (0, loans):
        raise InputError(
            f"{defaults:,} of the {loans:,} loans defaulted. A model needs some that did and some "
            "that did not. Check which label means default."
        )
    fit = partial(_fit_hazard, rows, counts, names, features)
    default = fit(1, options)
    if counts.repaid.any():
        rules = {
            name: {key: value for key, value in rule.items() if key not in _RULES_ON_DEFAULT}
            for name, rule in (options["rules"] or {}).items()
        }
        repayment = fit(0, options | {"rules": rules})
    else:
        warn("No loan was repaid, so the model takes it that none ever is. Check the label.")
        nothing = replace(default.binning, columns=[]), AdditiveModel(0.0, [])
        repayment = Hazard(*nothing, default.scale, np.zeros(AGES))
    return Hazards(default, repayment, counts.evidence())


def _fit_hazard(
    rows: Rows,
    counts: AgeCounts,
    names: list[str] | None,
    features: set[str],
    label: int,
    options: dict[str, Any],
) -> Hazard:
    events, last = counts.defaults if label else counts.repaid, counts.evidence()[1]
    # A month counts for more at an age when the event is common, or bins would reflect age.
    weights = smooth_hazard(events, counts.at_risk, last)
    weights *= counts.at_risk.sum() / (weights @ counts.at_risk)
    rows = transform_blocks(partial(_for_event, label, weights), rows)
    given = {name: options[name] for name in ("rules", "edges", "special_codes")}
    binning = learn_binning(rows, names=names, apart=features, **given)
    rows_for = partial(CoxRows.from_lifetimes, rows, events, counts.at_risk)
    binned = rows_for(admit_features(rows_for, binning, features) if features else binning)

    places, _ = select_columns(binned, options["penalty"], options["max_columns"])
    coefficients = binned.regress(options["penalty"], places).point[1:]
    log_ratio = binned.sum_of(0.0, dict(zip(places, coefficients.tolist(), strict=True)))
    scale = Scale(options["base_score"], 1, options["pdo"])
    points = (scale.whole_points_of if options["whole_points"] else scale.points_of)(log_ratio)

    bins = [column.bins for column in binned.used]
    exposure = tally(partial(_exposure, bins, scale.log_odds_of(points)), binned.codes)
    _warn_of_hindsight(bins, places, binned.codes)
    baseline = smooth_hazard(events, np.where(counts.at_risk > 0, exposure, 0), last)
    return Hazard(binned.binning, points, scale, baseline)


def _for_event(label: int, weights: np.ndarray, block: pd.DataFrame) -> pd.DataFrame:
    lifetimes = Lifetimes.from_block(block)
    ended = (lifetimes.label == label).astype(np.int8)
    return block.assign(**{LABEL: ended, TIME_AT_RISK: lifetimes.sum_over_ages(weights)})


def _exposure(bins: list[Bins], log_ratio: AdditiveModel, block: pd.DataFrame) -> np.ndarray:
    """At each age, the sum of the hazard ratios of the loans at risk."""
    found = BinNumbers(block)
    found.update(zip(bins, bin_numbers(block, len(bins)), strict=True))
    return Lifetimes.from_block(block).sum_at_risk(np.exp(log_ratio.evaluate(found)))


def _warn_of_hindsight(bins: list[Bins], places: Sequence[int], codes: Rows) -> None:
    """A remaining term gives away when a loan ended, though not how, so it passes for no leak."""
    (loans, months, squares), by_bin = tally(partial(_months_followed, bins, places), codes)
    spread = squares - months**2 / loans
    for place, (counts, sums) in by_bin.items():
        explained = (sums**2 / counts.clip(1)).sum() - months**2 / loans
        if explained > _HINDSIGHT * spread > 1e-9 * squares:
            warn(
                f"{bins[place].name!r} largely tells for how long each loan was followed. An "
                "original term may rightly do so. But if it dates from when the loan ended or was "
                "last seen, as a remaining term does, forecasts will be wrong: leave it out."
            )


def _months_followed(bins: list[Bins], places: Sequence[int], block: pd.DataFrame) -> Any:
    """Their count, sum and sum of squares; and for each column, their count and sum by bin."""
    loans, numbers = Lifetimes.from_block(block), bin_numbers(block, len(bins))
    months = (loans.age - loans.entry).astype(float)
    by_bin = {
        place: np.array([np.bincount(numbers[place], w, len(bins[place])) for w in (None, months)])
        for place in places
    }
    return np.array([len(months), months.sum(), months @ months]), by_bin
