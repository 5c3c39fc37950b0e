"""All that `portfolio` found, and what it says in words."""

import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

from loan_analytics.report.findings import Findings
from loan_analytics.tapes.definition import Definition
from loan_analytics.tapes.labels import LabelCounts

_WIDTH = 100
_LEVEL = 0.8  # defaults have levelled off once this share of them has come
_FEW_DEFAULTS = 10
# An age says little once fewer than this share of the loans are old enough for it.
_ENOUGH_LOANS = 0.1


@dataclass(frozen=True, kw_only=True, eq=False)
class PortfolioFindings(Findings):
    rows: int
    repeated_rows: int
    loans: int
    first_month: str
    last_month: str
    definition: Definition
    months: int
    label_counts: LabelCounts
    snapshot_counts: LabelCounts | None
    vintages: pd.DataFrame
    whole_curve: pd.DataFrame
    roll_rates: pd.DataFrame
    band_moves: pd.DataFrame
    statuses: pd.DataFrame
    bands: pd.DataFrame
    exits: pd.DataFrame

    @property
    def labels(self) -> int:
        return self.label_counts.labelled

    @property
    def rate(self) -> float | None:
        return self.label_counts.defaults / self.labels if self.labels else None

    def summary(self) -> dict[str, Any]:
        def rows_by(key: str, table: pd.DataFrame) -> dict[str, int]:
            return dict(zip(table[key], table["rows"].tolist(), strict=True))

        summary = {
            "rows": self.rows,
            "repeated_rows": self.repeated_rows,
            "loans": self.loans,
            "first_month": self.first_month,
            "last_month": self.last_month,
            "months": self.months,
            "labels": self.labels,
            "defaults": self.label_counts.defaults,
            "rate": self.rate,
            "too_young": self.label_counts.too_young,
            "too_young_defaults": self.label_counts.too_young_defaults,
            "vanished": self.label_counts.vanished,
            "transitions": int(self.roll_rates["loans"].sum()),
            "statuses": rows_by("status", self.statuses),
            "unnamed_statuses": rows_by("status", self.statuses.query("meaning == 'unnamed'")),
            "exits": rows_by("exit", self.exits),
            "notes": self.notes.texts,
            "warnings": self.notes.warnings,
            "joined_late": self.label_counts.joined_late,
            "inactive": self.label_counts.inactive,
            "indeterminate": self.label_counts.indeterminate,
        }
        if counts := self.snapshot_counts:
            summary |= {"snapshots": counts.labelled, "snapshot_defaults": counts.defaults}
        return summary

    def curve(self) -> pd.DataFrame:
        """The whole book's incidence, at the ages at which enough loans were seen."""
        curve = self.whole_curve
        return curve[curve["well_seen"] & (curve["loans"] >= _ENOUGH_LOANS * self.loans)]

    def timing(self) -> str | None:
        """How much of the defaults the labels' window catches."""
        curve = self.curve()["incidence"]
        if self.curve()["defaults"].sum() < _FEW_DEFAULTS:
            return None
        (first, oldest), shares = curve.index[[0, -1]], curve / curve.iloc[-1]
        ages = sorted({(shares >= _LEVEL).idxmax(), self.months} & set(range(first, oldest)))
        if not ages:
            return None
        later = "".join(f", and {shares[age]:.0%} by age {age}" for age in ages[1:])
        span = f"from age {first} to {oldest}" if first > 1 else f"in the first {oldest} months"
        return f"Of the defaults {span}, {shares[ages[0]]:.0%} have come by age {ages[0]}{later}."

    def text(self) -> str:
        counts = self.label_counts
        rate = "" if self.rate is None else f" ({self.rate:.2%})"
        lines = [
            f"{self.rows:,} rows: {self.loans:,} loans, from month {self.first_month} to "
            f"{self.last_month}",
            f"{self.labels:,} labels at {self.months} months, {counts.defaults:,} of them "
            f"defaults{rate}",
            counts.exclusions(self.definition),
        ]
        if snapshots := self.snapshot_counts:
            lines.append(
                f"{snapshots.labelled:,} rows of snapshots, {snapshots.defaults:,} of them "
                f"defaults. {snapshots.exclusions(self.definition)}"
            )
        lines += ["", " ".join(filter(None, [self.definition.in_words(), self.timing()]))]
        return "\n".join(textwrap.fill(line, _WIDTH) for line in lines)
