"""Fit the hazards of default and of repayment. Workers import it, so it needs no scikit-learn."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve_banded, cholesky_banded

from loan_analytics.binning.bins import Binning, BinNumbers, Bins
from loan_analytics.binning.fitting import learn_binning
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks, with_columns
from loan_analytics.core.columns import AGE, ENTRY, LABEL, TERM, TIME_AT_RISK
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import warn
from loan_analytics.lifetime.curves import AGES, LOST, Lifetimes, count_ages
from loan_analytics.lifetime.economy import CARDS, Economy, Series
from loan_analytics.lifetime.hazards import Hazard, Hazards, Maturity
from loan_analytics.lifetime.losses import (
    DRIVER_PENALTY,
    closed_workouts,
    driver_effects,
    fit_loss_card,
)
from loan_analytics.lifetime.run_off import risk_set_sums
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
    """Give the events per unit of exposure at every age, given the evidence's `last` age.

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
        return self.sums_by(partial(_risk_set_sums, design), point)

    def sums_by(self, risk_sets: Callable[..., Any], point: np.ndarray) -> Sums:
        count = partial(risk_sets, np.append(0, point[1:]), self.baseline)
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
    """Sum the inputs of the events, those at each age by hazard ratio, and their products."""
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


def _risk_set_sums_with_drivers(
    design: Design,
    economy: Economy,
    signs: np.ndarray,
    point: np.ndarray,
    baseline: np.ndarray,
    block: pd.DataFrame,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the same sums, with each driver times its sign as a further input."""
    inputs, loans = design(block)(slice(None)), Lifetimes.from_block(block)
    paths, width = economy.paths(block, loans.entry, loans.age), len(inputs)
    values, ratios = paths.values * signs, np.exp(point[:width] @ inputs)
    given = np.ascontiguousarray(inputs.T), ratios, loans.spans(paths), values
    by_age, by_loan, by_month, at_end = risk_set_sums(
        *given, np.exp(values @ point[width:]), baseline
    )
    mixed = inputs @ by_loan[:, 1:]
    of_drivers = np.einsum("gm,gmi,gmj->ij", by_month, values, values)
    products = np.block([[(inputs * by_loan[:, 0]) @ inputs.T, mixed], [mixed.T, of_drivers]])
    return np.append(inputs @ loans.label, loans.label @ at_end), by_age.T, products


# Which way a column moves the risk of default says nothing of repayment.
_RULES_ON_DEFAULT = ("trend", "blank", "other", "keep")
_NO_FLOOR = -20.0
_OTHER_TERM = 1.25  # times as long, at which a term gets a baseline of repayment of its own
_CLASS_LOANS = 200
_MOST_OVERDUE = 6  # months, by which the average loan may outlast even a shorter term
_HINDSIGHT = 0.5  # of the variance of the months for which loans were followed


@dataclass(frozen=True)
class HazardFitter:
    """Fits the cards of a lifetime model on rows that `LoanColumns` has prepared."""

    options: dict[str, Any]  # the estimator's
    names: list[str] | None  # the columns to bin, if not all
    features: set[str]  # those that come from histories
    known_at_entry: Collection[str]  # those that the user vouches for
    drivers: list[Series]
    term_column: str | None

    def fit(self, rows: Rows) -> Hazards:
        counts, loans = tally(count_ages, rows)
        if (defaults := counts.defaults.sum()) in (0, loans):
            raise InputError(
                f"{defaults:,} of the {loans:,} loans defaulted. A model needs some that did and "
                "some that did not. Check which label means default."
            )
        economy = _economy_seen(self.drivers, rows)
        signs = np.array([1.0 if d.options.trend == "rising" else -1.0 for d in self.drivers])
        default, effects = self._fit_hazard(rows, 1, self.options, economy, signs)
        economy = economy.with_effects("default", *effects)
        if idle := [
            each.name for each, own in zip(self.drivers, effects[0], strict=True) if not own
        ]:
            warn(
                f"In these loans, default does not follow the trend that is given for "
                f"{listing(idle)}, so that driver has no effect on it. Try another form or lag.",
                code="against-trend",
            )
        rules = {
            name: {key: value for key, value in rule.items() if key not in _RULES_ON_DEFAULT}
            for name, rule in (self.options["rules"] or {}).items()
        }
        others, loss, maturity = self.options | {"rules": rules}, None, None
        early = transform_blocks(_before_maturity, rows) if TERM in rows.columns else rows
        if counts.repaid.any() and (early is rows or tally(count_ages, early)[0].repaid.any()):
            repayment, effects = self._fit_hazard(early, 0, others, economy, None)
            economy = economy.with_effects("repayment", *effects)
        else:
            warn(
                "No loan was repaid early, so the model takes it that none ever is. Check the "
                "label."
            )
            nothing = replace(default.binning, columns=[]), AdditiveModel(0.0, [])
            repayment = Hazard(*nothing, default.scale, np.zeros(AGES))
        if TERM in rows.columns:
            maturity = _fit_maturity(rows, early, repayment, economy, self.term_column)
        if LOST in rows.columns:
            loss, effects = fit_loss_card(
                closed_workouts(rows, economy), others, self.names, list(signs)
            )
            economy = economy.with_effects("loss", *effects)
        return Hazards(default, repayment, counts.evidence(), economy, maturity, loss)

    def _fit_hazard(
        self,
        rows: Rows,
        label: int,
        options: dict[str, Any],
        economy: Economy,
        signs: np.ndarray | None,
    ) -> tuple[Hazard, np.ndarray]:
        """Give the hazard and its drivers' effects, which must have any `signs` or be 0."""
        counts, features = tally(count_ages, rows)[0], self.features
        events, last = counts.defaults if label else counts.repaid, counts.evidence()[1]
        # A month counts for more at an age when the event is common, or bins would reflect age.
        weights = smooth_hazard(events, counts.at_risk, last)
        weights *= counts.at_risk.sum() / (weights @ counts.at_risk)
        rows = transform_blocks(partial(_for_event, label, weights), rows)
        given = {name: options[name] for name in ("rules", "edges", "special_codes")}
        binning = learn_binning(rows, names=self.names, apart=features, **given)
        rows_for = partial(CoxRows.from_lifetimes, rows, events, counts.at_risk)
        binned = rows_for(admit_features(rows_for, binning, features) if features else binning)
        places, _ = select_columns(binned, options["penalty"], options["max_columns"])
        bins = [column.bins for column in binned.used]
        _refuse_hindsight(
            bins, [p for p in places if bins[p].name not in self.known_at_entry], binned.codes
        )
        fitted, count = binned.regress(options["penalty"], places), len(economy.drivers)
        floor, signs = (_NO_FLOOR, np.ones(count)) if signs is None else (0.0, signs)
        if count:  # the mix of loans can pass for the economy, so both are fitted together
            risk_sets = partial(_risk_set_sums_with_drivers, binned.design(places), economy, signs)
            further, start = [(DRIVER_PENALTY, floor)] * count, np.append(fitted.point, [0] * count)
            fitted = binned.regress_with(
                partial(binned.sums_by, risk_sets), options["penalty"], places, further, start
            )
        effects = driver_effects(fitted, list(signs))
        log_ratio = binned.sum_of(0.0, dict(zip(places, fitted.point[1:].tolist(), strict=False)))
        scale = Scale(options["base_score"], 1, options["pdo"])
        points = (scale.whole_points_of if options["whole_points"] else scale.points_of)(log_ratio)
        count_exposure = partial(_exposure, bins, scale.log_odds_of(points), economy, effects[0])
        exposure = np.where(counts.at_risk > 0, tally(count_exposure, binned.codes), 0)
        return Hazard(binned.binning, points, scale, smooth_hazard(events, exposure, last)), effects


def _economy_seen(drivers: list[Series], rows: Rows) -> Economy:
    """Note each driver's mean, spread and range over the months in which loans were at risk."""
    nothing = np.zeros((len(CARDS), len(drivers)))
    if not drivers:
        return Economy()
    sums, ends = tally(partial(_driver_sums, Economy(drivers)), rows, _add_driver_sums)
    mean, square = sums[1:] / sums[0]
    spread = np.sqrt((square - mean**2).clip(1e-12))
    seen = np.column_stack([mean, spread, ends[0], -ends[1]]).tolist()
    names = ["mean", "spread", "low", "high"]
    drivers = [
        replace(d, **dict(zip(names, own, strict=True)))
        for d, own in zip(drivers, seen, strict=True)
    ]
    return Economy(drivers, nothing, nothing)


def _driver_sums(economy: Economy, block: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    loans = Lifetimes.from_block(block)
    paths = economy.paths(block, loans.entry, loans.age)
    months = loans.exposure(
        np.ones(len(block)), paths, np.ones(paths.values.shape[:2]), np.ones(AGES)
    )[1]
    met, months = paths.values[months > 0], months[months > 0]
    ends = [each.min(axis=0, initial=np.inf) for each in (met, -met)]
    return np.array([months @ met**power for power in range(3)]), np.array(ends)


def _add_driver_sums(parts: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    sums, ends = zip(*parts, strict=True)
    return np.sum(sums, axis=0), np.min(ends, axis=0)


def _before_maturity(block: pd.DataFrame) -> pd.DataFrame:
    """Follow the loans only until the month before their term, so that any repayment is early."""
    block = block[block[ENTRY] < block[TERM]]
    matured = block[AGE] >= block[TERM]
    return block.assign(
        **{AGE: block[AGE].mask(matured, block[TERM] - 1), LABEL: block[LABEL].mask(matured)}
    )


def _fit_maturity(
    rows: Rows, early: Rows, repayment: Hazard, economy: Economy, column: str | None
) -> Maturity:
    terms, (repaid, months) = tally(_count_terms, rows)
    if months > max(_MOST_OVERDUE * terms.sum(), terms @ terms.index):
        raise InputError(
            f"On average, the loans run {months / terms.sum():.0f} months past their `term`. Give "
            "it in months, counted from each loan's start.",
            "other-units",
        )
    edges, shortest, previous, loans = [], terms.index[0], 0, 0
    for term, count in terms.items():
        if (
            term > _OTHER_TERM * shortest
            and min(loans, terms[terms.index >= term].sum()) >= _CLASS_LOANS
        ):
            edges.append(int(term + previous + 1) // 2)
            shortest, loans = term, 0
        previous, loans = term, loans + count
    baselines = [
        smooth_hazard(
            counts.repaid, np.where(counts.at_risk > 0, exposure, 0), counts.evidence()[1]
        )
        if counts.at_risk.any()
        else repayment.baseline
        for counts, exposure in tally(partial(_count_classes, edges, repayment, economy), early)
    ]
    return Maturity(
        column, np.array(edges), np.array(baselines), float((repaid + 1) / (months + 1))
    )


def _count_terms(block: pd.DataFrame) -> tuple[pd.Series, np.ndarray]:
    """Count the loans of each term, and the repayments and months at risk from their terms on."""
    loans, terms = Lifetimes.from_block(block), block[TERM].to_numpy(np.intp)
    months = (loans.age + 1 - np.maximum(loans.entry, terms)).clip(0)
    matured = np.array([((months > 0) & (loans.label == 0)).sum(), months.sum()])
    return pd.Series(terms).value_counts().sort_index(), matured


def _count_classes(
    edges: list[int], repayment: Hazard, economy: Economy, block: pd.DataFrame
) -> Any:
    classes, found = np.searchsorted(edges, block[TERM], "right"), []
    for own in (block[classes == each] for each in range(len(edges) + 1)):
        log_ratio = repayment.scale.log_odds_of(repayment.points)
        exposure = _exposure([], log_ratio, economy, economy.coefficients[1], own)
        found.append((Lifetimes.from_block(own).counts(), exposure))
    return found


def _for_event(label: int, weights: np.ndarray, block: pd.DataFrame) -> pd.DataFrame:
    lifetimes = Lifetimes.from_block(block)
    ended = (lifetimes.label == label).astype(np.int8)
    return with_columns(block, {LABEL: ended, TIME_AT_RISK: lifetimes.sum_over_ages(weights)})


def _exposure(
    bins: list[Bins],
    log_ratio: AdditiveModel,
    economy: Economy,
    effects: np.ndarray,
    block: pd.DataFrame,
) -> np.ndarray:
    """Add up, at each age, the hazard ratios of the loans at risk."""
    found = BinNumbers(block)
    found.update(zip(bins, bin_numbers(block, len(bins)), strict=True))
    loans = Lifetimes.from_block(block)
    paths = economy.paths(block, loans.entry, loans.age)
    ratios = np.exp(log_ratio.evaluate(found))
    return loans.exposure(ratios, paths, np.exp(paths.values @ effects))[0]


def _refuse_hindsight(bins: list[Bins], places: Sequence[int], codes: Rows) -> None:
    """Refuse a column like a remaining term, which gives away when a loan ended, if not how."""
    (loans, months, squares), by_bin = tally(partial(_months_followed, bins, places), codes)
    spread = squares - months**2 / loans
    if telling := [
        bins[place].name
        for place, (counts, sums) in by_bin.items()
        if (sums**2 / counts.clip(1)).sum() - months**2 / loans
        > _HINDSIGHT * spread
        > 1e-9 * squares
    ]:
        raise InputError(
            f"{listing(telling)} largely tells for how long each loan was followed, as a remaining "
            "term does, so forecasts would be wrong. Leave it out. If it was known at entry, name "
            "it as `term`, or give it the rule keep = true.",
            "leak",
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
