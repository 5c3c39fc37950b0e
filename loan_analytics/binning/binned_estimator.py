"""What the estimators that start by binning share."""

import html
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import Binning, Bins, raw_columns
from loan_analytics.binning.fitting import learn_binning
from loan_analytics.binning.rules import locate_rules
from loan_analytics.cluster.partitions import Rows
from loan_analytics.core.columns import WEIGHT, by_column, find_column
from loan_analytics.core.values import joined_codes, without_words, words_of
from loan_analytics.counts.labels import check_direction, says_default
from loan_analytics.estimators.base import TableEstimator, blank_words, check_is_fitted, with_labels
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.report.chart import BLUE, Chart, percent, shortened


class BinnedEstimator(TableEstimator):
    """An estimator that starts by binning raw columns."""

    _takes_text = True

    edges: dict[str, Any] | None
    special_codes: dict[str, Any] | None
    rules: dict[str, Any] | None
    _binning: Binning

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_binning")

    @property
    def information_values_(self) -> pd.Series:
        """Each column's information value, by name."""
        check_is_fitted(self)
        return self._binning.information_values()

    def _inputs(self) -> Inputs:
        text = {b.name for b in (*self._binning.bins, *self._bins_in_use()) if b.edges is None}
        spans = (
            bins.derived for bins in self._bins_in_use() if bins.derived and bins.derived.styles
        )
        text |= {name for derived in spans for name in derived.inputs}  # dates
        inputs = super()._inputs()
        return replace(inputs, text=[name for name in inputs.columns if name in text])

    def _bins_in_use(self) -> list[Bins]:
        """Give the bins that make a difference to the result."""
        return self._binning.bins

    def _needed(self) -> list[str]:
        needed = set(raw_columns(self._bins_in_use()))
        return [name for name in self._columns if name in needed]

    def _learn_binning(self, rows: Rows, y: Any) -> Binning:
        codes = self._codes_with_bins(rows)
        binning = learn_binning(rows, rules=self.rules, edges=self.edges, special_codes=codes)
        if not says_default(binning.classes[1]):
            check_direction(
                getattr(y, "name", None) or "y",
                binning.totals[1] / binning.totals.sum(),
                binning.totals @ binning.effective_per_weight,
                "Give 1 for a default. If it is that already, say so with y.rename('default').",
            )
        return binning

    def _codes_with_bins(self, rows: Rows) -> dict[str, list[Any]]:
        return without_words(self._located_codes(rows), words_of(self._codes_as_blanks))

    def _located_codes(self, rows: Rows) -> dict[str, list[Any]]:
        known = [*rows.columns, *locate_rules(self.rules, rows.columns)]
        return by_column("special_codes", self.special_codes, dict.fromkeys(known))

    def _training_rows(self, X: Any, y: Any, sample_weight: Any = None) -> Rows:
        self.__dict__.pop("_binning", None)
        frame = self._learn_columns(X)
        frame, words = blank_words(frame, self._located_codes(frame), frame.columns)
        self._codes_as_blanks = joined_codes(self._codes_as_blanks, words)
        rows = with_labels(frame, y)
        if sample_weight is None:
            return rows
        if np.isscalar(sample_weight):
            return rows.assign(**{WEIGHT: sample_weight})
        return with_labels(rows, sample_weight, WEIGHT)

    def _state(self) -> dict[str, Any]:
        binning = self._binning.without_unused_values(self._bins_in_use())
        return super()._state() | {"binning": binning.state()}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._binning = Binning.restore(state["binning"])


class TabledBins:
    """What `WoEBinner` and the cards share: a table of bins, which can be drawn."""

    def _table(self) -> pd.DataFrame:
        raise NotImplementedError

    def table(self, column: str | None = None) -> pd.DataFrame:
        """List the bins of every column, or of one.

        Parameters
        ----------
        column : str, optional
            The one column to list.

        Returns
        -------
        pd.DataFrame
            A row for each bin: `column`, `bin`, its training `count`, `defaults` and `rate`, `woe`
            (weight of evidence), `iv` (information value) and, for a card, `points`.
        """
        check_is_fitted(self)
        table = self._table()
        if column is None:
            return table
        own = table["column"] == find_column(table["column"].unique(), column)
        return table[own].reset_index(drop=True)

    def plot(self, column: str, *, ax: Any = None) -> Any:
        """Draw a column's bins: each one's default rate and loans, and a card's points.

        Parameters
        ----------
        column : str
            The column.
        ax : matplotlib.axes.Axes, optional
            Where to draw it. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that it drew on.
        """
        bins = self.table(column).query("count > 0")
        return Chart(_draw_bins, bins, size=(6.4, 1.2 + 0.3 * len(bins))).plot(ax)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        """Show the bins that make a difference, once there are any."""
        if not hasattr(self, "_binning"):
            return f"<pre>{html.escape(repr(self))}</pre>"
        table = self._table().set_index(["column", "bin"]).drop(columns="iv")
        varies = table.iloc[:, -1].groupby("column").transform("nunique") > 1
        return table[varies].to_html(
            float_format=lambda number: f"{round(number, 3):,.12g}", na_rep="", max_rows=200
        )


def _draw_bins(axes: Any, bins: pd.DataFrame) -> None:
    bars = axes.barh(range(len(bins)), bins["rate"], color=BLUE, height=0.7)
    labels = [
        f"{line['count']:,.0f} loans"
        + (f", {line['points']:.0f} points" if "points" in line else "")
        for line in bins.to_dict("records")
    ]
    axes.bar_label(bars, labels, padding=3, size="small")
    axes.set_yticks(range(len(bins)), [shortened(name, 32) for name in bins["bin"]])
    axes.set(
        title=bins["column"].iloc[0], xlabel="Default rate", xlim=(0, 1.6 * bins["rate"].max())
    )
    axes.invert_yaxis()
    percent(axes.xaxis)
