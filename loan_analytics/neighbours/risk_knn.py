"""`RiskKNN`."""

from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from loan_analytics.binning.bins import Binning, Bins, look_up, raw_columns
from loan_analytics.binning.woe_binner import WoEBinner
from loan_analytics.cluster.alignment import with_positions
from loan_analytics.cluster.computing import collect
from loan_analytics.cluster.partitions import Rows, is_lazy, meta_of, transform_blocks
from loan_analytics.core.columns import LABEL, POSITION
from loan_analytics.core.errors import InputError, check_whole
from loan_analytics.core.notes import remark
from loan_analytics.core.values import as_written, to_text
from loan_analytics.counts.labels import class_codes
from loan_analytics.estimators.base import parameters_from
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.binned_rows import NO_GAIN, PENALTY, BinnedRows, fit_platt
from loan_analytics.models.risk_model import RiskModel
from loan_analytics.neighbours.search import (
    Shards,
    Unordered,
    Vote,
    bernoulli_sample,
    calibrated_risk,
    defaults_among,
    neighbour_log_odds,
    past_loans,
    search,
    search_leave_one_out,
)
from loan_analytics.split import draws

_TUNING_ROWS = 10_000
_MAX_NEIGHBOURS = 1000
# Keeps the sample's draws apart from those of a split with the same seed.
_SALT = 0x5A17


@parameters_from(WoEBinner)
class RiskKNN(RiskModel, ClassifierMixin, BaseEstimator):
    """Exact kNN where distance means risk: each weight of evidence times its logistic coefficient.

    The share of defaults among the neighbours is calibrated by logistic regression on the training
    rows' leave-one-out shares. A fitted model contains the rows that it indexed.

    Parameters
    ----------
    n_neighbors : int, optional
        k. By default, the one of least leave-one-out log loss on the training rows.
    max_rows : int | None, default 50_000
        A larger table is indexed by a sample of this size, with a warning. None indexes all rows.
    seed : int, default 47
        Decides that sample.

    Attributes
    ----------
    n_neighbors_ : int
        The k in use.
    n_indexed_ : int
        The number of rows in the index.

    Examples
    --------
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> defaulted = [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60
    >>> model = RiskKNN(50).fit(loans, defaulted)
    >>> model.predict_proba(pd.DataFrame({"home": ["own", "rent"]}))[:, 1].round(1).tolist()
    [0.1, 0.4]
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        max_rows: int | None = 50_000,
        seed: int = 47,
        edges: dict[str, Any] | None = None,
        special_codes: dict[str, Any] | None = None,
        rules: dict[str, Any] | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.max_rows = max_rows
        self.seed = seed
        self.edges = edges
        self.special_codes = special_codes
        self.rules = rules

    def similar_loans(self, X: Any, *, n: int = 5) -> pd.DataFrame | dd.DataFrame:
        """Find the past loans that are most similar to each row.

        Parameters
        ----------
        X : pd.DataFrame | dd.DataFrame
            Applications, with the columns that the model uses.
        n : int, default 5
            How many past loans to give for each.

        Returns
        -------
        pd.DataFrame | dd.DataFrame
            `n` rows under each application's index; lazy for dask input. The columns are `rank`,
            `distance`, `loan` (its index label in training), `defaulted`, and the past loan's
            values in the columns that the model uses.

        Examples
        --------
        >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
        >>> model = RiskKNN().fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
        >>> model.similar_loans(loans.tail(1), n=2)[["rank", "distance", "home"]]
             rank  distance  home
        199     1       0.0  rent
        199     2       0.0  rent
        """
        check_is_fitted(self)
        self._check_count("n", n, self.n_indexed_)
        own = {"loan": self._loans.index, "defaulted": self._labels.astype(np.int64)}
        values = self._loans.reset_index(drop=True)
        taken = {name: f"{name}_" for name in ("rank", "distance", *own)}
        return self._search(X, n, past_loans, pd.DataFrame(own).join(values.rename(columns=taken)))

    def _probabilities(self, X: Any) -> Rows:
        check_is_fitted(self)
        aggregate = Unordered(calibrated_risk, self._class_names, self._calibration)
        return self._search(X, self.n_neighbors_, aggregate, self._labels)

    def _search(self, X: Any, k: int, aggregate: Vote, targets: Any) -> Rows:
        frame, embed = self._match_columns(X), self._embedding(self._binning)
        return search(self._shards, transform_blocks(embed, frame), k, aggregate, targets)

    def _check_options(self) -> None:
        check_whole("seed", self.seed, 0)
        if self.max_rows is not None:
            check_whole("`max_rows`", self.max_rows, 2)

    def _check_count(self, option: str, count: int, most: int) -> None:
        check_whole(option, count, 1)
        if count > most:
            raise InputError(f"{option} is {count:,}, but only {most:,} rows are indexed.")

    def _learn(self, rows: BinnedRows) -> RiskCounts:
        # Rounded, so that the order of a sum over partitions cannot reorder tied neighbours.
        found = dict(zip(rows.used, rows.regress(PENALTY).point[1:].round(4), strict=True))
        self._coefficients = np.array([found.get(column, 0.0) for column in rows.binning.columns])
        self._exclusion_reasons |= {
            column.bins.name: NO_GAIN for column in found if not found[column]
        }
        counting = list(self._tables(rows.binning))
        needed = rows.raw[[*raw_columns(counting), LABEL]]
        sample = self._sample(needed, int(rows.binning.totals.sum()))
        self._labels = class_codes(sample[LABEL], self.classes_).astype(np.uint8)
        self._loans = pd.DataFrame(
            {b.name: _plain(b.values_in(sample), numeric=b.edges is not None) for b in counting},
            index=sample.index.to_flat_index(),
        )
        self._index(rows.binning)
        return self._choose_k_and_calibrate(rows.prior_log_odds)

    def _tables(self, binning: Binning) -> dict[Bins, np.ndarray]:
        """Give the tables of the columns that distance is taken over: the first, if none tells."""
        places = np.flatnonzero(self._coefficients).tolist() or [0]
        return {
            binning.columns[p].bins: self._coefficients[p] * binning.columns[p].woe for p in places
        }

    def _bins_in_use(self) -> list[Bins]:
        return list(self._tables(self._binning))

    def _embedding(self, binning: Binning) -> Any:
        """Give the block step from raw columns to the coordinates that distance is taken over."""
        tables = self._tables(binning)
        return partial(look_up, list(tables), list(tables.values()))

    def _sample(self, rows: Rows, total: int) -> pd.DataFrame:
        """Sample the rows, in a seeded order too, so that ties favour no part of a sorted file."""
        size = min(total, self.max_rows or total)
        if size < total:
            remark(
                f"RiskKNN indexes a seeded sample of {size:,} of the {total:,} training rows. To "
                "lift the cap, set `max_rows`."
            )
        seed = int(self.seed) + _SALT
        # Eight standard deviations too many, so that the draw does not fall short.
        take = partial(bernoulli_sample, (size + 8 * size**0.5 + 20) / total, seed)
        build = partial(with_positions, take, rows, meta_of(rows).assign(**{POSITION: 0}))
        sample = collect(build) if is_lazy(rows) else build()
        return sample.iloc[np.argsort(draws(sample[POSITION].to_numpy(), seed))[:size]]

    def _index(self, binning: Binning) -> None:
        columns = [
            table[bins.assign(self._loans[bins.name])]
            for bins, table in self._tables(binning).items()
        ]
        self._shards = Shards.collect([columns], len(columns))
        self.n_indexed_ = len(self._loans)

    def _choose_k_and_calibrate(self, prior_log_odds: float) -> RiskCounts:
        """Choose k by the log loss of calibrated, leave-one-out risks."""
        others = self.n_indexed_ - 1
        if self.n_neighbors is None:
            most = min(max(1, others // 3), 4 * others**0.5, _MAX_NEIGHBOURS)
            ks = np.unique(np.geomspace(min(5, most), most, 12).round().astype(int))
        else:
            self._check_count("n_neighbors", self.n_neighbors, self.n_indexed_)
            ks = np.array([min(self.n_neighbors, others)])
        rows = np.arange(min(self.n_indexed_, _TUNING_ROWS))
        aggregate, labels = partial(defaults_among, ks), self._labels[rows]
        defaults = search_leave_one_out(
            self._shards, rows, self._shards.take(rows), ks[-1], aggregate, self._labels
        )
        trials = []
        for k, among in zip(ks, defaults.to_numpy().T, strict=True):
            raw = neighbour_log_odds(among, k)
            frame = pd.DataFrame({"raw": raw, LABEL: labels})
            intercept, slope = fit_platt(frame, lambda block: block["raw"], prior_log_odds)
            log_odds = intercept + slope * raw
            loss = np.mean(np.logaddexp(0, log_odds) - labels * log_odds)
            trials.append((loss, int(k), slope, raw))
        _, k, slope, raw = min(trials, key=lambda trial: trial[:2])
        # The whole table knows the default rate better than the sample does.
        rate = expit(prior_log_odds)
        intercept = brentq(lambda shift: expit(shift + slope * raw).mean() - rate, -1e3, 1e3)
        self.n_neighbors_ = int(self.n_neighbors or k)
        self._calibration = np.array([intercept, slope])
        return RiskCounts.rounded(expit(intercept + slope * raw), labels)

    def _recalibrate_log_odds(self, intercept: float, slope: float) -> None:
        self._calibration = slope * self._calibration + [intercept, 0]

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            "weights": self._coefficients,
            "k": self.n_neighbors_,
            "calibration": self._calibration,
            "labels": self._labels,
            "loan_ids": self._loans.index.to_numpy(),
            "loans": [column.to_numpy() for _, column in self._loans.items()],
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._coefficients = state["weights"].reshape(len(self._binning.bins))
        self._calibration = state["calibration"].reshape(2)
        bins = self._bins_in_use()
        columns = {
            each.name: _plain(pd.Series(values), numeric=each.edges is not None)
            for each, values in zip(bins, state["loans"], strict=True)
        }
        self._loans = pd.DataFrame(columns, index=state["loan_ids"])
        self._labels = state["labels"].astype(bool).astype(np.uint8).reshape(len(self._loans))
        self._index(self._binning)
        self.n_neighbors_ = state["k"]
        self._check_count("k", self.n_neighbors_, self.n_indexed_)


def _plain(column: pd.Series, numeric: bool) -> Any:
    return as_written(column) if numeric else to_text(column).array
