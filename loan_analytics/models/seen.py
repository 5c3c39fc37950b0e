"""What a model saw of each raw column that counts, even from behind a scaler."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from loan_analytics.binning.bins import Bins
from loan_analytics.binning.woe_binner import BinnedEstimator
from loan_analytics.cluster.partitions import Rows
from loan_analytics.models.fitted import Fitted
from loan_analytics.preprocessing.estimator import TableEstimator
from loan_analytics.preprocessing.min_max_scaler import MinMaxScaler

_SAMPLE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Seen:
    bins: Bins
    counts: np.ndarray  # the training rows in each bin
    blank_share: float
    rare: tuple[str, ...] | None = None  # the categories in "other", if known
    fill: float | None = None  # what the model puts in place of a blank


def seen_by(fitted: Fitted) -> list[Seen]:
    return _seen(fitted._steps)


def reads_raw_columns(fitted: Fitted) -> bool:
    """Whether its terms look at the raw columns, with no step between."""
    return fitted.log_odds is not None and len(fitted._steps) == 1


def raw_rows(fitted: Fitted, X: Any) -> Rows:
    """The needed columns under their training names, with special codes made blank."""
    first = fitted._steps[0]
    return first._match_columns(X) if isinstance(first, TableEstimator) else X


def _seen(steps: list[Any]) -> list[Seen]:
    first, *rest = steps
    if isinstance(first, MinMaxScaler):
        places = {name: place for place, name in enumerate(getattr(rest[0], "_columns", []))}
        return [_unscaled(s, first, places[s.bins.name]) for s in _seen(rest) if not s.bins.derived]
    if isinstance(first, BinnedEstimator):
        return _binned(first)
    return _indexed(first) if isinstance(first, TableEstimator) and not rest else []


def _binned(model: BinnedEstimator) -> list[Seen]:
    counting = {bins.name for bins in model._counting()}
    return [
        Seen(column.bins, rows, rows[-1] / rows.sum(), column.rare)
        for column in model._binning.columns
        if column.bins.name in counting
        for rows in [column.counts.sum(axis=1)]
    ]


def _indexed(knn: Any) -> list[Seen]:
    """A kNN has filled its blanks with the mean, so those are the rows that hold the mean."""
    baseline, shards = knn._baseline(), knn._shards
    sample = shards.take(np.arange(0, shards.rows, 1 + shards.rows // _SAMPLE_ROWS))
    return [
        Seen(bins, counts, np.mean(values == fill), fill=fill)
        for bins, counts, values in zip(baseline.bins, baseline.counts, sample.T, strict=True)
        for fill in [baseline.fill[bins.name]]
    ]


def _unscaled(seen: Seen, scaler: MinMaxScaler, place: int) -> Seen:
    low, high = np.nan_to_num([scaler.data_min_[place], scaler.data_max_[place]])
    span = high - low or 1.0
    # Rounding must not move a value that lies on an edge below it.
    edges = low + (np.asarray(seen.bins.edges) - 1e-9) * span
    bins = Bins(scaler._columns[place], edges)
    counts = np.append(seen.counts[: len(edges) + 1], seen.counts[-1])
    fill = None if seen.fill is None else low + seen.fill * span
    return replace(seen, bins=bins, counts=counts, fill=fill)
