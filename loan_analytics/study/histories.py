"""A study's histories: to and from the tables of its file, and what each adds to the card."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.origins import origin_of
from loan_analytics.core.columns import as_list
from loan_analytics.core.notes import collect_notes, warn
from loan_analytics.core.spool import Spool
from loan_analytics.evaluation.scored import auc_difference, count_scores
from loan_analytics.histories.aggregates import in_words
from loan_analytics.histories.history import History
from loan_analytics.histories.messages import naming
from loan_analytics.histories.scan import HistoryFeatures
from loan_analytics.jobs.histories import shared_by
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import STUDIED
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.reading.urls import DatabaseUrl
from loan_analytics.study.files import reading_of
from loan_analytics.study.fitting import Fitter
from loan_analytics.study.holdout import Column, Holdout
from loan_analytics.study.options import StudyOptions


def open_histories(tables: Mapping[str, Any], reading: ReadingOptions) -> dict[str, History]:
    """From the tables `[history.NAME]`."""
    opened = {}
    for name, table in tables.items():
        options = dict(table)
        files, own = options.pop("files"), replace(shared_by(reading), **options.pop("reading", {}))
        own = replace(own, query=options.pop("query", own.query))
        with naming(f"the history {name!r}"):
            rows = read_table(files, own, {as_list(table["key"])[-1]: "id"})
        opened[name] = History(rows, **options)
        without_password = [str(DatabaseUrl.parse(each) or each) for each in as_list(files)]
        opened[name]._table = table | {"files": without_password}
    return opened


def as_tables(histories: Mapping[str, History]) -> dict[str, dict[str, Any]]:
    """The reverse of `open_histories`. Rows that came from no file have no `files`."""
    tables = {}
    for name, history in histories.items():
        origin = origin_of(history._rows)
        reading, usual = vars(reading_of(origin)), vars(ReadingOptions())
        table: dict[str, Any] = {"files": [file["name"] for file in origin.get("files", [])]}
        table |= {"query": reading["query"]} | history._options.shown()
        reading = reading | {"query": None}
        table |= {"reading": {key: value for key, value in reading.items() if value != usual[key]}}
        tables[name] = history._table or {key: value for key, value in table.items() if value}
    return tables


def feature_words(histories: Mapping[str, HistoryFeatures]) -> dict[str, str]:
    """What each feature is."""
    return {
        feature.name: in_words(feature, name, found.definition)
        for name, found in histories.items()
        for feature in found.definition.features
    }


def gains(
    histories: Mapping[str, HistoryFeatures],
    fitter: Fitter,
    refitter: Callable[[StudyOptions], Fitter],
    options: StudyOptions,
    holdout: Holdout,
) -> pd.DataFrame:
    """A row for each history, with the test AUC of a plain card that is fitted without it."""

    def risks_of(fitter: Fitter) -> Column:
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
                without = risks_of(refitter(replace(options, drop=[*options.drop, *own])))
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
