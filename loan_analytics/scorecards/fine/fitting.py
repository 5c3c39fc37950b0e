"""Refine a plain card on fine bins, add pairs, and round. Each pass over the rows is a `tally`."""

from dataclasses import replace
from functools import partial

import numpy as np

from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.scorecards.fine import pairs, sums, trends
from loan_analytics.scorecards.fine.effects import (
    Effect,
    FineColumn,
    QuadraticLikelihood,
    coefficients_of,
    intercept_effect,
    main_effect,
    offset_effect,
    prior_variances_of,
    split_by_effect,
    update_priors,
)
from loan_analytics.scorecards.fine.sums import PackedTables

FINEST_UNIT = 2.0**-40  # of log-odds, where points need not be whole
_MAX_PAIRED_COLUMNS = 32
# With few defaults the prior mean is the plain card, and with this many it is half of that.
_DEFAULTS_AT_HALF_WEIGHT = 1000
_RUNNERS_UP = 14  # shortlisted beyond the pairs that are wanted, since many repeat each other
_MAX_PASSES = 25
_TOLERANCE = 0.1  # a step of this root mean square in log-odds leaves an error of about its square
_TREND_MARGIN = 1e-8  # so that rounding errors cannot reverse a trend; nothing in whole points
_NEGLIGIBLE = 0.01  # a standard deviation in log-odds that is not worth asking for one more column


class PenalisedFit:
    """The effects' posterior mode, by Newton steps from the plain card.

    `effects` are being fitted: the intercept, main effects, then pairs. `unrefined` holds the
    columns that keep their plain tables.
    """

    def __init__(self, codes: Rows, columns: list[FineColumn], intercept: float) -> None:
        self.codes, self.columns = codes, columns
        self.effects = [intercept_effect(intercept)]
        self.unrefined = {
            place: offset_effect(place, np.arange(len(column.loans)), column.plain_table)
            for place, column in enumerate(columns)
        }
        self.signs: dict[int, np.ndarray] = {}  # of the steps of each column that has a trend
        buckets, squared_residuals = tally(partial(sums.bucket_sums, self._packed()), codes)
        self._design_effect = _design_effect(buckets, squared_residuals)
        rarer = buckets[:2].sum(axis=1).min() / self._design_effect
        self._plain_weight = _DEFAULTS_AT_HALF_WEIGHT / (_DEFAULTS_AT_HALF_WEIGHT + rarer)

    def add_main_effects(self, places: list[int]) -> None:
        added = [main_effect(place, self.columns[place], self._plain_weight) for place in places]
        self.effects = sorted(self.effects + added, key=lambda effect: len(effect.columns))
        for place in places:
            del self.unrefined[place]
        loss, likelihood = self._loss_and_likelihood(self.effects)
        update_priors(self.effects, likelihood, rounds=6)
        mean, _ = likelihood.posterior(prior_variances_of(self.effects))
        unconstrained = split_by_effect(mean, self.effects)
        for place, effect in zip(places, added, strict=True):
            column = self.columns[place]
            if column.trend and column.ranges > 1:
                table = effect.offset + effect.basis @ unconstrained[self.effects.index(effect)]
                self.signs[place] = trends.step_signs(column, table)
        self._newton_steps(loss, likelihood)

    def add_pairs(self, places: list[int], most: int) -> None:
        """Among these columns. An unrefined one gets a main effect if it is in a pair."""
        axes = self._pair_axes(places)
        if len(axes) < 2:
            return
        grouping = [offset_effect(a.column, a.groups, np.zeros(len(a.basis))) for a in axes]
        count = partial(sums.pair_sums, self._packed(), PackedTables.from_effects(grouping))
        cells = tally(count, self.codes) / self._design_effect
        candidates = pairs.shortlist(axes, cells, most + _RUNNERS_UP)
        if not candidates:
            return
        loss, likelihood = self._loss_and_likelihood(self.effects + [c.effect for c in candidates])
        taken, likelihood = pairs.forward_select(self.effects, candidates, likelihood, most)
        self.effects += taken
        paired = {column for effect in taken for column in effect.columns}
        if newcomers := sorted(paired & self.unrefined.keys()):
            self.add_main_effects(newcomers)
        else:
            self._newton_steps(loss, likelihood)

    def rounded_effects(self, unit: float) -> list[Effect]:
        """The tables that are not flat, in whole multiples of `unit`, with every rule exact."""
        effects = [*self.effects, *self.unrefined.values()]
        paired = [(e, np.round(e.table() / unit)) for e in effects if len(e.columns) == 2]
        main = [(e, self._rounded_table(e, paired, unit)) for e in effects if len(e.columns) == 1]
        return [replace(e, offset=table * unit) for e, table in main + paired if np.ptp(table)]

    def calibrate(self, rounded: list[Effect]) -> tuple[float, list[np.ndarray]]:
        """The intercept at which mean risk is the default rate, and each cell's goods and bads."""
        intercept = float(self.effects[0].table()[0])
        for _ in range(_MAX_PASSES):
            model = PackedTables.from_effects([intercept_effect(intercept), *rounded])
            counts, gradient, hessian = tally(partial(sums.outcome_sums, model), self.codes)
            intercept += float(np.clip(gradient / hessian, -1, 1))
            if abs(gradient) < 0.01 * hessian:  # the error left is under half the square of this
                break
        return intercept, [own[: len(e.offset)] for e, own in zip(rounded, counts[1:], strict=True)]

    def count_risks(self, intercept: float, rounded: list[Effect]) -> RiskCounts:
        model = PackedTables.from_effects([intercept_effect(intercept), *rounded])
        return tally(partial(sums.count_risks, model), self.codes)

    def _pair_axes(self, places: list[int]) -> list[pairs.PairAxis]:
        """Of the strongest columns. A pair could lift a bin that a rule makes the worst."""
        singles = [*self.effects[1:], *self.unrefined.values()]
        tables = {effect.columns[0]: effect.table() for effect in singles}
        free = [place for place in places if not self.columns[place].worst_by_rule.any()]
        free.sort(key=lambda place: -self.columns[place].standard_deviation(tables[place]))
        strongest = sorted(free[:_MAX_PAIRED_COLUMNS])
        return [pairs.PairAxis.from_column(p, self.columns[p], tables[p]) for p in strongest]

    def _packed(self, effects: list[Effect] | None = None) -> PackedTables:
        offsets = [effect for effect in self.unrefined.values() if effect.offset.any()]
        return PackedTables.from_effects((effects or self.effects) + offsets)

    def _loss_and_likelihood(self, effects: list[Effect]) -> tuple[float, QuadraticLikelihood]:
        """The log loss at the present coefficients, and the likelihood expanded around them."""
        count = partial(sums.newton_sums, self._packed(effects), [e.basis for e in effects])
        loss, score, upper = (each / self._design_effect for each in tally(count, self.codes))
        hessian = np.triu(upper) + np.triu(upper, 1).T
        return loss, QuadraticLikelihood(hessian, score + hessian @ coefficients_of(effects))

    def _newton_steps(self, loss: float, likelihood: QuadraticLikelihood) -> None:
        """Until they converge, with the prior variances updated after each."""
        for _ in range(_MAX_PASSES):
            before, variances = coefficients_of(self.effects), prior_variances_of(self.effects)
            mean, root = likelihood.posterior(variances)
            step = trends.constrained_mode(self.effects, self.signs, mean, root) - before
            self._set_coefficients(before + step)
            if step @ likelihood.hessian @ step < _TOLERANCE**2 * likelihood.hessian[0, 0]:
                return
            penalised_loss = loss + before**2 @ (0.5 / variances)
            for length in (1, 1 / 2, 1 / 4, 1 / 8):  # step halving, since a step can overshoot
                after = before + length * step
                self._set_coefficients(after)
                loss, likelihood = self._loss_and_likelihood(self.effects)
                if loss + after**2 @ (0.5 / variances) <= penalised_loss:
                    break
            update_priors(self.effects, likelihood, rounds=2)

    def _set_coefficients(self, values: np.ndarray) -> None:
        for effect, own in zip(self.effects, split_by_effect(values, self.effects), strict=True):
            effect.coefficients = own

    def _rounded_table(
        self, effect: Effect, paired: list[tuple[Effect, np.ndarray]], unit: float
    ) -> np.ndarray:
        (place,) = effect.columns
        column, table = self.columns[place], effect.table()
        needed = column.plain_table.any() or any(place in pair.columns for pair, _ in paired)
        if not needed and column.standard_deviation(table) < _NEGLIGIBLE:
            return np.zeros(len(table))
        table = np.round(table / unit)
        if place in self.signs:
            table = trends.enforce(place, self.signs[place], table, paired, _TREND_MARGIN // unit)
        if len(effect.kinds):
            table[column.worst_by_rule] = table[~column.worst_by_rule].max()
        return table


def _design_effect(buckets: np.ndarray, squared_residuals: float) -> float:
    """How many times the weights, or repeated rows, count each independent loan.

    Loans with the same bins share a bucket, where copies add up and others' residuals cancel. Where
    there are few combinations of bins, different loans share them too, and each counts in full.
    """
    goods, bads, residuals = buckets
    loans = goods + bads
    filled, mixed = (loans > 0).sum(), loans[(goods > 0) & (bads > 0)].sum() / loans.sum()
    if filled < 100 or (filled < len(loans) / 2 and mixed > 0.5):
        return 1.0
    return float(residuals @ residuals / squared_residuals)
