"""How a lifetime model does on the test loans: by age, by band of score, and at each horizon."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.cluster.partitions import Rows, add_up, tally
from loan_analytics.core.columns import ID
from loan_analytics.core.notes import warn
from loan_analytics.counts.outcomes import Z95, cumulative_incidence
from loan_analytics.evaluation.risk_counts import FINE, RiskCounts
from loan_analytics.evaluation.stability import ColumnBaseline
from loan_analytics.jobs.scoring import unfamiliar_columns
from loan_analytics.lifetime.curves import AGES, AgeCounts, Lifetimes
from loan_analytics.lifetime.hazards import BALANCE, Hazards

_HORIZONS = (6, 12, 24, 36, 48, 60, 84, 120)
_BANDS = 5
_AGE_RANGES = 3


class _Band(NamedTuple):
    counts: AgeCounts
    predicted: np.ndarray  # by age: the defaults, and the repayments, of the loans at risk


def tables_on(test: Rows, hazards: Hazards) -> dict[str, pd.DataFrame]:
    scores, since_entry, moments = tally(partial(_count_scores, hazards), test)
    longest = since_entry.evidence()[1]
    horizons = [months for months in _HORIZONS if months <= longest] or [longest]
    limits = scores.risks[scores.band_ends(_BANDS)[:-1]]
    bands, by_horizon = tally(partial(_count_bands, hazards, limits, horizons), test)
    named = {"all": add_up(bands)} | {str(n): band for n, band in enumerate(bands, 1)}
    warn(named["all"].counts.thin_start_warning("the test loans, by age,"))
    curves = pd.concat({name: _curves(band) for name, band in named.items()}, names=["band"])
    return {
        "curves": curves.reset_index("band").reset_index(drop=True),
        "horizons": _horizons(since_entry, horizons, by_horizon),
        "fading": _fading(named["all"].counts.defaults, moments),
    }


def _count_scores(hazards: Hazards, block: pd.DataFrame) -> tuple[RiskCounts, AgeCounts, Any]:
    """The spread of the scores, counts by the months since entry, and the sums for `_fading`."""
    loans, scores = Lifetimes.from_block(block), hazards.default.log_ratios(BinNumbers(block))
    since_entry = Lifetimes(0 * loans.entry, loans.age - loans.entry, loans.label)
    moments = [loans.sum_at_risk(np.exp(scores) * scores**power) for power in range(3)]
    moments.append(np.bincount(loans.age, scores * (loans.label == 1), AGES))
    spread = RiskCounts.from_risks(expit(scores), np.zeros(len(block)), most_cells=FINE)
    return spread, since_entry.counts(), np.array(moments)


def _count_bands(
    hazards: Hazards, limits: np.ndarray, horizons: list[int], block: pd.DataFrame
) -> tuple[list[_Band], list[RiskCounts]]:
    loans, found = Lifetimes.from_block(block), BinNumbers(block)
    ratios, baselines = hazards.of_loans(found)
    places = np.searchsorted(limits, expit(hazards.default.log_ratios(found)))
    bands = []
    for place in range(len(limits) + 1):
        own = loans.rows(places == place)
        exposure = [own.sum_at_risk(ratio) for ratio in ratios[places == place].T]
        bands.append(_Band(own.counts(), baselines.T * exposure))
    by_horizon, followed = [], loans.age - loans.entry
    risks = hazards.risks(found, loans.entry, np.array(horizons) + 1)  # the month of entry too
    for months, risk in zip(horizons, risks.T, strict=True):
        labels = np.where(followed == months, np.nan_to_num(loans.label), loans.label)
        labels[followed > months] = 0
        by_horizon.append(RiskCounts.from_risks(risk, labels, most_cells=FINE))
    return bands, by_horizon


def _curves(band: _Band) -> pd.DataFrame:
    """The predicted curves are the observed ones, with predicted events in place of real ones."""
    at_risk, defaults, repaid = band.counts
    predicted_defaults = band.predicted[0].clip(0, at_risk)
    predicted_repaid = band.predicted[1].clip(0, at_risk - predicted_defaults)
    default, repayment = band.counts.curve(), cumulative_incidence(at_risk, repaid, defaults)
    predicted = predicted_defaults, predicted_repaid
    default["predicted"] = cumulative_incidence(at_risk, *predicted)["incidence"]
    repayment["predicted"] = cumulative_incidence(at_risk, *predicted[::-1])["incidence"]
    return default.join(repayment.add_prefix("repayment_"))


def _horizons(
    since_entry: AgeCounts, horizons: list[int], by_horizon: list[RiskCounts]
) -> pd.DataFrame:
    """The mean risk is of all loans, and the AUC of those whose outcome is known by then."""
    lines, curve = [], since_entry.curve()
    for months, counts in zip(horizons, by_horizon, strict=True):
        ranks = counts.goods.any() and counts.bads.any()
        line = {
            "months": months,
            "known": int(counts.known.sum()),
            "defaults": int(counts.bads.sum()),
            "auc": counts.auc() if ranks else np.nan,
            "mean_risk": np.average(counts.risks, weights=counts.outcomes.total),
        }
        lines.append(line | curve.loc[months, ["incidence", "low", "high"]].to_dict())
    return pd.DataFrame(lines)


def _fading(defaults: np.ndarray, moments: np.ndarray) -> pd.DataFrame:
    """The score's slope in ranges of age, from Schoenfeld's residuals. The model has 1 in each."""
    ages = np.flatnonzero(defaults)
    events, (exposure, scores, squares, observed) = defaults[ages], moments[:, ages]
    residuals = observed - events * scores / exposure
    information = events * (squares / exposure - (scores / exposure) ** 2)
    ranges = (np.cumsum(events) - events / 2) * _AGE_RANGES // events.sum()
    lines = []
    for own in (ranges == each for each in np.unique(ranges)):
        if (known := information[own].sum()) > 1e-6:
            slope, reach = 1 + residuals[own].sum() / known, Z95 / np.sqrt(known)
            first, last = ages[own][[0, -1]]
            lines.append([first, last, events[own].sum(), slope, slope - reach, slope + reach])
    return pd.DataFrame(lines, columns=["age_from", "age_to", "defaults", "slope", "low", "high"])


# Forecast one block of loans. Workers import it, so it needs no scikit-learn.


class BookTotals(NamedTuple):
    loans: int
    balance: float
    unfamiliar: int
    months: np.ndarray


def forecast_block(
    hazards: Hazards, stress: float, block: pd.DataFrame
) -> tuple[pd.DataFrame, BookTotals]:
    found = BinNumbers(block)
    loans, months = hazards.losses(found, stress)
    columns = [ColumnBaseline.from_binned(column) for column in hazards.columns_in_use()]
    loans["unfamiliar"] = unfamiliar_columns(columns, found)[0]
    if ID in block:
        loans.insert(0, ID, block[ID].array)
    unfamiliar = int(loans["unfamiliar"].count())
    return loans, BookTotals(len(block), float(block[BALANCE].sum()), unfamiliar, months)


def loans_of(forecast: tuple[pd.DataFrame, BookTotals]) -> pd.DataFrame:
    return forecast[0]


def totals_of(forecast: tuple[pd.DataFrame, BookTotals]) -> BookTotals:
    return forecast[1]
