"""`History`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster import by_key
from loan_analytics.cluster.alignment import in_fixed_order
from loan_analytics.cluster.computing import collect, persist
from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import (
    Lazy,
    Rows,
    Table,
    add_up,
    as_lazy,
    is_lazy,
    map_blocks,
    map_objects,
    meta_of,
    tally,
    transform_blocks,
    unboxing,
    unchanged,
)
from loan_analytics.core.columns import by_column, find_columns
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.options import documented
from loan_analytics.core.progress import step
from loan_analytics.core.values import TEXT, blank_out, spell
from loan_analytics.estimators.inputs import LATEST, HistoryDefinition
from loan_analytics.histories import choosing
from loan_analytics.histories.choosing import naming, no_match_error, tell_of_matches
from loan_analytics.histories.options import HistoryOptions
from loan_analytics.histories.parcels import (
    Applications,
    ColumnSurvey,
    Matches,
    pack,
    survey_rows,
    to_times,
)
from loan_analytics.reading.dates import DateStyle

# Read a history once, and bring each application its features.
#
# The rows go to buckets of keys, where they are aggregated, and the features go back to the
# applications' blocks. Only the applications' keys and dates are ever in one place.

_BUCKETS = 32  # as many as dask shuffles in one stage
_STORED = ["encoding", "decimal", "header"]  # the options for reading that a model remembers


class HistoryFeatures(NamedTuple):
    frame: Lazy  # partitioned as the applications are
    definition: HistoryDefinition
    applications: int
    without_rows: int  # of those, with no row that counts


def learn_features(
    rows: Any, options: HistoryOptions, applications: Any, name: str | None = None
) -> HistoryFeatures:
    """List all the features that the rows give. Their names start with the history's, if any."""
    origin = origin_of(rows)
    given = by_column("special_codes", options.special_codes, rows.columns)
    codes = {name: list(map(spell, own)) for name, own in given.items()}
    history, columns = choosing.locate(options, [*rows.columns], [*applications.columns], codes)
    applications = _narrow(applications, history)
    as_of = None
    if history.as_of is not None:
        as_of = tally(ColumnSurvey.from_column, applications[history.as_of])
        history = replace(history, as_of_style=as_of.style(history.as_of))
    raw = choosing.to_survey(history, columns)

    def choose(parcels: Lazy, index: Lazy, time: ColumnSurvey | None) -> HistoryDefinition:
        timed = choosing.with_clock(history, time, as_of)
        boxes = map_objects(partial(survey_rows, timed, raw), parcels, index)
        prefix = "" if name is None else f"{name}_"
        survey = tally(unboxing(unchanged), boxes)
        found = choosing.choose_features(timed, options, columns, survey, prefix)
        if as_of is not None and found.as_of_style is not None:
            surveys = survey | ({history.time: time} if time else {})
            found = choosing.on_one_clock(
                found, as_of.clues, {n: surveys[n].clues for n in found.dates}
            )
        read_with = origin.get("options", {})
        reading = {n: read_with[n] for n in _STORED if read_with.get(n) not in (None, "infer")}
        if reading.get("encoding") == origin_of(applications).get("options", {}).get(
            "encoding", "utf-8"
        ):
            del reading["encoding"]  # which then follows that of the applications
        return choosing.with_declared_dates(
            replace(found, reading=reading), read_with.get("dtypes", {})
        )

    return _scan(rows, history, [*history.columns, *raw], applications, name, choose)


def compute_features(
    rows: Any, history: HistoryDefinition, applications: Any, name: str
) -> HistoryFeatures:
    """Work out the features of a stored definition."""
    applications = _narrow(applications, history)
    try:
        return _scan(rows, history, history.columns, applications, name, lambda *_: history)
    except InputError as error:
        if error.code != "ambiguous-date":
            raise
    # The dates are written otherwise than in training, so the whole columns must show their order.
    written = _select(rows, list(history.dates))
    orders = {each: DateStyle.infer(written[each]).day_first for each in history.dates}
    dates = {each: replace(style, day_first=orders[each]) for each, style in history.dates.items()}
    settled = replace(history, dates=dates)
    return _scan(rows, settled, history.columns, applications, name, lambda *_: settled)


def _scan(
    rows: Any,
    history: HistoryDefinition,
    columns: list[str],
    applications: Any,
    name: str | None,
    choose: Callable[[Lazy, Lazy, ColumnSurvey | None], HistoryDefinition],
) -> HistoryFeatures:
    from loan_analytics.histories import buckets  # with Numba, which other jobs can do without

    title, columns = "the history" + (f" {name!r}" if name else ""), list(dict.fromkeys(columns))
    with naming(title):
        rows = _select(rows, [*history.keys, *columns])
    if history.special_codes:
        rows = transform_blocks(partial(blank_out, codes=history.special_codes), rows)
    blocks = max(rows.npartitions, applications.npartitions)
    count = max(min(blocks, _BUCKETS), by_key.bucket_count(blocks))
    whole = applications.repartition(npartitions=1)
    (index,) = persist(map_objects(partial(Applications.from_rows, history, count), whole))
    parcels = by_key.to_parcels(partial(pack, history, columns), rows, count, index)
    matches: Matches = tally(_first_counts, parcels)
    lengths, undated = tally(partial(_count_applications, history), applications, _stack)
    # A stored definition also serves where either table is empty.
    if not matches.matched and ((matches.rows and sum(lengths)) or not history.features):
        raise no_match_error(title, history, matches.strangers)
    before, history = history, choose(parcels, index, matches.time)
    if history.as_of_style != before.as_of_style:
        (index,) = persist(map_objects(partial(Applications.from_rows, history, count), whole))

    aggregate = partial(buckets.aggregate, history, np.cumsum(lengths))
    results = by_key.to_parcels(aggregate, by_key.by_bucket(parcels, count), len(lengths), index)
    del parcels  # so that the workers drop each one once it is used
    counts = tally(_first_counts, results)
    tell_of_matches(title, history, matches, counts, sum(lengths), undated)

    types = {
        each.name: TEXT if each.aggregate == LATEST and each.column in history.text else float
        for each in history.features
    }
    meta = pd.DataFrame(columns=list(types), index=meta_of(applications).index).astype(types)
    returned = by_key.by_bucket(results, len(lengths))
    frame: Any = map_blocks(buckets.assemble, applications, returned, meta=meta)
    return HistoryFeatures(frame, history, sum(lengths), counts["without"])


def _select(rows: Any, names: list[str]) -> Any:
    names = list(dict.fromkeys(names))
    found = find_columns(rows.columns, names)
    return rows[found].rename(columns=dict(zip(found, names, strict=True)))


def _narrow(applications: Any, history: HistoryDefinition) -> Any:
    return persist(_select(in_fixed_order(applications), history.application_columns))[0]


def _first_counts(partition: pd.DataFrame) -> Any:
    return add_up([parcel.counts for parcel in by_key.first_parcels(partition)])


def _count_applications(history: HistoryDefinition, block: pd.DataFrame) -> tuple[list[int], int]:
    if history.as_of is None:
        return [len(block)], 0
    return [len(block)], int(np.isnan(to_times(block[history.as_of], history.as_of_style)).sum())


def _stack(parts: list[tuple[list[int], int]]) -> tuple[list[int], int]:
    return [length for lengths, _ in parts for length in lengths], sum(n for _, n in parts)


@documented(HistoryOptions)
class History:
    """Another table, such as earlier loans or bureau records, as features of each application.

    Only rows from before an application count for it. Any other date in a row counts as the days
    before the application. If it is not before, it is blank, and so is all that derives from it.

    Parameters
    ----------
    rows : dask or pandas DataFrame
        Any number of rows for each key, in any order.
    {options}

    Examples
    --------
    >>> import pandas as pd
    >>> earlier = pd.DataFrame({"customer": [7, 7, 7], "month": [1, 2, 3], "late": [0, 4, 90]})
    >>> history = History(earlier, key="customer", time="month", as_of="applied")
    >>> history.features(pd.DataFrame({"customer": 7, "applied": [3, 4]}))[["count", "late_max"]]
       count  late_max
    0    2.0       4.0
    1    3.0      90.0
    """

    def __init__(self, rows: Rows, **options: Any) -> None:
        self._rows, self._options = as_lazy(rows), HistoryOptions.given(options)
        self._table: dict[str, Any] = {}  # of a study's file, if it came from one

    def __repr__(self) -> str:
        options = ", ".join(f"{name} {value!r}" for name, value in self._options.shown().items())
        return f"A history with {options}.\nIts columns are {listing(self._rows.columns, 30)}."

    def features(self, applications: Table) -> Table:
        """Give each application's features. The history is read once, by this call.

        Parameters
        ----------
        applications : dask or pandas DataFrame
            With the key and any `as_of`. One key may have many applications.

        Returns
        -------
        dask or pandas DataFrame
            Of the same type, and with the same index. It has `count`, `since_last` and
            `since_first`; for numbers `COLUMN_mean`, `_min`, `_max`, `_sum` and `_last`; for text
            `COLUMN_VALUE_share`, of its eight commonest values; and `…_W` for each window W.

        Raises
        ------
        InputError
            If no key matches or, with `latest`, if the latest rows of a key differ.

        Examples
        --------
        >>> import pandas as pd
        >>> bureau = pd.DataFrame({"id": 1, "day": [-400, -20], "state": ["closed", "open"]})
        >>> found = History(bureau, key="id", time="day").features(pd.DataFrame({"id": [1]}))
        >>> found.loc[0, ["since_last", "state_open_share"]].tolist()
        [20.0, 0.5]
        """
        with step("Aggregating the history"):
            frame = learn_features(self._rows, self._options, as_lazy(applications)).frame
            return frame if is_lazy(applications) else collect(lambda: frame)
