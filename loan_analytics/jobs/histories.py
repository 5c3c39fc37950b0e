"""Read a job's histories, and put their features beside the applications."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from loan_analytics.cluster.alignment import in_fixed_order
from loan_analytics.cluster.computing import collect
from loan_analytics.cluster.origins import meta_with_origin
from loan_analytics.cluster.partitions import Rows, as_lazy, is_lazy, map_blocks, meta_of
from loan_analytics.core.columns import as_list, match_column
from loan_analytics.core.errors import InputError, NoRows, listing
from loan_analytics.core.notes import warn
from loan_analytics.core.progress import step
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.histories.history import History
from loan_analytics.histories.messages import naming
from loan_analytics.histories.scan import HistoryFeatures, compute_features, learn_features
from loan_analytics.jobs.inputs import first_look, repeat_reading_notes
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.reading.urls import DatabaseUrl


def with_all_features(
    loans: Rows, histories: Mapping[str, History]
) -> tuple[Rows, dict[str, HistoryFeatures]]:
    """The applications with every feature that the histories give, for fitting."""
    found = {}
    joined = loans = in_fixed_order(as_lazy(loans)) if histories else loans
    for name, history in histories.items():
        if not isinstance(history, History):
            raise InputError(f"history[{name!r}] must be a History, such as History(rows, key=…).")
        repeat_reading_notes(history._rows)
        with step(f"Aggregating {name}"):
            found[name] = learn_features(history._rows, history._options, loans, name)
        if taken := [each for each in found[name].definition.names if each in joined.columns]:
            raise InputError(
                f"The history {name!r} gives {listing(taken, 3)}, which the table has already. "
                "Give the history another name."
            )
        joined = _beside(joined, found[name].frame)
    return joined, found


def is_as_of(column: str, histories: Mapping[str, Any]) -> bool:
    """Whether any of the histories takes this column of the applications for its `as_of`."""
    own = [each._options.as_of for each in histories.values() if isinstance(each, History)]
    return match_column(filter(None, set(own)), column) is not None


def read_histories(
    files: Mapping[str, Any], reading: ReadingOptions, inputs: Inputs
) -> dict[str, Rows]:
    """The rows of those that a model uses, with each column read as the model learnt it."""
    if any(DatabaseUrl.parse(path) for paths in files.values() for path in as_list(paths)):
        raise InputError(
            "Here --history takes files, and no database. Save the rows as a file, pass them from "
            "Python, or export the card to SQL."
        )
    found: dict[str, Any] = {}
    for name in files.keys() & inputs.histories.keys():
        history = inputs.histories[name]
        options = shared_by(reading)
        if all(re.fullmatch(r"column_\d+", each) for each in [history.key, *history.columns]):
            options = replace(options, header=False)  # as in the file that it learnt from
        try:
            table = first_look(files[name], options)
        except NoRows as error:
            warn(f"{error} So no application has any in the history {name!r}.")
            found[name] = []
            continue
        text = [*history.text, *history.dates]
        own = Inputs([each for each in history.columns if each != history.key], text=text)
        with naming(f"the history {name!r}"):
            types = dict.fromkeys(table.columns, "id") | own.reading(table.columns)[0]
        found[name] = read_table(files[name], options, types, history.special_codes)
    return found


def with_features(loans: Rows, inputs: Inputs, given: Mapping[str, Any] | None) -> Rows:
    """The applications with the features that a model needs. Pandas stays pandas."""
    if not (needed := inputs.to_compute(getattr(loans, "columns", []), given)):
        return loans
    loans = in_fixed_order(loans) if is_lazy(loans) else loans
    for name, rows in needed.items():
        history = inputs.histories[name]
        if isinstance(rows, list):
            rows = pd.DataFrame(rows, columns=None if rows else [history.key, *history.columns])
        repeat_reading_notes(rows)
        with step(f"Aggregating {name}"):
            features = compute_features(as_lazy(rows), history, as_lazy(loans), name).frame
        loans = _beside(loans, features if is_lazy(loans) else collect(features.copy))
    return loans


def shared_by(reading: ReadingOptions) -> ReadingOptions:
    """What a job's options for reading say of all its files, and not of the applications alone."""
    shared = ["blocksize", "encoding", "storage_options"]
    return ReadingOptions(**{name: getattr(reading, name) for name in shared})


def _beside(loans: Rows, features: Rows) -> Rows:
    before = meta_with_origin(loans)
    meta = _joined(before, meta_of(features))
    meta.attrs = before.attrs
    return map_blocks(_joined, loans, features, meta=meta)


def _joined(block: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    if len(block) and not block.index.equals(features.index):
        raise InputError(
            "The applications came in other partitions when they were read again. Persist them, or "
            "read them with read_loans."
        )
    others = block.drop(columns=features.columns, errors="ignore")
    return pd.concat([others, features.set_axis(block.index)], axis=1)
