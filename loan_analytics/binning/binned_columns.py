"""What binning learnt: each column's bins, their counts, and their weights of evidence."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import Bins
from loan_analytics.binning.evidence import weights_of_evidence
from loan_analytics.binning.merging import best_cuts
from loan_analytics.binning.rules import Rule
from loan_analytics.binning.sample_weights import SampleWeights
from loan_analytics.core.columns import BLANK


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    bins: Bins
    counts: np.ndarray  # a row of (goods, bads) for each bin, by weight
    woe: np.ndarray  # after the rules
    iv: np.ndarray  # each bin's part, before the rules
    rule: Rule = field(default_factory=Rule)  # a model file keeps only its reason and reasons
    rows: np.ndarray | None = None  # as `counts`, unweighted, where the weights are a sample's
    rare: tuple[str, ...] | None = None  # the categories that training put in "other", if known
    # These serve fitting, and are not saved.
    admitted: bool = True  # it passes the screen, or the rules exempt it
    extra_penalty: float = 0.0  # on its coefficient in a regression
    p_value: float = np.nan  # of the screen's test
    shrinkage: np.ndarray | float = 0.0  # what taking out the categories' luck added to `woe`
    fine: Bins | None = None  # before any merging, and whatever bins the rules give
    fine_counts: np.ndarray | None = None

    def table(self) -> pd.DataFrame:
        rows = self.counts if self.rows is None else self.rows
        counts, rows, iv = map(self.bins.as_printed, (self.counts, rows, self.iv))
        labels, woe = self.bins.labels()[: len(iv)], self.woe[: len(iv)]
        return bin_table(self.bins.name, labels, counts, rows, woe, iv)

    def state(self) -> dict[str, Any]:
        arrays = {"counts": self.counts, "woe": self.woe, "iv": self.iv, "rows": self.rows}
        lists = {name: each.tolist() for name, each in arrays.items() if each is not None}
        words = {"reason": self.rule.reason, "reasons": self.rule.reasons}
        return self.bins.state() | lists | words | {"rare": self.rare}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "BinnedColumn":
        bins = Bins.restore(state)

        def array(name: str, *shape: int) -> np.ndarray:
            return np.array(state[name], dtype=float).reshape(len(bins), *shape)

        rows = array("rows", 2) if "rows" in state else None
        rare = None if state.get("rare") is None else tuple(state["rare"])
        reason = state.get("reason")
        # A file without `reasons` gave its reason for every bin.
        alike = dict.fromkeys([*bins.specials, BLANK], reason) if reason else {}
        rule = Rule(reason=reason, reasons=dict(state.get("reasons", alike)))
        return cls(bins, array("counts", 2), array("woe"), array("iv"), rule, rows, rare)


@dataclass(frozen=True, eq=False)
class Binning:
    classes: np.ndarray  # good, then bad
    columns: list[BinnedColumn]
    sample_weights: SampleWeights | None = None  # not saved

    @property
    def bins(self) -> list[Bins]:
        return [column.bins for column in self.columns]

    @property
    def counts(self) -> list[np.ndarray]:
        return [column.counts for column in self.columns]

    @property
    def totals(self) -> np.ndarray:
        return self.columns[0].counts.sum(axis=0)

    @property
    def effective_per_weight(self) -> np.ndarray:
        """What turns (goods, bads) by weight into effective sample sizes."""
        weights = self.sample_weights
        return np.ones(2) if weights is None else weights.effective_per_weight

    @property
    def regression_scale(self) -> float:
        return 1.0 if self.sample_weights is None else self.sample_weights.regression_scale

    def woe(self) -> list[np.ndarray]:
        return [column.woe for column in self.columns]

    def information_values(self) -> pd.Series:
        values = [column.iv.sum() for column in self.columns]
        return pd.Series(values, index=[bins.name for bins in self.bins], name="iv")

    def table(self) -> pd.DataFrame:
        return pd.concat([column.table() for column in self.columns], ignore_index=True)

    def as_rules(self, names: Iterable[str]) -> dict[str, dict[str, Any]]:
        """The bins of these columns, as rules that give them again."""
        by_name = {bins.name: bins for bins in self.bins}
        rules: dict[str, dict[str, Any]] = {}
        for name in names:
            bins = by_name[name]
            if bins.edges is None:
                rules[name] = {"groups": list(map(list, bins.groups))}
            else:
                exact = bins.edges.tolist()
                edges = [int(e) if e % 1 == 0 and abs(e) < 2**53 else e for e in exact]
                rules[name] = {"edges": edges}
        return rules

    def state(self) -> dict[str, Any]:
        return {"classes": self.classes, "columns": [column.state() for column in self.columns]}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Binning":
        return cls(state["classes"].reshape(2), list(map(BinnedColumn.restore, state["columns"])))


def bin_table(
    names: Any, labels: list[str], counts: np.ndarray, rows: np.ndarray, woe: Any, iv: Any
) -> pd.DataFrame:
    """`counts` give the rates, and `rows` the numbers of loans."""
    rows = rows.astype(int) if (rows == rows.round()).all() else rows
    weights = counts.sum(axis=1)
    rates = counts[:, 1] / np.where(weights > 0, weights, np.nan)
    lines = {"column": names, "bin": labels, "count": rows.sum(axis=1), "defaults": rows[:, 1]}
    return pd.DataFrame(lines | {"rate": rates, "woe": woe, "iv": iv})


def woe_under_rule(bins: Bins, rule: Rule, effective: np.ndarray) -> np.ndarray:
    """Each bin's weight of evidence under the rule, from its effective (goods, bads)."""
    totals, lines = effective.sum(axis=0), bins.as_printed(effective)
    if not totals.all():
        return np.zeros(len(bins))
    woe = weights_of_evidence(lines, totals)
    if rule.trend and bins.in_order:  # neighbours that break it share one weight of evidence
        ordered = lines[: bins.in_order]
        starts = [0, *best_cuts(ordered, totals, 0.0, rule.trend)]
        pooled = weights_of_evidence(np.add.reduceat(ordered, starts), totals)
        woe[: bins.in_order] = np.repeat(pooled, np.diff(starts, append=bins.in_order))
    imposed = {"neutral": 0.0, "worst": woe.min()}
    if bins.edges is None:  # a mistyped category falls in "other", and must gain nothing by it
        woe[bins.ordinary] = min(0.0, imposed.get(rule.other, woe[bins.ordinary]))
    if bins.blank_joins:
        return np.append(woe, woe[bins.of_category(BLANK)])
    woe[-1] = imposed.get(rule.blank, woe[-1])
    return woe
