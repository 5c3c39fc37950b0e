"""The first steps of a study: join, read, count and split its loans."""

import sys
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import pandas as pd

import loan_analytics
from loan_analytics.cluster.alignment import in_fixed_order, with_column
from loan_analytics.cluster.origins import origin_of
from loan_analytics.cluster.partitions import Rows
from loan_analytics.core.columns import LABELS, OTHER_RISK
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.core.progress import step
from loan_analytics.counts.census import Census, take_census
from loan_analytics.counts.labels import Outcomes
from loan_analytics.histories.scan import HistoryFeatures
from loan_analytics.jobs.against import load, with_its_features
from loan_analytics.jobs.histories import is_as_of, with_all_features
from loan_analytics.jobs.label_join import join_labels
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import Kind
from loan_analytics.study import histories, sides
from loan_analytics.study.counting import ColumnRoles
from loan_analytics.study.files import settle_codes
from loan_analytics.study.holdout import Holdout
from loan_analytics.study.loading import Subset, Table
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.snapshots import check_split
from loan_analytics.tapes.definition import TARGET


@dataclass(frozen=True, eq=False)
class StudyData:
    options: StudyOptions  # with columns spelt as the table spells them
    origin: dict[str, Any]
    columns: list[str]  # of the applications, with their label and their histories' features
    histories: dict[str, HistoryFeatures]
    other_model: Fitted | None  # to compare with; its risks are the column `OTHER_RISK`
    census: Census
    train: Subset
    test: Subset
    both: Subset
    sizes: pd.DataFrame  # the rows, defaults and rate of each side
    holdout: Holdout


def load_data(loans: Rows, options: StudyOptions, is_as_read: bool) -> StudyData:
    """`is_as_read` says that the loans come straight from their files, as in a command."""
    origin, other = origin_of(loans), load(options.against)
    if options.labels is not None:
        with step("Joining the labels"):
            with_start = options.names_column("start") or is_as_of("start", options.history)
            joined = join_labels(
                loans, options.labels, id=options.id, target=options.target, with_start=with_start
            )
            loans, options = joined.rows, options.with_labels(joined)
    labels = origin[LABELS] = origin_of(loans).get(LABELS, {}) if options.target == TARGET else {}
    remark(labels.get("definition"))
    applications = loans = in_fixed_order(loans) if other else loans
    loans, drawn = with_all_features(loans, options.history)
    if other is not None:
        rows = {name: history._rows for name, history in options.history.items()}
        applications = with_its_features(other, applications, rows)
    options = replace(options, history=histories.as_tables(options.history))
    columns = list(loans.columns)
    options = options.located(columns)
    _check_names_are_free(options)
    loans, options, origin = settle_codes(loans, options, origin, is_as_read)
    target, outcomes = options.target, Outcomes.from_options(options.bad, options.good)

    with step("Reading and counting"):
        needed = loans[options.needed(columns)]
        if other is not None:
            needed = with_column(needed, OTHER_RISK, other.risks(applications))
        importing = partial(_import_for_later, options.kinds)
        table = Table.load(needed, options.id, meanwhile=importing)
        counted = table[[name for name in dict.fromkeys([target, options.weekday]) if name]]
        census = take_census(counted, target, options.weekday, outcomes)
        _check_both_outcomes(census.default_counts, target)

    with step("Splitting"):
        train, test, both = sides.split(table, outcomes, options)
        sizes = sides.sizes(train, test, both, options)
        check_split(labels, loans, train, test, options)
        holdout = Holdout.from_rows(test, ColumnRoles.from_options(options))

    return StudyData(
        options=options,
        origin=origin,
        columns=columns,
        histories=drawn,
        other_model=other,
        census=census,
        train=train,
        test=test,
        both=both,
        sizes=sizes,
        holdout=holdout,
    )


def _import_for_later(kinds: list[Kind]) -> None:
    """Matplotlib, scikit-learn and Numba, which the workers need not wait for."""
    import_module("loan_analytics.study.report")
    for kind in kinds:
        getattr(loan_analytics, kind.class_name)
    if compiled := sys.modules.get("loan_analytics.core.compiled"):  # one of the models has kernels
        compiled.start_numba()


def _check_names_are_free(options: StudyOptions) -> None:
    """The predictions have a column for the id, the label and each model."""
    names = [options.id or "row", options.target, *(kind.name for kind in options.kinds)]
    if taken := [name for name in names[:2] if names.count(name) > 1]:
        raise InputError(
            f"The predictions would have two columns called {taken[0]!r}. Rename yours."
        )


def _check_both_outcomes(counts: dict[str, int], target: str) -> None:
    if not counts["0"] or not counts["1"]:
        raise InputError(
            f"The label {target!r} has one class only: {counts['0']:,} repaid and "
            f"{counts['1']:,} defaulted."
        )
