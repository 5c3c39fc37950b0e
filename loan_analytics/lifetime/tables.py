"""How a lifetime model does: by age, band of score and horizon, by year, and in a back-test."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.cluster.partitions import Rows, add_up, tally, transform_blocks
from loan_analytics.core.columns import AGE, ENTRY, FIRST_MONTH, LABEL
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import collect_notes
from loan_analytics.core.progress import step
from loan_analytics.counts.outcomes import Z95, cumulative_incidence
from loan_analytics.evaluation.risk_counts import FINE, RiskCounts
from loan_analytics.histories.choosing import naming
from loan_analytics.lifetime.curves import AGES, EXPOSURE, LOST, AgeCounts, Lifetimes
from loan_analytics.lifetime.economy import Paths
from loan_analytics.lifetime.fitting import HazardFitter
from loan_analytics.lifetime.hazards import Hazards
from loan_analytics.reading.dates import period_label

_HORIZONS = (6, 12, 24, 36, 48, 60, 84, 120)
_BACKTESTED = (12, 24, 36)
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
    curves = pd.concat({name: _curves(band) for name, band in named.items()}, names=["band"])
    return {
        "curves": curves.reset_index("band").reset_index(drop=True),
        "horizons": _horizons(since_entry, horizons, by_horizon),
        "fading": _fading(named["all"].counts.defaults, moments),
    }


def _count_scores(hazards: Hazards, block: pd.DataFrame) -> tuple[RiskCounts, AgeCounts, Any]:
    """Count the scores' spread, the months since entry, and the sums for `_fading`."""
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
    f, economy = hazards.followed(found), hazards.economy
    paths = economy.paths(block, loans.entry, loans.age)
    multipliers = economy.multipliers(paths)
    places = np.searchsorted(limits, expit(hazards.default.log_ratios(found)))
    bands = []
    for place in range(len(limits) + 1):
        own = places == place
        defaults = f.default * loans.exposure(f.ratios[:, 0] * own, paths, multipliers[..., 0])[0]
        repaid = (
            f.maturity
            * loans._replace(entry=np.maximum(loans.entry, f.term))
            .rows(own & (loans.age >= f.term))
            .sum_at_risk()
        )
        early = loans._replace(age=np.minimum(loans.age, f.term - 1).clip(loans.entry))
        for term_class, baseline in enumerate(f.repayment):
            ratios = f.ratios[:, 1] * (own & (f.term_class == term_class) & (loans.entry < f.term))
            repaid += baseline * early.exposure(ratios, paths, multipliers[..., 1])[0]
        bands.append(_Band(loans.rows(own).counts(), np.array([defaults, repaid])))
    by_horizon, followed = [], loans.age - loans.entry
    # The month of entry counts too. A horizon may reach beyond the drivers' last month.
    risks = hazards.risks(
        found, loans.entry, np.array(horizons) + 1, replace(economy, reversion=24)
    )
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
    """Give the score's slope in ranges of age, from Schoenfeld's residuals. The model's is 1."""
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


def of_model(hazards: Hazards) -> dict[str, pd.DataFrame]:
    tables = {"lifetime-scorecard": hazards.table(), "baselines": hazards.baselines()}
    if hazards.economy.drivers:
        tables["drivers"] = hazards.economy.table()
    return tables | ({"loss-scorecard": hazards.loss.table()} if hazards.loss else {})


def by_year(loans: Rows, hazards: Hazards) -> pd.DataFrame:
    """Set each calendar year's defaults beside those predicted for the loans then at risk."""
    months = tally(partial(_count_months, hazards), loans)
    return months.groupby(months.index // 12).sum().rename_axis("year").reset_index()


def _count_months(hazards: Hazards, block: pd.DataFrame) -> pd.DataFrame:
    loans, starts = Lifetimes.from_block(block), block[FIRST_MONTH].to_numpy(np.intp)
    if not len(block):
        return pd.DataFrame({"defaults": np.zeros(0, int), "predicted": np.zeros(0)})
    first, ends = (starts + loans.entry).min(), starts + loans.age
    paths = hazards.economy.paths(block, loans.entry, loans.age)
    if not hazards.economy.drivers:
        paths = Paths(paths.group, starts - first, np.zeros((1, ends.max() - first + 1, 0)))
    ratios = np.exp(hazards.default.log_ratios(BinNumbers(block)))
    multipliers = hazards.economy.multipliers(paths)[..., 0]
    predicted = loans.exposure(ratios, paths, multipliers, hazards.default.baseline)[1].sum(axis=0)
    defaults = np.bincount(ends[loans.label == 1] - first, minlength=len(predicted))
    return pd.DataFrame(
        {"defaults": defaults, "predicted": predicted}, first + np.arange(len(predicted))
    )


def backtest(loans: Rows, fitter: HazardFitter, dates: list[int]) -> pd.DataFrame:
    """Stand at the end of each month, fit on what was known then, and compare with what came."""
    last, lines = tally(_last_month, loans, lambda months: max(months)), []
    loans = loans.drop(columns=[EXPOSURE, LOST], errors="ignore")
    for as_of in dates:
        name = period_label(as_of, "month")
        if not (horizons := [months for months in _BACKTESTED if as_of + months <= last]):
            raise InputError(
                f"A `backtest` at {name} needs the 12 months that followed, but the loans end in "
                f"{period_label(last, 'month')}."
            )
        known = transform_blocks(partial(_known_at, as_of), loans)
        # The notes of these fits would be about models that nobody uses.
        with step(f"Back-testing at {name}"), collect_notes(), naming(f"the `backtest` at {name}"):
            fitter = replace(fitter, known_at_entry=list(loans.columns))
            models = [fitter.fit(known)]
            models.append(replace(fitter, drivers=[]).fit(known) if fitter.drivers else models[0])
        found = tally(partial(_count_backtest, as_of, horizons, models), loans)
        lines.append(found.reset_index(names="months").assign(as_of=name))
    return pd.concat(lines, ignore_index=True)[["as_of", "months", *found.columns]]


def _last_month(block: pd.DataFrame) -> int:
    return int((block[FIRST_MONTH].to_numpy(int) + block[AGE].to_numpy(int)).max(initial=0))


def _known_at(as_of: int, block: pd.DataFrame) -> pd.DataFrame:
    block = block[block[ENTRY] <= as_of - block[FIRST_MONTH].astype(int)]
    then = as_of - block[FIRST_MONTH].astype(int)
    return block.assign(
        **{AGE: np.minimum(block[AGE], then), LABEL: block[LABEL].where(block[AGE] <= then)}
    )


def _count_backtest(
    as_of: int, horizons: list[int], models: list[Hazards], block: pd.DataFrame
) -> pd.DataFrame:
    ages = as_of - block[FIRST_MONTH].to_numpy(np.intp)
    is_open = (block[ENTRY] <= ages) & (block[AGE] > ages)
    block, ages = block[is_open], ages[is_open]
    defaulted_after = (block[AGE] - ages)[block[LABEL] == 1]
    found = {"loans": len(block), "defaults": [int((defaulted_after <= n).sum()) for n in horizons]}
    for name, model in zip(["predicted", "predicted_without_economy"], models, strict=True):
        found[name] = model.risks(
            BinNumbers(block), ages + 1, np.array(horizons), model.economy
        ).sum(axis=0)
    return pd.DataFrame(found, horizons)
