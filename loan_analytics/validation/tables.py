"""A validation's tables and summary."""

import math
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.evaluation.metrics import Evaluation, summarise
from loan_analytics.evaluation.stability import FEWEST_LOANS, psi
from loan_analytics.validation import backtests
from loan_analytics.validation.backtests import FEWEST_OF_EACH, FEWEST_OUTCOMES, Cohort
from loan_analytics.validation.verdicts import ValidationFindings, answers

_FIGURES = ["loans", "outcomes", "defaults", "rate", "risk", "auc", "psi", "jeffreys_p"]


def all_tables(f: ValidationFindings) -> dict[str, pd.DataFrame]:
    tables = {"grades": grades(f), "periods": periods(f)}
    if f.baseline is not None:
        tables["columns"] = columns(f)
    if f.segments:
        tables["segments"] = segments(f)
    return tables | f.comparisons[0].tables() if f.comparisons else tables


def grades(f: ValidationFindings) -> pd.DataFrame:
    counts = f.whole.grades
    loans, defaults, _ = counts.effective()
    with np.errstate(invalid="ignore"):
        risk = (counts.expected / counts.known).clip(0, 1)
    table = {
        "grade": f.grades,
        "loans": counts.known_rows.astype(int),
        "defaults": counts.bad_rows.astype(int),
        "rate": counts.rate,
        "risk": risk,
        "jeffreys_p": backtests.jeffreys_p(loans, defaults, risk),
        "binomial_p": backtests.binomial_p(loans, defaults, risk),
        "no_outcome": counts.open_rows.astype(int),
        "share": counts.total / counts.total.sum(),
    }
    mix = f.development_mix
    return pd.DataFrame(table | ({"development_share": mix} if mix else {}))


def periods(f: ValidationFindings) -> pd.DataFrame:
    return pd.DataFrame([period_row(f, each) for each in f.periods])


def period_row(f: ValidationFindings, loans: Cohort) -> dict[str, Any]:
    row = {"period": loans.name} | {name: getattr(loans, name) for name in _FIGURES}
    row["auc_low"], row["auc_high"] = loans.auc_interval
    if f.whole.shifts:
        row["points_shift"] = sum(loans.shifts.values())
    return row | {
        "immature": loans.immature,
        "note": _note(f, loans),
        "approval_rate": loans.approval_rate,
    }


def segments(f: ValidationFindings) -> pd.DataFrame:
    rows = [{"column": n} | period_row(f, each) for n, own in f.segments.items() for each in own]
    return pd.DataFrame(rows).rename(columns={"period": "segment"})


def columns(f: ValidationFindings) -> pd.DataFrame:
    names = ["period", "column", "psi", *(["points_shift"] if f.whole.shifts else [])]
    rows = [
        {"period": each.name, "column": name, "psi": each.column_psi(name)}
        | {"points_shift": each.shifts.get(name)}
        for each in f.periods
        for name in f.columns
    ]
    return pd.DataFrame(rows, columns=names)


def summary(f: ValidationFindings) -> dict[str, Any]:
    whole, then, found = f.whole, f.development.auc, answers(f)
    figures: dict[str, Any] = dict.fromkeys(field.name for field in fields(Evaluation))
    if 0 < whole.defaults < whole.outcomes:
        figures |= asdict(summarise(whole.counts.with_outcome(), 0.5))
        figures["brier"] = float(f.squared_error / whole.totals.known[0])  # exact, unlike cells
    figures["hosmer_lemeshow_p"] = backtests.hosmer_lemeshow_p(*whole.grades.effective())
    figures["herfindahl"] = backtests.herfindahl(whole.grades.total)
    if then is not None:
        figures["auc_p"] = backtests.auc_p(then, whole.auc, whole.auc_standard_error)
        figures["development_auc"] = then
    if mix := f.development_mix:
        figures["grade_psi"] = psi(np.array(mix), whole.grades.total)
    figures |= {name: getattr(whole, name) for name in _FIGURES if name != "auc"}
    figures["psi"] = f.compared.psi
    figures["auc_error"] = whole.counts.auc_error()
    figures["approval_rate"] = whole.approval_rate
    if f.comparisons:
        figures["against"] = f.comparisons[0].summary()
    if f.recalibration is not None:
        figures["recalibration"] = dict(zip(["intercept", "slope"], f.recalibration, strict=True))
    return {name: None if _is_blank(value) else value for name, value in figures.items()} | {
        "immature_periods": [each.name for each in f.periods if each.immature],
        "verdicts": {question: answer.colour for question, answer in found.items()},
        "reasons": {question: answer.text for question, answer in found.items()},
    }


def _is_blank(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _note(f: ValidationFindings, loans: Cohort) -> str:
    """Say why a figure is blank or biased."""
    notes = []
    if f.whole.outcomes and not loans.outcomes:
        notes.append("no outcomes")
    elif loans.outcomes and loans.immature:
        notes.append(f"immature: {loans.open_share:.0%} have no outcome")
    if 0 < loans.outcomes < FEWEST_OUTCOMES:
        notes.append(f"too few outcomes to test (under {FEWEST_OUTCOMES})")
    elif loans.outcomes and not loans.ranks:
        rare = "defaults" if loans.defaults < FEWEST_OF_EACH else "repaid loans"
        none = loans.defaults in (0, loans.outcomes)
        notes.append(f"no {rare}, so no AUC" if none else f"too few {rare} for an AUC")
    if f.baseline is None and not f.reference:
        notes.append("nothing to compare with for a PSI")
    elif loans.loans < FEWEST_LOANS:
        notes.append(f"too few loans for a PSI (under {FEWEST_LOANS})")
    elif loans.name in f.reference and loans in f.periods:
        notes.append("the reference for PSI")
    return "; ".join(notes)
