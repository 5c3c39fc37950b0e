"""The reports of `lifetime` and `forecast`."""

import pandas as pd

from loan_analytics.lifetime.lifetime import ForecastFindings, LifetimeFindings, on_evidence
from loan_analytics.report.chart import BLUE, GREY, RED, Chart, drawn, percent
from loan_analytics.report.page import Section, page_html, repeat_summary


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
