"""A study as plain text."""

import textwrap

import pandas as pd

from loan_analytics.study.answer import accuracy_remark, answer
from loan_analytics.study.findings import StudyFindings

_WIDTH = 100


def study_text(findings: StudyFindings) -> str:
    census = findings.census
    parts = []
    if "synthetic" in findings.origin:
        parts.append("SYNTHETIC DATA: these loans are made up, and say nothing of real lending.")
    labels = {"0": "repaid", "1": "defaulted"}
    lines = [
        f"{census.rows:,} rows: "
        + ", ".join(f"{n:,} {labels.get(key, key)}" for key, n in census.default_counts.items())
    ]
    if census.weekday_counts:
        lines.append(", ".join(f"{day} {n:,}" for day, n in census.weekday_counts.items()))
    lines.append(f"{findings.train_rows:,} training rows, {findings.test_rows:,} test rows")
    parts += ["\n".join(lines), _comparison(findings)]
    prose = [accuracy_remark(findings), *answer(findings)]
    parts += [textwrap.fill(text, _WIDTH, break_on_hyphens=False) for text in prose if text]
    for column in findings.options.get("rates_by", []):
        rates = findings.rows_of("default_rates", column=column).drop(columns="column")
        parts.append(f"Default rates by {column}\n{_table(rates)}")
    for column in findings.options.get("protected", []):
        groups = findings.rows_of("groups", column=column, model=findings.shown)
        table = _table(groups.drop(columns=["column", "model"]))
        parts.append(f"{findings.shown} at its cut-off, by {column}\n{table}")
    return "\n\n".join(parts)


def _table(rows: pd.DataFrame) -> str:
    return rows.to_string(index=False, float_format="{:.3f}".format, max_rows=40)


def _comparison(findings: StudyFindings) -> str:
    lines = [
        f"{'':58}{'at a risk of 0.5':-^38}  {'at the chosen cut-off':-^28}",
        f"{'model':15}{'AUC':>6}  {'95% interval':14}{'train':7}{'KS':>5}  {'Brier':>5}  "
        f"{'accuracy':>8} {'baseline':>8} {'prec.':>6} {'recall':>6} {'F1':>6}  "
        f"{'cut-off':>7} {'prec.':>6} {'recall':>6} {'F1':>6}",
    ]
    for row in findings.tables["comparison"][: len(findings.results)].itertuples():
        lines.append(
            f"{row.model:15}{row.auc:6.3f}  {row.auc_low:.3f}-{row.auc_high:.3f}   "
            f"{row.train_auc:5.3f}  {row.ks:5.3f}  "
            f"{row.brier:5.3f}  {row.accuracy:8.3f} {row.baseline_accuracy:8.3f} "
            f"{row.precision:6.3f} {row.recall:6.3f} {row.f1:6.3f}  {row.cutoff:7.3f} "
            f"{row.cutoff_precision:6.3f} {row.cutoff_recall:6.3f} {row.cutoff_f1:6.3f}"
        )
    return "\n".join(lines)
