"""What `lifetime` and `forecast` found, and their reports."""

import json
import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from loan_analytics.core.errors import joined
from loan_analytics.counts.outcomes import Z95
from loan_analytics.lifetime.fitting import HELD_MONTHS
from loan_analytics.report.chart import BLUE, GREY, RED, Chart, percent
from loan_analytics.report.page import Findings, Section

# What `lifetime` and `forecast` found.

_CLOSE = 0.1  # a mean risk within this share of the observed incidence is near enough
_MISS = 0.15  # and so is a back-test within this share of the defaults
_DATED = ["drivers", "backtest"]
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
        """Warn of the horizons at which the risk is far off, and not by chance."""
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
            "Look for a change in lending, or a wave of defaults that `economy` could explain."
        )

    def backtest_misses(self) -> str | None:
        """Warn of the back-tests that are far off, and not by chance."""
        missed = [
            f"{row.predicted:,.0f} for {row.defaults:,} in the {row.months} months after "
            f"{row.as_of}"
            for row in self.tables.get("backtest", pd.DataFrame()).itertuples()
            if abs(row.predicted - row.defaults)
            > max(_MISS * row.defaults, _WIDER * Z95 * row.predicted**0.5)
        ]
        return f"The back-test misses: it predicts {joined(missed)}." if missed else None

    def by_date(self) -> dict[str, Any]:
        found = {
            n: json.loads(self.tables[n].to_json(orient="records"))
            for n in _DATED
            if n in self.tables
        }
        if (years := self.tables.get("years")) is not None:
            misses = (years["predicted"] - years["defaults"]).abs()
            found["yearly_error"] = float(misses.sum() / years["defaults"].sum())
        return found

    def fading(self) -> str:
        """Tell whether the slopes at the youngest and oldest ages differ beyond chance, at 95%."""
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
            **self.by_date(),
        }

    def text(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.outcomes.items())
        horizons = self.tables["horizons"].to_string(index=False, float_format="{:.4f}".format)
        dated = [
            self.tables[n].to_string(index=False, float_format="{:.4g}".format)
            for n in _DATED
            if n in self.tables
        ]
        if (error := self.by_date().get("yearly_error")) is not None:
            dated.append(
                f"Year by year, the predicted defaults miss by {error:.1%} of the actual ones."
            )
        counts = "\n\n".join([counts, *dated])
        return (
            f"{counts}\n\nOn {self.test_rows:,} test loans, within so many months of entry:\n"
            f"{horizons}\n\n{self.fading()}\n{on_evidence(*self.evidence)}"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class ForecastFindings(Findings):
    book: dict[str, float]  # its loans, balance, losses and any provision
    tables: dict[str, pd.DataFrame]
    evidence: tuple[int, int]

    def summary(self) -> dict[str, Any]:
        year, life = self.tables["months"][:12].sum(), self.tables["months"].sum()
        parts = {
            n: json.loads(self.tables[n].to_json(orient="records"))
            for n in ("stages", "scenarios")
            if n in self.tables
        }
        return (
            self.book
            | parts
            | {
                "loans": int(self.book["loans"]),
                "coverage": self.book.get("provision", life["loss"]) / (self.book["balance"] or 1),
                "defaults_12": year["defaults"],
                "defaults_lifetime": life["defaults"],
                "loss_12": year["loss"],
                "loss_lifetime": life["loss"],
                "share_beyond_evidence": life["loss_beyond_evidence"] / (life["loss"] or 1),
            }
        )

    def text(self) -> str:
        provision = " The provision is {provision:,.0f}, or {coverage:.2%}." * (
            "provision" in self.book
        )
        text = (
            "{loans:,} loans owe {balance:,.0f}." + provision + "\n"
            "In 12 months, expect {defaults_12:,.1f} defaults and a loss of {loss_12:,.0f}.\n"
            "Over their lives, {defaults_lifetime:,.1f} and {loss_lifetime:,.0f}, of which "
            "{share_beyond_evidence:.1%} rests on ages beyond the evidence."
        ).format(**self.summary())
        formats = {"coverage": "{:.2%}".format, "weight": "{:.0%}".format}
        tables = (
            self.tables[name] for name in ("stages", "scenarios", "segments") if name in self.tables
        )
        shown = (
            each.to_string(index=False, formatters=formats, float_format="{:,.0f}".format)
            for each in tables
        )
        return "\n\n".join([text, *shown])


def lifetime_charts(f: LifetimeFindings) -> dict[str, Chart]:
    curves, last = f.tables["curves"], f.evidence[1]
    whole = curves[curves["band"] == "all"]
    years = (
        {"years": Chart(_years, f.tables["years"], size=(9.6, 3))} if "years" in f.tables else {}
    )
    return years | {
        "default": Chart(_incidence, whole, "", last),
        "repayment": Chart(_incidence, whole, "repayment_", last),
        "bands": Chart(_bands, curves.drop(whole.index), last, size=(9.6, 3.4)),
    }


def forecast_charts(f: ForecastFindings) -> dict[str, Chart]:
    titles = {"balance": "Opening balance", "defaults": "Defaults", "loss": "Loss, discounted"}
    months = f.tables["months"]
    charts = {n: Chart(_months, months, n, title, size=(3.2, 3)) for n, title in titles.items()}
    for name, own in f.tables["paths"].groupby("driver", sort=False) if "paths" in f.tables else []:
        paths = own.pivot_table("value", "month", "scenario", sort=False)
        charts[f"path_{name}"] = Chart(_scenarios, paths, f"The driver {name}", size=(4.8, 3))
    if "scenarios" in f.tables:
        names = {f"loss_{name}": name for name in f.tables["scenarios"]["scenario"]}
        losses = months.set_index("month")[list(names)].rename(columns=names)
        charts["scenarios"] = Chart(_scenarios, losses, "Loss in each month", size=(4.8, 3))
    return charts


def lifetime_sections(f: LifetimeFindings, charts: dict[str, Chart]) -> list[Section]:
    cards = f.tables["lifetime-scorecard"]
    counts = cards.groupby(["card", "column"])["points"].transform("nunique") > 1
    shown = {"slopes": f.tables["fading"], "cards": cards[counts], "options": f.options}
    return [Section("lifetime/model.html", _shared(f, charts) | shown)]


def forecast_sections(f: ForecastFindings, charts: dict[str, Chart]) -> list[Section]:
    years = f.tables["months"].groupby((f.tables["months"]["month"] + 11) // 12)
    by_year = years.sum().assign(balance=years["balance"].first()).reset_index(names="year")
    return [Section("lifetime/forecast.html", _shared(f, charts) | {"years": by_year})]


def _shared(f: LifetimeFindings | ForecastFindings, charts: dict[str, Chart]) -> dict[str, Any]:
    told = {"notes": f.notes, "tables": f.tables}
    return f.summary() | told | {"evidence": on_evidence(*f.evidence), "charts": charts}


def _incidence(axes: Any, curves: pd.DataFrame, prefix: str, last: int) -> None:
    ages, low, high = curves["age"], curves[prefix + "low"], curves[prefix + "high"]
    axes.fill_between(ages, low, high, color=BLUE, alpha=0.15, lw=0, label="95% interval")
    axes.plot(ages, curves[prefix + "incidence"], color=BLUE, label="Observed")
    axes.plot(ages, curves[prefix + "predicted"], "--", color=RED, label="Predicted")
    # At the first ages few loans may be at risk, and their wide interval must not set the scale.
    top = curves[[prefix + "high", prefix + "predicted"]][-1:].max(axis=None)
    _by_age(axes, "Repaid" if prefix else "Defaulted", last, top)


def _bands(axes: Any, curves: pd.DataFrame, last: int) -> None:
    for place, (band, own) in enumerate(curves.groupby("band")):
        axes.plot(own["age"], own["incidence"], color=f"C{place}", label=f"Band {band}")
        axes.plot(own["age"], own["predicted"], "--", color=f"C{place}")
    top = curves[["incidence", "predicted"]].max(axis=None)
    _by_age(axes, "Defaulted by band of score: observed, and predicted in dashes", last, top)


def _years(axes: Any, years: pd.DataFrame) -> None:
    axes.bar(years["year"], years["defaults"], color=BLUE, alpha=0.6, label="Actual")
    axes.plot(years["year"], years["predicted"], "o-", color=RED, label="Predicted")
    axes.set_title("Defaults by calendar year")
    axes.locator_params("x", integer=True)
    axes.grid(axis="y")
    axes.legend()


def _scenarios(axes: Any, paths: pd.DataFrame, title: str) -> None:
    for name, path in paths.items():
        axes.plot(path, label=name or "No scenario")
    axes.set(title=title, xlabel="Months from now", xlim=(0, None))
    axes.yaxis.set_major_formatter("{x:,.12g}")
    axes.grid(True)
    axes.legend()


def _by_age(axes: Any, title: str, last: int, top: float) -> None:
    axes.axvline(last, color=GREY, linestyle=":", label="End of the evidence")
    axes.set(title=title, xlabel="Age in months", xlim=(0, None), ylim=(0, 1.05 * top or 1))
    axes.grid(True)
    percent(axes.yaxis)
    axes.legend(loc="upper left")


def _months(axes: Any, months: pd.DataFrame, column: str, title: str) -> None:
    axes.plot(months["month"], months[column], color=BLUE)
    if column == "loss" and (beyond := months["loss_beyond_evidence"]).any():
        axes.fill_between(
            months["month"], beyond, color=RED, alpha=0.3, label="Beyond the evidence"
        )
        axes.legend()
    axes.set(title=title, xlabel="Months from now", xlim=(0, None), ylim=(0, None))
    axes.yaxis.set_major_formatter("{x:,.12g}")
    axes.grid(True)
