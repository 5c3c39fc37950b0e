"""The first steps of a study: join, read, count and split its loans."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
import pandas as pd

import loan_analytics
from loan_analytics.cluster.alignment import in_fixed_order, with_column
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import Rows, as_lazy
from loan_analytics.core.columns import (
    LABELS,
    OTHER_RISK,
    TARGET,
    as_list,
    find_column,
    match_column,
)
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import collect_notes, remark, warn
from loan_analytics.core.output import Spool
from loan_analytics.core.progress import step
from loan_analytics.core.urls import is_url, public_url
from loan_analytics.core.values import is_numeric, joined_codes, spell, without_words, words_of
from loan_analytics.counts.census import Census, take_census
from loan_analytics.counts.labels import Outcomes, check_direction
from loan_analytics.estimators.base import blank_words
from loan_analytics.evaluation.risk_counts import auc_difference, count_scores
from loan_analytics.histories.choosing import naming
from loan_analytics.histories.history import History, HistoryFeatures
from loan_analytics.histories.options import HistoryOptions
from loan_analytics.jobs.against import Outsider, load, with_its_features
from loan_analytics.jobs.inputs import (
    check_not_in_percent,
    first_look,
    is_as_of,
    is_frame,
    join_labels,
    read_labelled,
    table_of,
    with_all_features,
)
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import STUDIED, Kind
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.study.fitting import Fitter, rows_digest, without_stale_bins
from loan_analytics.study.loading import PackedTable
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.sides import ColumnRoles, Holdout, SpooledColumn
from loan_analytics.study.splitting import Split, columns_to_load, split_study

OfStudy = TypeVar("OfStudy", bound=StudyOptions)


def read_for_study(source: Any, options: OfStudy) -> tuple[Rows, OfStudy]:
    """Read the loans and open the histories. The options then tell how to read them again."""
    reading = options.reading
    if is_frame(source):
        loans = as_lazy(table_of(source, reading))
        reading = reading_of(origin_of(source)).changed(**reading.changes())
    else:
        # Reading must know of a code that is a word among numbers, or it takes it for a fault.
        if words := words_of(options.special_codes):
            trial = reading.changed(special_codes=joined_codes(reading.special_codes, words))
            table = first_look(source, trial)
            types = {name: table.dtypes[find_column(table.columns, name)] for name in words}
            words = {name: own for name, own in words.items() if is_numeric(types[name])}
            reading = reading.changed(special_codes=joined_codes(reading.special_codes, words))
        if options.labels is None:
            loans = read_labelled(source, options.changed(reading=reading))
        else:  # the label is yet to be joined
            loans = table_of(source, reading, {} if options.id is None else {options.id: "id"})
    histories = {name: _opened(name, each, reading) for name, each in options.history.items()}
    return loans, options.changed(reading=reading, history=histories)


def settle_codes(loans: Rows, options: OfStudy) -> tuple[Rows, OfStudy]:
    """Move the codes that are blanks to the options for reading, and keep those that get bins."""
    loans, words = blank_words(loans, options.special_codes, options.candidates(loans.columns))
    read = options.reading.special_codes
    read = {match_column(loans.columns, n) or n: list(map(spell, own)) for n, own in read.items()}
    reading = options.reading.changed(special_codes=joined_codes(read, words))
    codes = without_words(options.special_codes, words)
    return loans, options.changed(special_codes=codes, reading=reading)


def reading_of(origin: dict[str, Any]) -> ReadingOptions:
    """Give the options with which a frame was read."""
    given = origin.get("options", {})
    return ReadingOptions().changed(**given | {"header": given.get("header", "infer") or False})


def repeating(command: str, source: Any) -> list[str]:
    """Give the first words of the command that repeats a job on the same files."""
    if is_frame(source):
        return [
            command,
            *([file["name"] for file in origin_of(source).get("files", [])] or ["FILE"]),
        ]
    return [command, *(public_url(each) if is_url(each) else str(each) for each in as_list(source))]


def as_stored(options: OfStudy) -> OfStudy:
    """Leave out a frame of labels and a model that was never saved, which have no name to store."""
    against = options.against if isinstance(options.against, str | os.PathLike) else None
    labels = None if is_frame(options.labels) else options.labels
    return options.changed(labels=labels, against=against and os.fspath(against))


# A study's histories: to and from the tables of its file, and what each adds to the card.


def _opened(name: str, table: Any, reading: ReadingOptions) -> History:
    """Open the history that a table `[history.NAME]` describes."""
    if isinstance(table, History):
        return table
    own = dict(table)
    files, query = own.pop("files"), own.pop("query", None)
    given = (
        reading.shared().changes() | own.pop("reading", {}) | ({"query": query} if query else {})
    )
    reading = ReadingOptions.given(given, f"history.{name}.reading")
    codes = joined_codes(reading.special_codes, HistoryOptions.given(own).special_codes)
    with naming(f"the history {name!r}"):
        rows = read_table(files, reading, {as_list(table["key"])[-1]: "id"}, codes)
    own["special_codes"] = codes
    history = History(rows, **own)
    history._table = table | {"files": list(map(os.fspath, as_list(files)))}
    history._table["reading"] = {
        k: v for k, v in table.get("reading", {}).items() if k != "storage_options"
    } or None
    return history


def as_tables(histories: Mapping[str, History]) -> dict[str, dict[str, Any]]:
    """Describe each history as its table in a config. Rows from no file have no `files`."""
    tables = {}
    for name, history in histories.items():
        origin = origin_of(history._rows)
        reading = reading_of(origin).changes()
        table: dict[str, Any] = {"files": [file["name"] for file in origin.get("files", [])]}
        table |= {"query": reading.pop("query", None)} | history._options.shown()
        table |= {"reading": reading}
        tables[name] = history._table or {key: value for key, value in table.items() if value}
    return tables


def history_gains(
    histories: Mapping[str, HistoryFeatures],
    fitter: Fitter,
    refitter: Callable[[StudyOptions], Fitter],
    options: StudyOptions,
    holdout: Holdout,
) -> pd.DataFrame:
    """Give a row for each history, with the test AUC of a plain card fitted without it."""

    def risks_of(fitter: Fitter) -> SpooledColumn:
        return holdout.risks(Fitted(fitter.fit(STUDIED["scorecard"])))

    lines, risks = [], risks_of(fitter)
    counts = count_scores(holdout.batches(risks))
    for name, found in histories.items():
        own = set(found.definition.names)
        if own.isdisjoint([*fitter.features, *sum(options.derived.values(), ())]):
            warn(f"The options leave out every feature of the history {name!r}. See features.")
        own |= {rule for rule, inputs in options.derived.items() if own.intersection(inputs)}
        if {*fitter.features, *options.in_force().derived} <= own:
            without = Spool(np.zeros(len(block)) for block in risks)
        else:
            with collect_notes():  # they would be about a card that nobody sees
                without = risks_of(refitter(options.changed(drop=[*options.drop, *own])))
        fewer = count_scores(holdout.batches(without))
        gain, margin = auc_difference(holdout.batches(risks, without), counts, fewer)
        lines.append(
            {
                "history": name,
                "applications": found.applications,
                "without_rows": found.without_rows,
                "features": len(found.definition.features),
                "auc_without": fewer.auc(),
                "auc": counts.auc(),
                "auc_difference": gain,
                "difference_low": gain - margin,
                "difference_high": gain + margin,
            }
        )
    return pd.DataFrame(lines)


@dataclass(frozen=True, eq=False)
class StudyData:
    options: StudyOptions  # with columns spelt as the table spells them
    origin: dict[str, Any]
    columns: list[str]  # of the applications, with their label and their histories' features
    histories: dict[str, HistoryFeatures]
    other_model: Fitted | Outsider | None  # to compare with; its risks are the column `OTHER_RISK`
    census: Census
    split: Split
    holdout: Holdout


def load_data(loans: Rows, options: StudyOptions) -> StudyData:
    origin, other = origin_of(loans), load(options.against, may_be_column=True)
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
        if isinstance(other.model, str):  # another model's risks are nothing to learn from
            options = options.changed(drop=[*options.drop, other.model])
    columns = list(loans.columns)
    options = options.changed(history=as_tables(options.history)).located(columns)
    _check_names_are_free(options)
    loans, options = settle_codes(loans, options)
    origin["special_codes"] = options.reading.special_codes
    for name in options.money_columns * (options.amount is not None):
        check_not_in_percent(loans, name)
    target, outcomes = options.target, Outcomes.from_options(options.bad, options.good)

    with step("Reading and counting"):
        needed = loans[columns_to_load(options, columns, labels)]
        if other is not None:
            needed = with_column(needed, OTHER_RISK, other.risks(applications))
        importing = partial(_import_for_later, options.kinds)
        table = PackedTable.load(needed, options.id, meanwhile=importing)
        counted = table[[name for name in dict.fromkeys([target, options.weekday]) if name]]
        census = take_census(counted, target, options.weekday, outcomes)
        _check_both_outcomes(census.default_counts, options)

    with step("Splitting"):
        split = split_study(table, outcomes, options, columns, labels)
        holdout = Holdout.from_rows(split.test, ColumnRoles.from_options(options))

    return StudyData(
        options=without_stale_bins(split.options, rows_digest(holdout)),
        origin=origin,
        columns=columns,
        histories=drawn,
        other_model=other,
        census=census,
        split=split,
        holdout=holdout,
    )


def _import_for_later(kinds: list[Kind]) -> None:
    """Import Matplotlib, scikit-learn and Numba, which the workers need not wait for."""
    import_module("matplotlib.figure")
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


def _check_both_outcomes(counts: dict[str, int], options: StudyOptions) -> None:
    repaid, defaulted = counts["0"], counts["1"]
    if not repaid or not defaulted:
        raise InputError(
            f"The label {options.target!r} has one class only: {repaid:,} repaid and "
            f"{defaulted:,} defaulted."
        )
    if not options.bad and not options.good:
        loans, remedy = repaid + defaulted, "Name the value that means default with `bad`."
        check_direction(options.target, defaulted / loans, loans, remedy)
