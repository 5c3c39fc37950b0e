"""`FineScorecard`."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from threadpoolctl import threadpool_limits

from loan_analytics.binning.bins import BinnedColumn, Bins
from loan_analytics.core.errors import InputError, check_between, check_whole
from loan_analytics.estimators.base import parameters_from
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.binned_rows import NO_GAIN, PENALTY, BinnedRows, encode, select_columns
from loan_analytics.models.cards import AdditiveModel, Term
from loan_analytics.scorecards.card_model import CardModel
from loan_analytics.scorecards.fine_effects import Effect, FineColumn
from loan_analytics.scorecards.fine_fitting import FINEST_UNIT, PenalisedFit
from loan_analytics.scorecards.scorecard import Scorecard

# Between the binning's columns and terms, and the fit's arrays over bin numbers.


def on_fine_bins(column: BinnedColumn, plain: np.ndarray) -> tuple[Bins, FineColumn]:
    """Spread `plain`, the column's table on the plain card, over its fine bins."""
    bins, fine = column.bins, column.fine
    assert fine is not None and column.fine_counts is not None
    if bins.edges is None or fine.edges is None:
        ordinary = [bins.of_category(group[0]) for group in fine.groups]
    else:
        ordinary = np.searchsorted(bins.edges, [-np.inf, *fine.edges], side="right").tolist()
    table = plain[[*ordinary, *range(bins.ordinary, len(bins))]]
    return fine, _fine_column(column, fine, column.fine_counts, table)


def on_coarse_bins(column: BinnedColumn, plain: np.ndarray) -> tuple[Bins, FineColumn]:
    return column.bins, _fine_column(column, column.bins, column.counts, plain)


def as_term(effect: Effect, bins: list[Bins], counts: np.ndarray) -> Term:
    """Make a term on the `bins` of the fit's columns. In a column's own table, equal bins join."""
    own = list(map(_grouped, [bins[place] for place in effect.columns], effect.groups))
    table = effect.table().reshape(effect.grid)
    if len(own) == 2:
        return Term(tuple(own), table, counts.reshape(*effect.grid, 2))
    ordinary = table[: own[0].ordinary]
    if not own[0].in_order:
        groups = np.unique(ordinary.round(9), return_inverse=True)[1]
    else:
        starts = np.abs(np.diff(ordinary, prepend=ordinary[0])) > 1e-9
        starts[own[0].in_order :] = True
        groups = np.cumsum(starts)
    groups = np.append(groups, groups.max(initial=-1) + 1 + np.arange(len(table) - len(ordinary)))
    totals = np.column_stack([np.bincount(groups, each) for each in counts.T])
    firsts = np.unique(groups, return_index=True)[1]
    return Term((_grouped(own[0], groups),), table[firsts], totals)


def _fine_column(
    column: BinnedColumn, bins: Bins, counts: np.ndarray, plain: np.ndarray
) -> FineColumn:
    rule, text = column.rule, bins.edges is None
    set_by_rule, worst = np.zeros((2, len(bins)), bool)
    set_by_rule[-1], worst[-1] = rule.blank != "own", rule.blank == "worst"
    if text:  # a mistyped category must gain nothing, as on the plain card
        set_by_rule[bins.ordinary], worst[bins.ordinary] = True, rule.other == "worst"
    ranges, categories = bins.in_order, 0 if bins.in_order else bins.ordinary
    return FineColumn(counts.sum(axis=1), ranges, categories, plain, set_by_rule, worst, rule.trend)


def _grouped(bins: Bins, groups: np.ndarray) -> Bins:
    groups = groups[: bins.ordinary]
    if bins.edges is not None:
        return replace(bins, edges=bins.edges[np.diff(groups) > 0])
    merged: dict[int, list[str]] = {}
    for group, categories in zip(groups.tolist(), bins.groups, strict=True):
        merged.setdefault(group, []).extend(categories)
    listed = (merged[n] if bins.in_order else sorted(merged[n]) for n in sorted(merged))
    ordered = len(set(groups[: bins.in_order]))
    return replace(bins, groups=tuple(map(tuple, listed)), ordered_groups=ordered)


# These bound the one dense matrix. Further columns keep their tables from the plain card.
MAX_COLUMNS, MAX_BINS, MAX_PAIRS = 40, 2000, 50


@parameters_from(Scorecard)
class FineScorecard(CardModel, ClassifierMixin, BaseEstimator):
    """A scorecard with a smooth curve over each column's fine bins, and a few tables of pairs.

    It starts from `Scorecard`, and departs from it as far as the training rows support. In `points`
    and `table`, a pair is named "A × B". `penalty`, `edges`, and rules that shape bins apply only
    to the card that it starts from.

    Parameters
    ----------
    pairs : int, default 10
        The most pairs of columns to take, from 0 to 50. It takes only those that help.

    Attributes
    ----------
    classes_ : np.ndarray
        The label of a repaid loan, then that of a default.
    information_values_ : pd.Series
        Each column's information value, on the bins of the card that it starts from.

    Examples
    --------
    >>> import pandas as pd
    >>> loans = pd.DataFrame({"home": ["own", "rent"] * 400, "car": ["yes"] * 400 + ["no"] * 400})
    >>> defaulted = ([1, 0] * 150 + [0, 1] * 50) + ([1, 0] * 50 + [0, 1] * 150)
    >>> list(FineScorecard().fit(loans, defaulted).points(loans))
    ['home', 'car', 'home × car']
    """

    def __init__(
        self,
        *,
        pairs: int = 10,
        base_score: float = 600,
        base_odds: float = 50,
        pdo: float = 20,
        penalty: float = PENALTY,
        edges: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
        rules: dict[str, Any] | None = None,
        max_columns: int | None = None,
        whole_points: bool = False,
        reasons_against: str = "average",
    ) -> None:
        self.pairs = pairs
        self.base_score = base_score
        self.base_odds = base_odds
        self.pdo = pdo
        self.penalty = penalty
        self.edges = edges
        self.special_codes = special_codes
        self.rules = rules
        self.max_columns = max_columns
        self.whole_points = whole_points
        self.reasons_against = reasons_against

    def _check_options(self) -> None:
        super()._check_options()
        check_between("penalty", self.penalty, 0)
        check_whole("pairs", self.pairs, 0)
        if self.pairs > MAX_PAIRS:
            raise InputError(f"pairs can be at most {MAX_PAIRS}, not {self.pairs}.")

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        places, passed_over = select_columns(rows, self.penalty, self.max_columns)
        intercept, *coefficients = rows.regress(self.penalty, places).point.tolist()
        plain = rows.sum_of(intercept, dict(zip(places, coefficients, strict=True)))
        terms = dict(zip(rows.binning.columns, plain.terms, strict=True))
        chosen = [rows.used[place] for place in places]
        self._exclusion_reasons |= passed_over | {column.bins.name: NO_GAIN for column in chosen}
        allowed = terms if self.max_columns is None else {c: terms[c] for c in chosen}
        if refined := _columns_to_refine(allowed):
            # On matrices this small, NumPy's and SciPy's pools of threads only hinder each other.
            with threadpool_limits(1, "blas"):
                risks = self._refine(rows, intercept, terms, refined)
        else:
            risks = rows.count_risks(self._finalise(plain))
        counting = {bins.name for bins in self._sum.bins}
        self._exclusion_reasons = {
            name: why for name, why in self._exclusion_reasons.items() if name not in counting
        }
        return risks

    def _refine(
        self,
        rows: BinnedRows,
        intercept: float,
        plain: dict[BinnedColumn, Term],
        refined: list[BinnedColumn],
    ) -> RiskCounts:
        used = [column for column, term in plain.items() if term.varies or column in refined]
        bins, columns = [], []
        for column in used:
            describe = on_fine_bins if column in refined else on_coarse_bins
            own_bins, described = describe(column, plain[column].table)
            bins.append(own_bins)
            columns.append(described)

        fit = PenalisedFit(encode(rows.raw, bins, rows.binning), columns, intercept)
        places = [used.index(column) for column in refined]
        fit.add_main_effects([place for place in places if used[place].admitted])
        if self.pairs:
            fit.add_pairs(places, self.pairs)

        unit = 1 / self._scale.factor if self.whole_points else FINEST_UNIT
        effects = fit.rounded_effects(unit)
        intercept, counts = fit.calibrate(effects)
        terms = {t.columns: Term(t.bins, np.zeros(len(t.table)), t.counts) for t in plain.values()}
        for effect, own in zip(effects, counts, strict=True):
            term = as_term(effect, bins, own * (rows.binning.totals.sum() / own.sum()))
            terms[term.columns] = term
        exact = AdditiveModel(intercept, list(terms.values()))
        rounding = _mean(self._finalise(exact)) - _mean(exact)  # of the base points
        return fit.count_risks(intercept + rounding, effects)


def _columns_to_refine(plain: dict[BinnedColumn, Term]) -> list[BinnedColumn]:
    """Pick the columns worth their fine bins: the plain card's strongest, and then others.

    Those that fail the screen may still matter in a pair. They come in the table's order, since
    the strongest of many would be the luckiest.
    """

    def weakness(column: BinnedColumn) -> tuple[float, float]:
        term = plain[column]
        variance = np.average((term.table - term.mean) ** 2, weights=term.rows)
        return -round(variance, 9), -round(column.iv.sum(), 9) * column.admitted

    found, room = [], MAX_BINS
    for column in sorted(plain, key=weakness):
        fine = on_fine_bins(column, plain[column].table)[1]
        if column.bins.blank_joins:  # a finer table would part the blank from its group
            continue
        if np.count_nonzero(fine.free_loans) > 1 and len(fine.loans) <= room:
            found.append(column)
            room -= len(fine.loans)
        if len(found) == MAX_COLUMNS:
            break
    return found


def _mean(log_odds: AdditiveModel) -> float:
    return log_odds.offset + log_odds.slope * (log_odds.start + sum(t.mean for t in log_odds.terms))
