"""The study's tables, from its test results."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.learnt import Binning
from loan_analytics.book.rates import count_by_day, default_rates, with_rates
from loan_analytics.book.weekdays import WEEKDAYS, weekdays_of
from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.columns import BLANK
from loan_analytics.evaluation.metrics import Evaluation
from loan_analytics.jobs.study.options import StudyOptions
from loan_analytics.jobs.study.screening import Profile
from loan_analytics.models.fitted import Fitted


def stacked(parts: dict[str, pd.DataFrame], key: str) -> pd.DataFrame:
    return pd.concat(parts, names=[key]).reset_index(level=0).reset_index(drop=True)


def of_models(
    results: dict[str, Evaluation], at_cutoff: dict[str, Evaluation], options: StudyOptions
) -> dict[str, pd.DataFrame]:
    amounts = {"gain": options.gain, "loss": options.loss}
    return {
        "comparison": _comparison(results, at_cutoff),
        "gains": stacked({name: each.gains() for name, each in results.items()}, "model"),
        "calibration": stacked(
            {name: each.calibration() for name, each in results.items()}, "model"
        ),
        "cutoffs": stacked(
            {name: each.cutoffs(**amounts) for name, each in results.items()}, "model"
        ),
    }


def _comparison(results: dict[str, Evaluation], at_cutoff: dict[str, Evaluation]) -> pd.DataFrame:
    overall = ["auc", "auc_low", "auc_high", "gini", "ks", "brier", "accuracy", "baseline_accuracy"]
    decided = ["precision", "recall", "f1"]
    return pd.DataFrame(
        {"model": name}
        | {field: getattr(result, field) for field in overall + decided}
        | {"cutoff": at_cutoff[name].threshold}
        | {f"cutoff_{field}": getattr(at_cutoff[name], field) for field in decided}
        for name, result in results.items()
    )


def rates(loans: Rows, options: StudyOptions) -> dict[str, pd.DataFrame]:
    """Column to its default rates: the weekday's first."""
    found = {}
    if (weekday := options.weekday) is not None:
        columns = loans[list(dict.fromkeys([weekday, options.target]))]
        days = tally(partial(count_by_day, weekday, options.target), columns)
        days = days.groupby(weekdays_of(days.index, weekday).fillna(BLANK)).sum()
        found[weekday] = with_rates(days.loc[[d for d in (*WEEKDAYS, BLANK) if d in days.index]])
    for column in options.rates_by:
        if column not in found:
            found[column] = default_rates(loans, column, target=options.target)
    return {column: table.rename_axis("segment").reset_index() for column, table in found.items()}


def groups(column: pd.Series, labels: np.ndarray, declined: dict[str, np.ndarray]) -> pd.DataFrame:
    """Approval and error rates in each of a protected column's groups, for each model."""

    def share(flags: np.ndarray, among: Any) -> pd.DataFrame:
        # Any share by segment is a default rate of some 0/1 column. Blanks keep the bands alike.
        rows = pd.DataFrame({"group": column.array, "flag": np.where(among, flags, np.nan)})
        return default_rates(rows, "group", target="flag")

    outcomes, parts = share(labels, True), {}
    for model, flags in declined.items():
        parts[model] = pd.DataFrame(
            {
                "count": outcomes["count"],
                "default_rate": outcomes["rate"],
                "approval_rate": share(~flags, True)["rate"],
                "goods_declined": share(flags, labels == 0)["rate"],
                "bads_approved": share(~flags, labels == 1)["rate"],
            },
            index=outcomes.index,
        ).reset_index()
    return stacked(parts, "model")


def stability(
    models: dict[str, Fitted], predictions: pd.DataFrame, binning: Binning, test: Rows
) -> pd.DataFrame:
    baselines = {name: model.baseline for name, model in models.items()}
    scores = {n: each.risk_psi(each.count_risks(predictions[n])) for n, each in baselines.items()}
    counts = [each.sum(axis=1) for each in binning.counts]
    binned = replace(next(iter(baselines.values())), bins=binning.bins, counts=counts, fill={})
    columns = binned.column_psi(tally(binned.count_block, test))
    parts = {"score": pd.Series(scores, name="psi"), "column": columns}
    return stacked({of: psi.rename_axis("name").reset_index() for of, psi in parts.items()}, "of")


def columns(
    names: list[str],
    target: str,
    profiles: dict[str, Profile],
    left_out: dict[str, str],
    binning: Binning,
) -> pd.DataFrame:
    """What became of each column. The counts are of training rows."""
    index = pd.Index([name for name in names if name != target], name="column")
    fields = {
        "blanks": pd.Series({name: p.blanks for name, p in profiles.items()}, dtype="Int64"),
        "special_codes": pd.Series(
            {name: p.specials for name, p in profiles.items()}, dtype="Int64"
        ),
        "iv": binning.information_values(),
        "left_out": pd.Series(left_out, dtype=object),
    }
    return pd.DataFrame(fields, index=index).reset_index()
