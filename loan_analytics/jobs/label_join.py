"""Join labels, such as those of `portfolio`, to the applications by id.

The labels are narrow and the applications wide, so each block of applications looks its ids up
in one index of all labels. No application moves, and their order stays.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.by_key import KeyIndex
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.origins import meta_with_origin, origin_of
from loan_analytics.cluster.partitions import (
    Rows,
    as_lazy,
    is_lazy,
    map_blocks,
    map_objects,
    meta_of,
    tally,
    unboxing,
    unchanged,
)
from loan_analytics.core.columns import ID_COLUMN, LABELS, as_list, find_column, match_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark
from loan_analytics.core.values import spell, to_keys, to_text
from loan_analytics.jobs.inputs import first_look, repeat_reading_notes
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.tapes.definition import START, TARGET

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
    """`labels` is a frame, or whatever `read_loans` takes. `id` is the applications' column.

    Any of `also` that the labels have are joined too, or alone if `target` is None. Applications
    that match no label are then dropped, as a blank label would not tell them from open loans.
    Those of `also` that are in `as_text` are read as they are written.
    """
    loans = as_lazy(loans)
    if is_lazy(labels) or isinstance(labels, pd.DataFrame):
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
    id = find_column(list(loans.columns), id, "Name the applications' id with id (--id).")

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
    remark(*tally(unboxing(partial(_mismatches, matches, id, bool(also))), indexed))
    meta = meta_with_origin(loans).assign(
        **{n: _with_blanks(meta_of(labels)[n]).array for n in joined}
    )
    rows = map_blocks(partial(_look_up, id, bool(also)), loans, indexed, meta=meta)
    return LabelledLoans(rows, id, target, start, further)


def _label_columns(columns: list[Any], id: Any, target: Any, wide: bool) -> tuple[Any, Any, Any]:
    """The labels' id, label and start. Their id may have another name than the applications'."""
    if target is not None:
        target = find_column(columns, target, "The labels need it, or name theirs with --target.")
    start = match_column(columns, START)
    others = [name for name in columns if name not in (target, start, TARGET)]
    label_id = others[0] if len(others) == 1 else match_column(others, id or ID_COLUMN)
    if label_id is None and wide and others:
        label_id = others[0]  # as in the files of `portfolio`
    if label_id is None:
        raise InputError(
            f"The labels have the columns {listing(columns)}, so their id is unclear. Give it the "
            "name that it has in the applications, and name it with id (--id)."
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


def _mismatches(matches: _Matches, id: Any, dropped: bool, labels: _IndexedLabels) -> list[str]:
    total = len(labels.ids)
    unused = labels.ids[~np.unpackbits(matches.used, count=total).astype(bool)]
    if not matches.matched:
        raise InputError(
            f"No application has a label. Their {id!r} has ids such as "
            f"{listing(matches.unmatched)}, and the labels have "
            f"{listing(_examples(unused)) or 'none'}. Name the applications' id with id (--id)."
        )
    notes = []
    if unlabelled := matches.applications - matches.matched:
        notes.append(
            f"No label matches {unlabelled:,} of the {matches.applications:,} applications, so "
            f"they {'are left out' if dropped else 'have no outcome'}. Their ids include "
            f"{listing(matches.unmatched) or 'only blanks'}."
        )
    if len(unused):
        notes.append(
            f"No application matches {len(unused):,} of the {total:,} labels. Their ids include "
            f"{listing(_examples(unused))}."
        )
    if extra := matches.matched - (total - len(unused)):
        notes.append(f"Applications that repeat an id, and share its label: {extra:,}.")
    return notes


def _look_up(id: Any, only_matched: bool, block: pd.DataFrame, box: pd.Series) -> pd.DataFrame:
    labels: _IndexedLabels = box.iloc[0]
    positions = labels.index.positions(block[id])
    joined = {name: array.take(positions, allow_fill=True) for name, array in labels.values.items()}
    block = block.assign(**joined)
    return block[positions >= 0] if only_matched else block


def _with_blanks(column: pd.Series) -> pd.Series:
    """In a type that stays the same when some values are blank."""
    if column.dtype.kind in "iub":
        return column.astype("Int64")
    return column if column.dtype.kind in "fM" else to_text(column)


def _examples(ids: pd.Series) -> list[str]:
    return sorted(map(spell, ids.dropna().unique().tolist()))[:_EXAMPLES]
