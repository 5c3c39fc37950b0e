"""Count what the training rows and the test rows hold, and keep the test rows' results."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers, Bins
from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.computing import concat_filled, stream
from loan_analytics.cluster.partitions import Rows, stream_objects, tally
from loan_analytics.core.errors import InputError
from loan_analytics.core.output import Spool, write_blocks, write_rows
from loan_analytics.core.values import (
    TEXT,
    Quantity,
    as_written,
    is_numeric,
    spell,
    to_categories,
    to_finite,
    to_floats,
)
from loan_analytics.counts.census import Census, Segments, as_days
from loan_analytics.counts.outcomes import CategoryCounts, OutcomeCounts, to_weights
from loan_analytics.evaluation.risk_counts import RiskCounts, ScoredLoans
from loan_analytics.models.cards import AdditiveModel, Term
from loan_analytics.models.fitted import Fitted
from loan_analytics.reading.dates import DateClues, DateStyle, to_dates
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions

# A study's block steps. They live apart, so that the workers need not import scikit-learn.


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that hold the label, the weight and the money, which it reads from a block."""

    target: str
    weight: str | None
    amount: str | None
    gain: str | float | None
    loss: str | float | None

    @classmethod
    def from_options(cls, options: StudyOptions) -> "ColumnRoles":
        return cls(options.target, options.weight, options.amount, options.gain, options.loss)

    def narrowed(self, rows: Subset, *others: str) -> Rows:
        names = (*others, self.target, self.weight, self.amount, self.gain, self.loss)
        return rows[[name for name in dict.fromkeys(names) if isinstance(name, str)]]

    def labels(self, block: pd.DataFrame) -> np.ndarray:
        return block[self.target].to_numpy()

    def weights(self, block: pd.DataFrame) -> np.ndarray | None:
        return self._sizes(block, self.weight, "weight")

    def exposures(self, block: pd.DataFrame) -> np.ndarray | None:
        """Give each row's amount, times its weight."""
        amounts, weights = self._sizes(block, self.amount, "amount"), self.weights(block)
        return amounts if amounts is None or weights is None else amounts * weights

    def stakes(self, block: pd.DataFrame) -> np.ndarray:
        """Give what each good loan gains and each bad one loses, times its weight."""
        gains, losses = (self._values(block, each) for each in (self.gain, self.loss))
        stakes = np.where(self.labels(block) == 1, losses, gains)
        if np.isnan(stakes).any():
            raise InputError(
                "Every good loan needs its `gain` and every bad one its `loss`, but some are blank."
            )
        scale = self.weights(block) if self.amount is None else self.exposures(block)
        return stakes if scale is None else stakes * scale

    def _values(self, block: pd.DataFrame, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if self.amount is None:
            return to_finite(block[given])
        shares = Quantity(
            "gain` or `loss", "a share of the amount, such as 0.1,", -2, 2, False, True, True
        )
        return shares.of_column(block[given]).to_numpy()

    def count(self, groups: np.ndarray, size: int, block: pd.DataFrame) -> OutcomeCounts:
        return OutcomeCounts.by_group(groups, size, self.labels(block), self.weights(block))

    @staticmethod
    def _sizes(block: pd.DataFrame, name: str | None, part: str) -> np.ndarray | None:
        return None if name is None else to_weights(block[name], f"The {part} {name!r}")


def count_categories(name: str, roles: ColumnRoles, block: pd.DataFrame) -> CategoryCounts:
    """Count the outcomes by spelling, with blanks under ""."""
    codes, spellings = to_categories(block[name])
    return CategoryCounts(["", *spellings], roles.count(codes + 1, len(spellings) + 1, block))


def count_days(name: str, roles: ColumnRoles, block: pd.DataFrame) -> CategoryCounts:
    counts = count_categories(name, roles, block).without_empty()
    days = as_days(pd.Index(counts.names, TEXT)).tolist()
    return CategoryCounts.merged([CategoryCounts(days, counts.outcomes)])


def count_segments(
    name: str, segments: Segments, roles: ColumnRoles, block: pd.DataFrame
) -> OutcomeCounts:
    return roles.count(segments.assign(block[name]), len(segments.labels), block)


def count_cells(
    terms: list[tuple[Bins, ...]], roles: ColumnRoles, block: pd.DataFrame
) -> list[np.ndarray]:
    """Count, for each term, a table of (goods, bads) like its own `counts`."""
    found, tables = BinNumbers(block), []
    labels, weights = roles.labels(block), roles.weights(block)
    for term in terms:
        shape = [len(bins) for bins in term]
        cells = np.ravel_multi_index([found[bins] for bins in term], shape)
        outcomes = OutcomeCounts.by_group(cells, math.prod(shape), labels, weights)
        tables.append(np.column_stack([outcomes.goods, outcomes.bads]).reshape(*shape, 2))
    return tables


def count_by_group(
    name: str,
    segments: Segments,
    large: np.ndarray,
    terms: list[Term],
    roles: ColumnRoles,
    block: pd.DataFrame,
) -> tuple[list[np.ndarray], float]:
    """Add up the weights, and their squares, of each large group in each cell of each term."""
    groups, found, weights = segments.assign(block[name]), BinNumbers(block), roles.weights(block)
    weights = large[groups] * (1.0 if weights is None else weights)
    places, tables = (np.cumsum(large) - 1).clip(0)[groups], []
    for term in terms:
        shape = (int(large.sum()), *term.table.shape)
        cells = np.ravel_multi_index((places, *(found[bins] for bins in term.bins)), shape)
        tables.append(np.bincount(cells, weights, np.prod(shape)).reshape(shape[0], -1))
    return tables, float(weights @ weights)


def count_stakes(log_odds: AdditiveModel, roles: ColumnRoles, block: pd.DataFrame) -> RiskCounts:
    risks = log_odds.risks(BinNumbers(block))
    return RiskCounts.rounded(risks, roles.labels(block), roles.stakes(block))


def count_totals(roles: ColumnRoles, block: pd.DataFrame) -> OutcomeCounts:
    """Count a block as one group, with any stakes, and refuse a faulty weight or amount."""
    labels = roles.labels(block)
    exposures = (roles.stakes if roles.gain else roles.exposures)(block)
    groups = np.zeros(len(block), np.intp)
    return OutcomeCounts.by_group(groups, 1, labels, roles.weights(block), exposures=exposures)


def count_infinities(block: pd.DataFrame) -> np.ndarray:
    found = np.zeros(block.shape[1], int)
    for place, (_, column) in enumerate(block.items()):
        found[place] = column.dtype.kind not in "iub" and np.isinf(to_floats(column)).any()
    return found


def dates(train: Subset, test: Subset, both: Subset, names: list[str]) -> dict[str, list[str]]:
    """Give the span on each side of each column that can be put in time order."""
    found = {}
    for name in names:
        with suppress(InputError):  # dates that nothing depends on may be ambiguous
            numeric = is_numeric(both.dtypes[name])
            style = None if numeric else tally(DateClues.from_column, both[name]).style(name)
            spans = [tally(partial(_ends, style), side[name], pd.concat) for side in (train, test)]
            found[name] = list(map(_span, spans))
    return found


def _ends(style: DateStyle | None, column: pd.Series) -> pd.Series:
    times = pd.Series(as_written(column)) if style is None else to_dates(column, style)
    return pd.Series([times.min(), times.max()], dtype=times.dtype)


def _span(ends: pd.Series) -> str:
    first, last = ends.min(), ends.max()
    if pd.isna(first):
        return "blank"
    if not isinstance(first, pd.Timestamp):
        return f"{spell(first)} to {spell(last)}"
    form = "%Y-%m" if first.day == last.day == 1 else "%Y-%m-%d"
    return f"{first:{form}} to {last:{form}}"


# The test rows' outcomes and risks. The client keeps them on disk, and sees a batch at a time.

BATCH_ROWS = 2**19

SpooledColumn = Spool[np.ndarray]  # an array for each partition of the test rows


@dataclass(frozen=True, eq=False)
class Holdout:
    rows: Subset
    roles: ColumnRoles
    outcomes: Spool[pd.DataFrame]  # what `roles` reads, under each row's id

    @classmethod
    def from_rows(cls, rows: Subset, roles: ColumnRoles) -> "Holdout":
        return cls(rows, roles, Spool(stream(lambda: roles.narrowed(rows))))

    def risks(self, model: Fitted) -> SpooledColumn:
        predict = partial(model.risks, self.rows[model.inputs.columns or [self.roles.target]])
        return Spool(block.to_numpy() for block in stream(predict))

    def column(self, function: Callable[[pd.Series], np.ndarray], name: str) -> SpooledColumn:
        return Spool(stream_objects(function, lambda: self.rows[name]))

    def batches(self, *columns: SpooledColumn, at_stake: bool = False) -> Iterator[ScoredLoans]:
        """Yield the loans with these scores, and their amounts or what is `at_stake`."""
        roles, exposures = self.roles, self.roles.stakes if at_stake else self.roles.exposures
        for known, scores in _batches(self.outcomes, columns):
            yield ScoredLoans(scores, roles.labels(known), roles.weights(known), exposures(known))


@dataclass(frozen=True, eq=False)
class Tested:
    """Each model's risks for rows that it did not learn from."""

    holdout: Holdout
    risks: Mapping[str, SpooledColumn]

    def batches(self, *models: str) -> Iterator[ScoredLoans]:
        return self.holdout.batches(*(self.risks[name] for name in models))


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each test row's id, label and risks. It needs no cluster."""

    outcomes: Spool[pd.DataFrame]
    id: str
    target: str
    risks: Mapping[str, SpooledColumn]

    def blocks(self) -> Iterator[pd.DataFrame]:
        for known, risks in _batches(self.outcomes, list(self.risks.values())):
            columns = {self.id: known.index, self.target: known[self.target].to_numpy()}
            yield pd.DataFrame(columns | dict(zip(self.risks, risks, strict=True)), copy=False)


def _batches(
    outcomes: Spool[pd.DataFrame], columns: Sequence[SpooledColumn]
) -> Iterator[tuple[pd.DataFrame, list[np.ndarray]]]:
    """Join partitions to about `BATCH_ROWS`, so that small ones cost no more than large ones."""

    def joined(parts: list[Any]) -> tuple[pd.DataFrame, list[np.ndarray]]:
        known, *others = zip(*parts, strict=True)
        return concat_filled(list(known)), list(map(np.concatenate, others))

    parts, rows = [], 0
    for part in zip(outcomes, *columns, strict=True):
        parts.append(part)
        rows += len(part[0])
        if rows >= BATCH_ROWS:
            yield joined(parts)
            parts, rows = [], 0
    if rows:
        yield joined(parts)


# Write each stage of the kNN job as a file.

STAGE_FILES = [
    "default_counts.tsv",
    "weekday_counts.tsv",
    "min_max.tsv",
    "scaled_train.parquet",
    "scaled_test.parquet",
    "predicted.tsv",
]


def write_stages(
    folder: Path,
    census: Census,
    scaler: Any,
    sides: tuple[Subset, Subset],
    predictions: Predictions,
) -> None:
    """Write the stages of one model's `predictions`."""
    defaults, weekdays, extremes, *scaled, predicted = (folder / name for name in STAGE_FILES)
    for counts, path in ((census.default_counts, defaults), (census.weekday_counts, weekdays)):
        write_rows(pd.DataFrame(counts.items()), path, "\t", header=False)
    ranges = {"column": scaler.feature_names_in_, "min": scaler.data_min_, "max": scaler.data_max_}
    write_rows(pd.DataFrame(ranges), extremes, "\t")
    id_name, target = predictions.id, predictions.target
    for side, path in zip(sides, scaled, strict=True):
        X = scaler.transform(side[list(scaler.feature_names_in_)])
        blocks = stream(partial(with_column, X, target, side[target]))
        write_blocks((block.reset_index(names=id_name) for block in blocks), path)
    with predicted.open("w", encoding="utf-8", newline="") as file:
        for block in predictions.blocks():
            labels = block[[id_name]].assign(predicted=(block.iloc[:, -1] > 0.5).astype(int))
            write_rows(labels, file, "\t", header=False)
