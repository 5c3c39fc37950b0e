"""The study's tables, from its test results."""

from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import Binning, Bins, raw_columns
from loan_analytics.cluster.partitions import tally
from loan_analytics.core.columns import BLANK
from loan_analytics.core.values import TEXT
from loan_analytics.counts.census import WEEKDAYS, Segments, weekdays_of
from loan_analytics.counts.outcomes import CategoryCounts
from loan_analytics.evaluation.stability import psi
from loan_analytics.jobs.against import AUCDifference
from loan_analytics.models.fitted import Fitted
from loan_analytics.study import sides as counting
from loan_analytics.study.findings import Benchmark, ModelResult, Recommendation
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.screening import Profile
from loan_analytics.study.sides import ColumnRoles, Holdout

# The test rows' (goods, bads) in each cell of a term.
TestCounts = dict[tuple[Bins, ...], np.ndarray]


def stacked(parts: dict[str, pd.DataFrame], key: str) -> pd.DataFrame:
    return pd.concat(parts, names=[key]).reset_index(level=0).reset_index(drop=True)


def of_models(
    results: dict[str, ModelResult], choice: Recommendation, benchmarks: dict[str, Benchmark]
) -> dict[str, pd.DataFrame]:
    made = {
        "gains": {name: each.evaluation.gains() for name, each in results.items()},
        "calibration": {name: each.evaluation.calibration() for name, each in results.items()},
        "cutoffs": {name: each.cutoffs for name, each in results.items()},
        "grades": {name: each.grades for name, each in results.items()},
    }
    tables = {"comparison": _comparison(results, choice, benchmarks)}
    tables |= {name: stacked(parts, "model") for name, parts in made.items()}
    if benchmarks:
        tables["swap_set"] = stacked({n: each.swaps for n, each in benchmarks.items()}, "benchmark")
    return tables


def _comparison(
    results: dict[str, ModelResult], choice: Recommendation, benchmarks: dict[str, Benchmark]
) -> pd.DataFrame:
    overall = ["auc", "auc_low", "auc_high", "gini", "ks", "brier", "accuracy", "baseline_accuracy"]
    decided = ["precision", "recall", "f1"]
    rows = [
        {"model": name}
        | {field: getattr(model_result.evaluation, field) for field in overall + decided}
        | {"cutoff": model_result.at_cutoff.threshold}
        | {f"cutoff_{field}": getattr(model_result.at_cutoff, field) for field in decided}
        | {"train_auc": model_result.train_auc, "mean_risk": model_result.mean_risk}
        | choice.behind.get(name, AUCDifference(name, name, 0.0, 0.0)).fields()
        for name, model_result in results.items()
    ]
    rows += [
        {"model": n} | each.figures | each.difference.fields() for n, each in benchmarks.items()
    ]
    return pd.DataFrame(rows)


def of_cards(models: dict[str, Fitted]) -> dict[str, pd.DataFrame]:
    """Tabulate the columns that earn points. The table `bins` has the others."""
    tables = {}
    for name, each in models.items():
        if each.card:
            table = each.model.table()
            on_card = [term.name for term in each.card.points.terms if term.table.any()]
            tables[name] = table[table["column"].isin(on_card)].reset_index(drop=True)
    for each in models.values():
        if hasattr(each.model, "coefficients"):
            return tables | {"coefficients": each.model.coefficients()}
    return tables


def rates(loans: Subset, options: StudyOptions) -> dict[str, pd.DataFrame]:
    """Map each column to its default rates, with the weekday first."""
    roles, found = ColumnRoles.from_options(options), {}
    if (weekday := options.weekday) is not None:
        days = tally(partial(counting.count_days, weekday, roles), roles.narrowed(loans, weekday))
        weekdays = weekdays_of(pd.Index(days.names, TEXT), weekday).fillna(BLANK).tolist()
        order = [*WEEKDAYS, BLANK]
        found[weekday] = CategoryCounts(weekdays, days.outcomes).in_order(order).rates_by(order)
    for name in options.rates_by:
        if name not in found:
            segments = Segments.from_column(loans[name])
            count = partial(counting.count_segments, name, segments, roles)
            found[name] = tally(count, roles.narrowed(loans, name)).rates_by(segments.labels)
    return {name: table.reset_index(names="segment") for name, table in found.items()}


def cells(binning: Binning, results: dict[str, ModelResult], holdout: Holdout) -> TestCounts:
    """Count the test rows in every binned column, and in every term on a card."""
    cards = (model_result.card for model_result in results.values() if model_result.card)
    on_cards = (term.bins for card in cards for term in card.points.terms if term.varies)
    terms = list(dict.fromkeys([*((bins,) for bins in binning.bins), *on_cards]))
    rows = holdout.roles.narrowed(holdout.rows, *raw_columns(b for term in terms for b in term))
    return dict(
        zip(terms, tally(partial(counting.count_cells, terms, holdout.roles), rows), strict=True)
    )


def stability(
    results: dict[str, ModelResult], binning: Binning, test_cells: TestCounts
) -> pd.DataFrame:
    lines = [("score", name, model_result.psi) for name, model_result in results.items()]
    lines += [
        ("column", bins.name, psi(counts.sum(axis=1), test_cells[(bins,)].sum(axis=1)))
        for bins, counts in zip(binning.bins, binning.counts, strict=True)
    ]
    return pd.DataFrame(lines, columns=["of", "name", "psi"])


def columns(
    names: list[str],
    options: StudyOptions,
    profiles: dict[str, Profile],
    left_out: dict[str, str],
    binning: Binning,
    models: dict[str, Fitted],
    card: str | None,
) -> pd.DataFrame:
    """Say what became of each column on the card or, with no card, in all the models."""
    names = [name for name in (*names, *options.derived) if name != options.target]
    binned = {bins.name for bins in binning.bins}
    used = {}
    for name, model in models.items():
        if model.binning is None:
            used[name] = set(model.inputs.columns)
        else:
            used[name] = binned - model.exclusion_reasons.keys()
    described = [card] if card else list(models)
    in_use = set().union(*(used[name] for name in described))
    reasons = dict.fromkeys(binned, "the models asked for take only plain numbers")
    for name in reversed(described):
        reasons |= models[name].exclusion_reasons
    reasons = left_out | {name: reason for name, reason in reasons.items() if name not in in_use}
    for name in sorted(in_use & options.derived.keys()):
        for source in reasons.keys() & options.derived[name]:
            reasons[source] += f"; counts only through {name}"
    fields = {
        "blanks": pd.Series({name: p.blanks for name, p in profiles.items()}, dtype="Int64"),
        "special_codes": pd.Series({n: p.specials for n, p in profiles.items()}, dtype="Int64"),
        "iv": binning.information_values(),
        "left_out": pd.Series(reasons, dtype=object),
        "used_by": pd.Series({n: " ".join(m for m in used if n in used[m]) for n in names}),
    }
    return pd.DataFrame(fields, index=pd.Index(names, name="column")).reset_index()
