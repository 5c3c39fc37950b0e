"""Refine a plain card on fine bins, add pairs, and round. Each pass over the rows is a `tally`."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.evidence import weights_of
from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.core.compiled import kernel
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.scorecards import fine_effects as pairs
from loan_analytics.scorecards import fine_effects as trends
from loan_analytics.scorecards.fine_effects import (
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
from loan_analytics.split import draws

# The block steps of the fit. A block holds fine bin numbers, then the label and any weight.

# Compiled sums over bin numbers. `cells` has a row for each table and a column for each loan.


@kernel
def find_cells(codes: np.ndarray, columns: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A loan's cell in a table is the sum of the places of its bins in the table's columns."""
    cells = np.zeros((len(columns), codes.shape[1]), np.uint16)
    for table in range(len(columns)):
        for axis in range(2):
            if columns[table, axis] >= 0:
                bins, own, found = codes[columns[table, axis]], places[table, axis], cells[table]
                for row in range(len(found)):
                    found[row] += own[bins[row]]
    return cells


@kernel
def add_entries(cells: np.ndarray, tables: np.ndarray) -> np.ndarray:
    totals = np.zeros(cells.shape[1])
    for table in range(len(cells)):
        entries, found = tables[table], cells[table]
        for row in range(len(totals)):
            totals[row] += entries[found[row]]
    return totals


@kernel
def cell_sums(cells: np.ndarray, values: np.ndarray, width: int) -> np.ndarray:
    # Most loans share a few cells, where each sum must wait for the last. So keep four of each.
    sums = np.zeros((len(cells), width, 4))
    for table in range(len(cells)):
        own, found = sums[table], cells[table]
        for row in range(len(values)):
            own[found[row], np.uint64(row & 3)] += values[row]
    return sums.sum(axis=2)


@kernel
def crossed_sums(
    cells: np.ndarray, starts: np.ndarray, last: int, values: np.ndarray
) -> np.ndarray:
    """Sum `values` by the cell in table `last`, and the cell in each table up to that one."""
    own, width = cells[last], starts[last + 1] - starts[last]
    sums = np.zeros((starts[last + 1], width))
    for table in range(0, last - 2, 4):  # four at a time, so that sums need not wait
        a, b, c, d = cells[table], cells[table + 1], cells[table + 2], cells[table + 3]
        by_a, by_b = sums[starts[table] :], sums[starts[table + 1] :]
        by_c, by_d = sums[starts[table + 2] :], sums[starts[table + 3] :]
        for row in range(len(values)):
            cell, value = own[row], values[row]
            by_a[a[row], cell] += value
            by_b[b[row], cell] += value
            by_c[c[row], cell] += value
            by_d[d[row], cell] += value
    for table in range((last + 1) // 4 * 4, last + 1):
        a, by_a = cells[table], sums[starts[table] :]
        for row in range(len(values)):
            by_a[a[row], own[row]] += values[row]
    return sums


@kernel
def pair_cell_sums(cells: np.ndarray, width: int, values: np.ndarray) -> np.ndarray:
    """Add up the four columns of `values` by the cells of every two tables."""
    count, stride = len(cells), np.uint64(width)
    sums = np.zeros((count * (count - 1) // 2, width * width, 4))
    for start in range(0, len(values), 4096):  # so that the values stay in the cache
        part, pair = values[start : start + 4096], 0
        for first in range(count):
            for second in range(first + 1, count):
                down, across, own = cells[first, start:], cells[second, start:], sums[pair]
                for row in range(len(part)):
                    cell = down[row] * stride + across[row]
                    for kind in range(4):
                        own[cell, kind] += part[row, kind]
                pair += 1
    return sums.reshape(len(sums), width, width, 4)


@kernel
def fingerprints(codes: np.ndarray) -> np.ndarray:
    """Give an FNV-style hash of each loan's bin numbers."""
    keys = np.zeros(codes.shape[1], np.uint64)
    for column in codes:
        for row in range(len(keys)):
            keys[row] = (keys[row] ^ column[row]) * np.uint64(0x100000001B3) + np.uint64(1)
    return keys


BUCKETS = 2**14


@dataclass(frozen=True, eq=False)
class PackedTables:
    """Tables over groups of fine bins, packed for the kernels."""

    columns: np.ndarray  # two for each table, with -1 for one that it lacks
    places: np.ndarray  # [table, axis, fine bin]: what the bin adds to a loan's cell number
    tables: np.ndarray

    @classmethod
    def from_effects(cls, effects: list[Effect]) -> "PackedTables":
        columns = np.full((len(effects), 2), -1)
        bins = max((len(groups) for effect in effects for groups in effect.groups), default=1)
        places = np.zeros((len(effects), 2, bins), np.uint16)
        packed = np.zeros((len(effects), max(len(effect.offset) for effect in effects)))
        for row, effect in enumerate(effects):
            packed[row, : len(effect.offset)] = effect.table()
            for axis, (column, groups) in enumerate(
                zip(effect.columns, effect.groups, strict=True)
            ):
                columns[row, axis] = column
                places[row, axis, : len(groups)] = groups * np.prod(effect.grid[axis + 1 :])
        return cls(columns, places, packed)

    def cells(self, block: pd.DataFrame) -> np.ndarray:
        return find_cells(_codes(block), self.columns, self.places)


class _Scored:
    """A block's loans under a model."""

    def __init__(self, model: PackedTables, block: pd.DataFrame) -> None:
        weights = weights_of(block)
        self.weights = np.ones(len(block)) if weights is None else weights
        self.labels = block[LABEL].to_numpy()
        self.cells = model.cells(block)
        self.log_odds = add_entries(self.cells, model.tables)
        self.risks = expit(self.log_odds)
        self.errors = self.labels - self.risks
        self.residuals = self.weights * self.errors
        self.working_weights = self.weights * self.risks * (1 - self.risks)  # as in IRLS

    def by_cell(self, values: np.ndarray, model: PackedTables) -> np.ndarray:
        return cell_sums(self.cells, values, model.tables.shape[1])


def newton_sums(
    model: PackedTables, bases: list[np.ndarray], block: pd.DataFrame
) -> tuple[float, np.ndarray, np.ndarray]:
    """Give the log loss, the score (minus its gradient) and its Hessian, in the coefficients.

    The tables that have a basis come first. Only the Hessian's upper triangle is whole.
    """
    loans = _Scored(model, block)
    loss = loans.weights @ np.logaddexp(0, np.where(loans.labels, -loans.log_odds, loans.log_odds))
    residuals = loans.by_cell(loans.residuals, model)
    cell_starts = np.cumsum([0, *map(len, bases)])
    starts = np.cumsum([0, *(basis.shape[1] for basis in bases)])  # of each table's coefficients
    score, hessian = np.zeros(starts[-1]), np.zeros((starts[-1], starts[-1]))
    for last, basis in enumerate(bases):
        across = slice(starts[last], starts[last + 1])
        score[across] = residuals[last, : len(basis)] @ basis
        strip = crossed_sums(loans.cells, cell_starts, last, loans.working_weights) @ basis
        for other in range(last + 1):
            cells = slice(cell_starts[other], cell_starts[other + 1])
            hessian[starts[other] : starts[other + 1], across] = bases[other].T @ strip[cells]
    return float(loss), score, hessian


def pair_sums(model: PackedTables, axes: PackedTables, block: pd.DataFrame) -> np.ndarray:
    """Add up loans, residuals, working weights and squared residuals, for every two axes."""
    loans = _Scored(model, block)
    values = [loans.weights, loans.residuals, loans.working_weights, loans.residuals * loans.errors]
    return pair_cell_sums(axes.cells(block), axes.tables.shape[1], np.column_stack(values))


def bucket_sums(model: PackedTables, block: pd.DataFrame) -> tuple[np.ndarray, float]:
    """Sum goods, bads and residuals by a hash of the bins, and sum the squared residuals."""
    loans = _Scored(model, block)
    buckets = (draws(fingerprints(_codes(block)), 0) * BUCKETS).astype(np.intp)
    values = [loans.weights * (1 - loans.labels), loans.weights * loans.labels, loans.residuals]
    sums = np.array([np.bincount(buckets, each, BUCKETS) for each in values], float)
    return sums, float(loans.residuals @ loans.errors)


def outcome_sums(model: PackedTables, block: pd.DataFrame) -> tuple[np.ndarray, float, float]:
    """Sum goods and bads by table and cell, and the intercept's score and Hessian."""
    loans = _Scored(model, block)
    counts = [loans.by_cell(loans.weights * (loans.labels == label), model) for label in (0, 1)]
    return np.stack(counts, axis=-1), loans.residuals.sum(), loans.working_weights.sum()


def count_risks(model: PackedTables, block: pd.DataFrame) -> RiskCounts:
    loans = _Scored(model, block)
    return RiskCounts.rounded(loans.risks, loans.labels, loans.weights)


def _codes(block: pd.DataFrame) -> np.ndarray:
    """Give a row for each column, writable and contiguous so that kernels compile once."""
    width = block.shape[1] - 1 - (WEIGHT in block)
    return np.array(block.iloc[:, :width].to_numpy().T, order="C")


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
        buckets, squared_residuals = tally(partial(bucket_sums, self._packed()), codes)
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
        """Add pairs of these columns. An unrefined one gets a main effect if it is in a pair."""
        axes = self._pair_axes(places)
        if len(axes) < 2:
            return
        grouping = [offset_effect(a.column, a.groups, np.zeros(len(a.basis))) for a in axes]
        count = partial(pair_sums, self._packed(), PackedTables.from_effects(grouping))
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
        """Give the tables that are not flat, in whole multiples of `unit`, with rules exact."""
        effects = [*self.effects, *self.unrefined.values()]
        paired = [(e, np.round(e.table() / unit)) for e in effects if len(e.columns) == 2]
        main = [(e, self._rounded_table(e, paired, unit)) for e in effects if len(e.columns) == 1]
        return [replace(e, offset=table * unit) for e, table in main + paired if np.ptp(table)]

    def calibrate(self, rounded: list[Effect]) -> tuple[float, list[np.ndarray]]:
        """Find the intercept at which mean risk is the default rate, and count the cells."""
        intercept = float(self.effects[0].table()[0])
        for _ in range(_MAX_PASSES):
            model = PackedTables.from_effects([intercept_effect(intercept), *rounded])
            counts, gradient, hessian = tally(partial(outcome_sums, model), self.codes)
            intercept += float(np.clip(gradient / hessian, -1, 1))
            if abs(gradient) < 0.01 * hessian:  # the error left is under half the square of this
                break
        return intercept, [own[: len(e.offset)] for e, own in zip(rounded, counts[1:], strict=True)]

    def count_risks(self, intercept: float, rounded: list[Effect]) -> RiskCounts:
        model = PackedTables.from_effects([intercept_effect(intercept), *rounded])
        return tally(partial(count_risks, model), self.codes)

    def _pair_axes(self, places: list[int]) -> list[pairs.PairAxis]:
        """Give the strongest columns' axes. A pair could lift a bin that a rule makes the worst."""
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
        """Give the log loss at these coefficients, and the likelihood expanded around them."""
        count = partial(newton_sums, self._packed(effects), [e.basis for e in effects])
        loss, score, upper = (each / self._design_effect for each in tally(count, self.codes))
        hessian = np.triu(upper) + np.triu(upper, 1).T
        return loss, QuadraticLikelihood(hessian, score + hessian @ coefficients_of(effects))

    def _newton_steps(self, loss: float, likelihood: QuadraticLikelihood) -> None:
        """Take Newton steps until they converge, and update the prior variances after each."""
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
    """Estimate how many times the weights, or repeated rows, count each independent loan.

    Loans with the same bins share a bucket, where copies add up and others' residuals cancel. Where
    there are few combinations of bins, different loans share them too, and each counts in full.
    """
    goods, bads, residuals = buckets
    loans = goods + bads
    filled, mixed = (loans > 0).sum(), loans[(goods > 0) & (bads > 0)].sum() / loans.sum()
    if filled < 100 or (filled < len(loans) / 2 and mixed > 0.5):
        return 1.0
    return float(residuals @ residuals / squared_residuals)
