"""The reports of `lifetime` and `forecast`."""

import json
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from loan_analytics.core.errors import joined
from loan_analytics.lifetime.fitting import HELD_MONTHS
from loan_analytics.report.chart import BLUE, GREY, RED, Chart, drawn, percent
from loan_analytics.report.page import Section, page_html, repeat_summary
from loan_analytics.report.result import Findings

# What `lifetime` and `forecast` found.

_CLOSE = 0.1  # a mean risk within this share of the observed incidence is near enough
_WIDER = 1.3  # makes an interval of 95% one of 99%, as several horizons are tried


def on_evidence(first: int, last: int) -> str:
    text = (
        f"Beyond age {last} there were too few training loans, so each hazard is held at its "
        f"average from age {max(0, last + 1 - HELD_MONTHS)} on."
    )
    if first > 1:
        text += f" There were few or none before age {first} too, so earlier risks are a guess."
    return text


@dataclass(frozen=True, kw_only=True, eq=False)
class LifetimeFindings(Findings):
    train_rows: int
    test_rows: int
    outcomes: dict[str, int]  # of all loans: "defaults", "repaid" and "open"
    evidence: tuple[int, int]
    tables: dict[str, pd.DataFrame]

    def misses(self) -> str | None:
        """A warning of the horizons at which the risk is far off, and not by chance."""
        missed = [
            f"{row.mean_risk:.1%} against {row.incidence:.1%} within {row.months} months"
            for row in self.tables["horizons"].itertuples()
            if abs(miss := row.mean_risk - row.incidence) > _CLOSE * row.incidence
            and not row.low <= row.incidence + miss / _WIDER <= row.high
        ]
        if not missed:
            return None
        return (
            f"The test loans' mean risk is far from the share that defaulted: {joined(missed)}. "
            "The model knows a loan's age and not the date, so look for a wave of defaults in the "
            "calendar, or a change in lending."
        )

    def fading(self) -> str:
        """Whether the slopes at the youngest and oldest ages differ beyond chance, at 95%."""
        if len(slopes := self.tables["fading"]) < 2:
            return "There is too little to tell whether the score's effect fades with age."
        young, old = slopes.iloc[0], slopes.iloc[-1]
        if abs(old.slope - young.slope) <= math.hypot(*(r.high - r.slope for r in (young, old))):
            return "The test loans show no sign that the score's effect fades with age."
        change, among = ("fades", "old") if old.slope < young.slope else ("grows", "young")
        return (
            f"The score's effect {change} with age. The model has one effect for all ages, so it "
            f"sets {among} loans further apart than they are."
        )

    def summary(self) -> dict[str, Any]:
        return {
            "rows": self.train_rows + self.test_rows,
            **self.outcomes,
            "train_rows": self.train_rows,
            "test_rows": self.test_rows,
            "evidence_from": self.evidence[0],
            "evidence_to": self.evidence[1],
            "horizons": json.loads(self.tables["horizons"].to_json(orient="records")),
            "fading": self.fading(),
            "notes": self.notes.texts,
            "warnings": self.notes.warnings,
        }

    def text(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.outcomes.items())
        horizons = self.tables["horizons"].to_string(index=False, float_format="{:.4f}".format)
        return (
            f"{counts}\n\nOn {self.test_rows:,} test loans, within so many months of entry:\n"
            f"{horizons}\n\n{self.fading()}\n{on_evidence(*self.evidence)}"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class ForecastFindings(Findings):
    loans: int
    balance: float
    months: pd.DataFrame
    evidence: tuple[int, int]

    def summary(self) -> dict[str, Any]:
        year, life = self.months[:12].sum(), self.months.sum()
        return {
            "loans": self.loans,
            "balance": self.balance,
            "defaults_12": year["defaults"],
            "defaults_lifetime": life["defaults"],
            "loss_12": year["loss"],
            "loss_lifetime": life["loss"],
            "share_beyond_evidence": life["loss_beyond_evidence"] / (life["loss"] or 1),
            "notes": self.notes.texts,
            "warnings": self.notes.warnings,
        }

    def text(self) -> str:
        return (
            "{loans:,} loans owe {balance:,.0f}.\n"
            "In 12 months, expect {defaults_12:,.1f} defaults and a loss of {loss_12:,.0f}.\n"
            "Over their lives, {defaults_lifetime:,.1f} and {loss_lifetime:,.0f}, of which "
            "{share_beyond_evidence:.1%} rests on ages beyond the evidence."
        ).format(**self.summary())


def lifetime_html(f: LifetimeFindings) -> str:
    curves, cards = f.tables["curves"], f.tables["lifetime-scorecard"]
    whole = curves[curves["band"] == "all"]
    by_age = {"Defaulted": (whole, ""), "Repaid": (whole, "repayment_")}
    by_band = {f"Band {n}": (own, "") for n, own in curves.drop(whole.index).groupby("band")}
    counts = cards.groupby(["card", "column"])["points"].transform("nunique") > 1
    shown = {
        "by_age": drawn((9.6, 3.4), _incidence, by_age, f.evidence[1], False),
        "by_band": drawn((9.6, 2.8), _incidence, by_band, f.evidence[1], True),
        "slopes": f.tables["fading"],
        "cards": cards[counts],
        "options": f.options,
    }
    return _page("Lifetime risk", "lifetime/model.html", f, shown)


def forecast_html(f: ForecastFindings) -> str:
    years = f.months.groupby((f.months["month"] + 11) // 12)
    by_year = years.sum().assign(balance=years["balance"].first()).reset_index(names="year")
    shown = {"chart": drawn((9.6, 3), _months, f.months), "years": by_year}
    return _page("Expected loss", "lifetime/forecast.html", f, shown)


def _page(title: str, template: str, f: LifetimeFindings | ForecastFindings, shown: dict) -> str:
    shown |= f.summary() | {"evidence": on_evidence(*f.evidence), "remarks": f.notes.remarks}
    repeat = Section("study/repeat.html", repeat_summary(f.origin, f.options))
    return page_html(title, [Section(template, shown), repeat])


def _incidence(
    chart: Chart, panels: dict[str, tuple[pd.DataFrame, str]], last: int, one_scale: bool
) -> None:
    """Each panel has its curves, and the prefix of its columns."""
    row = chart.subplots(1, len(panels), sharex=True, sharey=one_scale, squeeze=False)[0]
    for axes, (title, (curves, prefix)) in zip(row, panels.items(), strict=True):
        ages, low, high = curves["age"], curves[prefix + "low"], curves[prefix + "high"]
        axes.fill_between(ages, low, high, color=BLUE, alpha=0.15, lw=0, label="95% interval")
        axes.plot(ages, curves[prefix + "incidence"], color=BLUE, label="Observed")
        axes.plot(ages, curves[prefix + "predicted"], "--", color=RED, label="Predicted")
        axes.axvline(last, color=GREY, linestyle=":", label="End of the evidence")
        axes.set(title=title, xlabel="Age in months")
        axes.grid()
    # At the first ages few loans may be at risk, and their wide interval must not set the scale.
    tops = [c[[p + "high", p + "predicted"]][-1:].max(axis=None) for c, p in panels.values()]
    for axes, top in zip(row, tops, strict=True):
        axes.set(xlim=(0, None), ylim=(0, 1.05 * (max(tops) if one_scale else top)))
        percent(axes.yaxis)
    if not one_scale:
        row[0].legend(loc="upper left")


def _months(chart: Chart, months: pd.DataFrame) -> None:
    titles = {"balance": "Opening balance", "defaults": "Defaults", "loss": "Loss, discounted"}
    for axes, (name, title) in zip(chart.subplots(1, 3), titles.items(), strict=True):
        axes.plot(months["month"], months[name], color=BLUE)
        axes.set(title=title, xlabel="Months from now", xlim=(0, None), ylim=(0, None))
        axes.yaxis.set_major_formatter("{x:,.12g}")
        axes.grid()
    beyond = months["loss_beyond_evidence"]
    axes.fill_between(months["month"], beyond, color=RED, alpha=0.3, label="Beyond the evidence")
    axes.legend()
