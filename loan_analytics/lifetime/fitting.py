"""Fit the hazards of default and of repayment. Workers import it, so it needs no scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve_banded, cholesky_banded

from loan_analytics.binning.bins import Binning, BinNumbers, Bins
from loan_analytics.binning.fitting import learn_binning
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks
from loan_analytics.core.columns import LABEL, TIME_AT_RISK
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import warn
from loan_analytics.lifetime.curves import AGES, AgeCounts, Lifetimes, count_ages
from loan_analytics.lifetime.hazards import Hazard, Hazards
from loan_analytics.models.binned_rows import (
    BinnedRows,
    Design,
    Sums,
    admit_features,
    bin_numbers,
    select_columns,
)
from loan_analytics.models.cards import AdditiveModel, Scale

# A smooth hazard by age, by Whittaker-Henderson graduation of Poisson counts.

HELD_MONTHS = 12  # beyond the evidence, the hazard is the average of its last so many months
_SMOOTHNESS = 10 ** np.arange(5, -1.1, -0.5)
_TENSION = 1 / 12**2  # so that where there are no events, a trend levels off in about a year
_MOST_STEPS = 100


def smooth_hazard(events: np.ndarray, exposure: np.ndarray, last: int) -> np.ndarray:
    """The events for each unit of exposure at every age, given the `last` age of the evidence.

    Before any loan was seen, it is that of the first age seen; but no loan ends at age 0 unless
    some were seen then.
    """
    first = int(np.flatnonzero(exposure > 0)[0])
    hazard = np.zeros(len(events))
    hazard[first : last + 1] = _graduate(events[first : last + 1], exposure[first : last + 1])
    hazard[1:first] = hazard[first]
    recent = slice(max(first, last + 1 - HELD_MONTHS), last + 1)
    expected = hazard[recent] @ exposure[recent] + events[last + 1 :].sum()
    hazard[last + 1 :] = expected / exposure[recent.start :].sum()
    return hazard


def _graduate(events: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Penalise the log hazard's bends and slopes, at the greatest marginal likelihood."""
    if len(events) < 3 or not events.any():
        return np.full(len(events), events.sum() / exposure.sum())
    bends, slopes = (np.diff(np.eye(len(events)), order, axis=0) for order in (2, 1))
    roughness = bends.T @ bends + _TENSION * slopes.T @ slopes
    bands = np.array([np.pad(roughness.diagonal(k), (k, 0)) for k in (2, 1, 0)])
    log_hazard = np.full(len(events), np.log(events.sum() / exposure.sum()))
    best, greatest = log_hazard, -np.inf
    for weight in _SMOOTHNESS:
        for _ in range(_MOST_STEPS):
            expected = exposure * np.exp(log_hazard)
            hessian = weight * bands
            hessian[-1] += expected
            root = cholesky_banded(hessian)
            gradient = events - expected - weight * (roughness @ log_hazard)
            step = cho_solve_banded((root, False), gradient)
            log_hazard = log_hazard + step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-6:
                break
        likelihood = events @ log_hazard - exposure @ np.exp(log_hazard)
        likelihood -= weight * (log_hazard @ roughness @ log_hazard) / 2
        likelihood += (len(events) - 1) * np.log(weight) / 2 - np.log(root[-1]).sum()  # Laplace
        if likelihood > greatest:
            best, greatest = log_hazard, likelihood
    return np.exp(best)


# Cox regression with Breslow's ties, on binned rows. A pass never expands a loan into months.

_CACHED_ROWS = 16_384


@dataclass(frozen=True, eq=False, kw_only=True)
class CoxRows(BinnedRows):
    """The label says whether a loan ended in the event at hand."""

    events: np.ndarray  # by age
    baseline: np.ndarray  # the hazard by age at the latest pass, which the next Hessian uses

    @classmethod
    def from_lifetimes(
        cls, raw: Rows, events: np.ndarray, at_risk: np.ndarray, binning: Binning
    ) -> "CoxRows":
        rows, baseline = BinnedRows.from_raw(raw, binning), events / at_risk.clip(1)
        return cls(binning, raw, rows.used, rows.codes, events=events, baseline=baseline)

    def sums_at(self, design: Design, point: np.ndarray) -> Sums:
        """Give the sums of the partial likelihood. Its baseline leaves the intercept idle."""
        count = partial(_risk_set_sums, design, np.append(0, point[1:]), self.baseline)
        observed, by_age, products = tally(count, self.codes)
        ages = np.flatnonzero(self.events)
        events, exposure, sums = self.events[ages], by_age[0, ages], by_age[:, ages]
        loss = events @ np.log(exposure / events) - observed[1:] @ point[1:]
        gradient = sums @ (events / exposure) - observed
        hessian = products - (sums * self.baseline[ages] / exposure) @ sums.T
        hessian *= events.sum() / products[0, 0]
        hessian[0, 0] = 1
        self.baseline[ages] = events / exposure
        return float(loss), gradient, hessian


def _risk_set_sums(
    design: Design, point: np.ndarray, baseline: np.ndarray, block: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sums of the inputs: of the events; at each age, by hazard ratio; and of their products."""
    inputs_of, lifetimes = design(block), Lifetimes.from_block(block)
    observed, by_age = np.zeros(len(point)), np.zeros((len(point), AGES))
    products = np.zeros((len(point), len(point)))
    for start in range(0, len(block), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        inputs, loans = inputs_of(part), lifetimes.rows(part)
        weighted = inputs * np.exp(point @ inputs)
        observed += inputs @ loans.label
        by_age += [loans.sum_at_risk(values) for values in weighted]
        products += (weighted * loans.sum_over_ages(baseline)) @ inputs.T
    return observed, by_age, products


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
    """Add up, at each age, the hazard ratios of the loans at risk."""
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
    """Count the months that loans were followed, with their squares, in all and by bin."""
    loans, numbers = Lifetimes.from_block(block), bin_numbers(block, len(bins))
    months = (loans.age - loans.entry).astype(float)
    by_bin = {
        place: np.array([np.bincount(numbers[place], w, len(bins[place])) for w in (None, months)])
        for place in places
    }
    return np.array([len(months), months.sum(), months @ months]), by_bin
