"""Read a job's table, and put its histories' features and its labels beside it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.alignment import in_fixed_order
from loan_analytics.cluster.by_key import KeyIndex
from loan_analytics.cluster.computing import collect, current_client, persist
from loan_analytics.cluster.dask_internals import meta_with_origin, origin_of
from loan_analytics.cluster.partitions import (
    Rows,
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
from loan_analytics.core.columns import (
    ID,
    ID_COLUMN,
    LABELS,
    NAME_TARGET,
    START,
    TARGET,
    as_list,
    by_column,
    find_column,
    match_column,
)
from loan_analytics.core.errors import InputError, MissingColumn, NoRows, listing
from loan_analytics.core.notes import (
    Note,
    Notes,
    collect_notes,
    current_notes,
    pass_on,
    remark,
    warn,
)
from loan_analytics.core.overwriting import job_files, will_read
from loan_analytics.core.progress import step
from loan_analytics.core.values import blank_out, is_numeric, spell, to_keys, to_text
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.histories.choosing import naming
from loan_analytics.histories.history import (
    History,
    HistoryFeatures,
    compute_features,
    learn_features,
)
from loan_analytics.jobs.options import CountOptions
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import DatabaseUrl, ReadingOptions
from loan_analytics.reading.sources import share_count
from loan_analytics.reading.typed import lent

_IN_A_GRAPH, _PARTITION_BYTES = 2**20, 2**26


def is_frame(source: Any) -> bool:
    return hasattr(source, "columns")


def table_of(
    source: Any,
    reading: ReadingOptions,
    dtypes: dict[str, str] | None = None,
    blank_codes: dict[str, list[str]] | None = None,
) -> Rows:
    """Read files with a job's types and codes. A type of "" is inferred, and a frame's stay."""
    if not is_frame(source):
        dtypes = {name: kind for name, kind in (dtypes or {}).items() if kind}
        return read_table(source, reading, dtypes, blank_codes)
    table = source if isinstance(source, pd.DataFrame) else as_lazy(source)
    if (
        not is_lazy(table)
        and (size := table.memory_usage().sum()) > _IN_A_GRAPH
        and current_client()
    ):
        table = lent(table, share_count(size, _PARTITION_BYTES))
    repeat_reading_notes(table)
    codes = by_column("special_codes", reading.special_codes, table.columns)
    return transform_blocks(partial(blank_out, codes=codes), table) if codes else table


def first_look(source: Any, reading: ReadingOptions) -> Rows:
    """Look at the columns, with no notes: those depend on the types that a job then gives.

    Keep the result until the files are read again, and an archive is unpacked only once.
    """
    with collect_notes():
        return source if isinstance(source, pd.DataFrame) else table_of(source, reading)


def read_labelled(source: Any, options: CountOptions) -> Rows:
    """Read the label as text, so that a stray value gets the message about `bad` and `good`."""
    dtypes = {options.target: "text"} | ({} if options.id is None else {options.id: "id"})
    try:
        return table_of(source, options.reading, dtypes)
    except MissingColumn as error:
        if error.column == options.target:
            raise InputError(f"{error} {NAME_TARGET}", error.code) from None
        raise


def read_applications(
    source: Any, options: Any, inputs: Inputs, also: dict[str, str] | None = None
) -> tuple[Rows, str | None]:
    """Read each column as a model learnt it, and find the id column.

    `also` has the types of further columns that the job needs, if the files have them.
    """
    table = first_look(source, options.reading)
    columns = list(table.columns)
    types, codes = inputs.reading(columns)
    id = options.id and find_column(columns, options.id, "It is named as `id`.")
    id = id or match_column(columns, inputs.id or ID_COLUMN)
    if id is not None and types.get(id) != "text":
        types[id] = "id"
    for name, kind in (also or {}).items():
        if (own := match_column(columns, name)) and (kind == "text" or own not in types):
            types[own] = kind  # a model takes its numbers as text too
    types = dict.fromkeys(columns, "text") | types  # the rest need no notes
    return as_lazy(table_of(source, options.reading, types, codes)), id


def numbered(blocks: Iterable[pd.DataFrame], id: str | None) -> Iterator[pd.DataFrame]:
    """Give each block's id column its own name or, where there is none, number the rows."""
    rows = 0
    for block in blocks:
        if id is None:
            block = block.copy(deep=False)
            block.insert(0, ID, rows + np.arange(len(block)))
        rows += len(block)
        yield block.rename(columns={ID: id or "row"})


@contextmanager
def job_notes() -> Iterator[Notes]:
    """Collect a job's notes, and the files that it reads, for its result."""
    with collect_notes() as notes, job_files() as files:
        notes.files_read = files.read
        yield notes
    if current_notes.get() is not None:  # a command prints them; in Python the result shows them
        pass_on(notes)


def repeat_reading_notes(table: Rows) -> None:
    """Say again what was said when the table was read, and from where, for a job's result."""
    origin = origin_of(table)
    pass_on(origin.get("notes", []))
    will_read(*origin.get("read", []))


# Read a job's histories, and put their features beside the applications.


def with_all_features(
    loans: Rows, histories: Mapping[str, History]
) -> tuple[Rows, dict[str, HistoryFeatures]]:
    """Give the applications with every feature that the histories give, for fitting."""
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
    """Tell whether any of the histories takes this column of the applications for its `as_of`."""
    own = [each._options.as_of for each in histories.values() if isinstance(each, History)]
    return match_column(filter(None, set(own)), column) is not None


def read_histories(
    files: Mapping[str, Any], reading: ReadingOptions, inputs: Inputs
) -> dict[str, Rows]:
    """Read the histories that a model uses, with each column read as the model learnt it."""
    found = {name: rows for name, rows in files.items() if not _is_paths(rows)}
    for name in files.keys() & inputs.histories.keys() - found.keys():
        if any(map(DatabaseUrl.parse, as_list(files[name]))):
            raise InputError(
                "Here `history` takes files, and no database. Save the rows as a file, pass them "
                "from Python, or export the card to SQL."
            )
        history = inputs.histories[name]
        options = reading.shared().changed(**history.reading)
        if all(re.fullmatch(r"column_\d+", each) for each in [*history.keys, *history.columns]):
            options = options.changed(header=False)  # as in the file that it learnt from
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


def _is_paths(given: Any) -> bool:
    paths = [] if is_frame(given) else as_list(given)
    return bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths)


def with_features(loans: Rows, inputs: Inputs, given: Mapping[str, Any] | None) -> Rows:
    """Give the applications with the features that a model needs. Pandas stays pandas."""
    if not (needed := inputs.to_compute(getattr(loans, "columns", []), given)):
        return loans
    loans = in_fixed_order(loans) if is_lazy(loans) else loans
    for name, rows in needed.items():
        history = inputs.histories[name]
        rows = rows._rows if isinstance(rows, History) else rows
        if isinstance(rows, list):
            rows = pd.DataFrame(rows, columns=None if rows else [*history.keys, *history.columns])
        repeat_reading_notes(rows)
        with step(f"Aggregating {name}"):
            features = compute_features(as_lazy(rows), history, as_lazy(loans), name).frame
        loans = _beside(loans, features if is_lazy(loans) else collect(features.copy))
    return loans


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


# Join labels, such as those of `portfolio`, to the applications by id.
#
# The labels are narrow and the applications wide, so each block of applications looks its ids up
# in one index of all labels. No application moves, and their order stays.

_EXAMPLES = 5


class LabelledLoans(NamedTuple):
    """The applications with their label, or a blank, and the names of the columns concerned."""

    rows: Rows
    id: Any
    target: Any
    start: Any  # None unless it was joined
    also: dict[str, str]  # each further column that was joined, to its name in `rows`


def join_labels(
    loans: Rows,
    labels: Any,
    *,
    id: Any = None,
    target: Any = TARGET,
    with_start: bool = False,
    also: Sequence[str] = (),
    as_text: Sequence[str] = (),
) -> LabelledLoans:
    """Join `labels`, a frame or whatever `read_loans` takes, on the applications' `id`.

    Any of `also` that the labels have are joined too, or alone if `target` is None. Applications
    that match no label are then dropped, as a blank label would not tell them from open loans.
    Those of `also` that are in `as_text` are read as they are written.
    """
    loans = as_lazy(loans)
    if is_frame(labels):
        label_id, target, start = _label_columns(list(labels.columns), id, target, bool(also))
    else:
        paths = [os.fspath(path) for path in as_list(labels)]
        columns = list(first_look(paths, ReadingOptions()).columns)
        label_id, target, start = _label_columns(columns, id, target, bool(also))
        texts = [target, *(match_column(columns, name) for name in as_text)]
        dtypes = {label_id: "id"} | {name: "text" for name in texts if name is not None}
        labels = read_table(paths, ReadingOptions(), dtypes=dtypes)
    labels = as_lazy(labels)
    if id is None:
        id = match_column(loans.columns, label_id) or match_column(loans.columns, ID_COLUMN)
        id = id or label_id
    id = find_column(list(loans.columns), id, "Name the applications' id with `id`.")

    repeat_reading_notes(labels)
    if target == TARGET:
        remark(origin_of(labels).get(LABELS, {}).get("definition"))
    if target is not None and (replaced := match_column(loans.columns, target)) is not None:
        loans = as_lazy(loans.drop(columns=[replaced]))
        remark(f"The applications' own {replaced!r} is replaced by that of the labels.")
    if not with_start:
        start = None
    elif start is not None and match_column(loans.columns, start) is not None:
        remark(f"{start!r} means the applications' column, not that of the labels.")
        start = None
    further = {}
    for name in also:
        if (own := match_column(labels.columns, name)) is not None:
            further[name] = f"{own} (labels)" if match_column(loans.columns, own) else own
            labels = as_lazy(labels.rename(columns={own: further[name]}))
    joined = [name for name in (target, start, *further.values()) if name is not None]

    narrow = as_lazy(labels[[label_id, *joined]]).repartition(npartitions=1)
    (indexed,) = persist(map_objects(partial(_index_labels, label_id), narrow))
    matches = tally(unboxing(unchanged), map_objects(_match, loans[id], indexed))
    describe = partial(_mismatches, matches, id, bool(also))
    pass_on(tally(unboxing(describe), indexed))
    meta = meta_with_origin(loans).assign(
        **{n: _with_blanks(meta_of(labels)[n]).array for n in joined}
    )
    rows = map_blocks(partial(_look_up, id, bool(also)), loans, indexed, meta=meta)
    return LabelledLoans(rows, id, target, start, further)


def _label_columns(columns: list[Any], id: Any, target: Any, wide: bool) -> tuple[Any, Any, Any]:
    """Find the labels' id, label and start. Their id may be named unlike the applications'."""
    if target is not None:
        target = find_column(columns, target, "The labels need it, or name theirs with `target`.")
    start = match_column(columns, START)
    others = [name for name in columns if name not in (target, start, TARGET)]
    label_id = others[0] if len(others) == 1 else match_column(others, id or ID_COLUMN)
    if label_id is None and wide and others:
        label_id = others[0]  # as in the files of `portfolio`
    if label_id is None:
        raise InputError(
            f"The labels have the columns {listing(columns)}, so their id is unclear. Give it the "
            "name that it has in the applications, and name it with `id`."
        )
    return label_id, target, start


@dataclass(frozen=True)
class _IndexedLabels:
    index: KeyIndex
    ids: pd.Series  # as they are spelt
    values: dict[Any, Any]  # an array for each column to join


def _index_labels(label_id: Any, labels: pd.DataFrame) -> _IndexedLabels:
    ids = labels[label_id]
    keys = to_keys(ids)
    if blanks := int(keys.isna().sum()):
        raise InputError(f"{label_id!r} is blank in {blanks:,} of the labels. Each needs its id.")
    index = KeyIndex(keys)
    if not index.is_unique:
        repeated = keys.duplicated(keep=False).to_numpy()
        raise InputError(
            f"Some ids have more than one label ({keys[repeated].nunique():,} in all), such as "
            f"{listing(_examples(ids[repeated]))}. Keep one label for each id."
        )
    values = {name: _with_blanks(labels[name]).array for name in labels if name != label_id}
    return _IndexedLabels(index, ids, values)


@dataclass(frozen=True)
class _Matches:
    applications: int
    matched: int
    unmatched: list[str]  # a few of the ids that have no label
    used: np.ndarray  # a bit for each label

    @classmethod
    def merged(cls, parts: list["_Matches"]) -> "_Matches":
        return cls(
            sum(part.applications for part in parts),
            sum(part.matched for part in parts),
            sorted({each for part in parts for each in part.unmatched})[:_EXAMPLES],
            np.bitwise_or.reduce([part.used for part in parts]),
        )


def _match(ids: pd.Series, box: pd.Series) -> _Matches:
    labels: _IndexedLabels = box.iloc[0]
    positions = labels.index.positions(ids)
    matched = positions >= 0
    used = np.zeros(len(labels.ids), bool)
    used[positions[matched]] = True
    return _Matches(len(ids), int(matched.sum()), _examples(ids[~matched]), np.packbits(used))


def _mismatches(matches: _Matches, id: Any, dropped: bool, labels: _IndexedLabels) -> list[Note]:
    total = len(labels.ids)
    unused = labels.ids[~np.unpackbits(matches.used, count=total).astype(bool)]
    if not matches.matched:
        raise InputError(
            f"No application has a label. Their {id!r} has ids such as "
            f"{listing(matches.unmatched)}, and the labels have "
            f"{listing(_examples(unused)) or 'none'}. Name the applications' id with `id`."
        )
    notes = []
    if unlabelled := matches.applications - matches.matched:
        text = (
            f"No label matches {unlabelled:,} of the {matches.applications:,} applications, so "
            f"they {'are left out' if dropped else 'have no outcome'}."
        )
        notes.append(Note(text, code="unmatched", examples=listing(matches.unmatched)))
    if len(unused):
        text = f"No application matches {len(unused):,} of the {total:,} labels."
        notes.append(Note(text, code="unused-labels", examples=listing(_examples(unused))))
    if extra := matches.matched - (total - len(unused)):
        notes.append(Note(f"Applications that repeat an id, and share its label: {extra:,}."))
    return notes


def _look_up(id: Any, only_matched: bool, block: pd.DataFrame, box: pd.Series) -> pd.DataFrame:
    labels: _IndexedLabels = box.iloc[0]
    positions = labels.index.positions(block[id])
    joined = {name: array.take(positions, allow_fill=True) for name, array in labels.values.items()}
    block = block.assign(**joined)
    return block[positions >= 0] if only_matched else block


def _with_blanks(column: pd.Series) -> pd.Series:
    """Put a column in a type that stays the same when some values are blank."""
    if column.dtype.kind in "iub":
        return column.astype("Int64")
    return column if column.dtype.kind in "fM" else to_text(column)


def _examples(ids: pd.Series) -> list[str]:
    return sorted(map(spell, ids.dropna().unique().tolist()))[:_EXAMPLES]


def check_not_in_percent(table: Rows, column: Any) -> None:
    """Refuse, as a share, a column whose percent signs were lost in reading."""
    if column in origin_of(table).get("percents", []) and is_numeric(table.dtypes[column]):
        raise InputError(
            f"Column {column!r} was written in percent, so its 0.9% is now 0.9. Read it with "
            f"dtypes={{{column!r}: 'text'}}, or divide it by 100 into a column of another name.",
            "other-units",
        )
