"""Join labels, such as those of `portfolio`, to the applications by id.

The labels are narrow and the applications wide, so each block of applications looks its ids up
in one index of all labels. No application moves, and their order stays.
"""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.origins import noted_meta
from loan_analytics.cluster.partitions import (
    Rows,
    as_lazy,
    is_lazy,
    map_blocks,
    map_objects,
    meta_of,
    tally,
    unboxing,
)
from loan_analytics.columns import ID_COLUMN, as_list, find_column, match_column
from loan_analytics.errors import InputError, listing
from loan_analytics.jobs.inputs import first_look, read, repeat_reading_notes
from loan_analytics.jobs.study.options import StudyOptions
from loan_analytics.notes import remark
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.tapes.definition import START, TARGET
from loan_analytics.values.categories import spell, to_keys, to_text

_EXAMPLES = 5


def join_labels(loans: Rows, labels: Any, options: StudyOptions) -> tuple[Rows, StudyOptions]:
    """The applications with their label, or a blank, and the options for them.

    `labels` is a frame, or whatever `read_loans` takes. Its `start` comes along only if an option
    names it, and is then kept out of the models unless `features` names it.
    """
    loans = as_lazy(loans)
    labels, (label_id, target, start) = _opened(labels, options)
    own_id = _own_id(list(loans.columns), options.id, label_id)
    repeat_reading_notes(labels)
    if (replaced := match_column(loans.columns, target)) is not None:
        loans = as_lazy(loans.drop(columns=[replaced]))
        remark(f"The applications' own {replaced!r} is replaced by that of the labels.")
    joined, drop = [target], options.drop
    if start is not None and _names(options, start, *vars(options)):
        if match_column(loans.columns, start) is not None:
            remark(f"{start!r} means the applications' column, not that of the labels.")
        else:
            joined.append(start)
            drop = drop if _names(options, start, "features", "by_time") else [*drop, start]

    narrow = as_lazy(labels[[label_id, *joined]]).repartition(npartitions=1)
    (index,) = persist(map_objects(partial(_Index.from_labels, label_id), narrow))
    found = tally(unboxing(_itself), map_objects(_match, loans[own_id], index))
    remark(*tally(unboxing(partial(_mismatches, found, own_id)), index))
    meta = noted_meta(loans).assign(**{n: _with_blanks(meta_of(labels)[n]).array for n in joined})
    labelled = map_blocks(partial(_look_up, own_id), loans, index, meta=meta)
    return labelled, replace(options, id=own_id, target=target, drop=drop)


def _opened(labels: Any, options: StudyOptions) -> tuple[Rows, tuple[Any, Any, Any]]:
    if is_lazy(labels) or isinstance(labels, pd.DataFrame):
        return as_lazy(labels), _roles(list(labels.columns), options)
    paths = [os.fspath(path) for path in as_list(labels)]
    label_id, target, start = _roles(list(first_look(paths, ReadingOptions()).columns), options)
    table = read(paths, ReadingOptions(), dtypes={label_id: "id", target: "text"})
    return table, (label_id, target, start)


def _roles(columns: list[Any], options: StudyOptions) -> tuple[Any, Any, Any]:
    """The labels' id, label and start. Their id may have another name than the applications'."""
    target = find_column(
        columns, options.target, "The labels need it, or name theirs with --target."
    )
    start = match_column(columns, START)
    others = [name for name in columns if name not in (target, start, TARGET)]
    label_id = others[0] if len(others) == 1 else match_column(others, options.id or ID_COLUMN)
    if label_id is None:
        raise InputError(
            f"The labels have the columns {listing(columns)}, so their id is unclear. Give it the "
            "name that it has in the applications, and name it with id (--id)."
        )
    return label_id, target, start


def _own_id(columns: list[Any], named: Any, label_id: Any) -> Any:
    if named is None:
        named = match_column(columns, label_id) or match_column(columns, ID_COLUMN) or label_id
    return find_column(columns, named, "Name the applications' id with id (--id).")


def _names(options: StudyOptions, column: Any, *among: str) -> bool:
    """Whether one of these options names the column."""
    described = [each for each in options.described() if each.name in among]
    values = (
        value
        for each in described
        if str(each.form.settings.get("metavar")).startswith("COLUMN")
        for value in as_list(getattr(options, each.name))
    )
    return any(match_column(str(value).split(","), column) for value in values)


@dataclass(frozen=True)
class _Index:
    """The labels, in the order of their keys' hashes."""

    hashes: np.ndarray
    keys: Any
    ids: pd.Series
    values: dict[Any, Any]

    @classmethod
    def from_labels(cls, label_id: Any, labels: pd.DataFrame) -> "_Index":
        keys = to_keys(labels[label_id])
        if blanks := int(keys.isna().sum()):
            raise InputError(
                f"{label_id!r} is blank in {blanks:,} of the labels. Each needs its id."
            )
        if (repeated := keys.duplicated(keep=False).to_numpy()).any():
            raise InputError(
                f"Some ids have more than one label ({keys[repeated].nunique():,} in all), such as "
                f"{listing(_least(labels[label_id][repeated]))}. Keep one label for each id."
            )
        hashes = _hashes(keys)
        order = np.argsort(hashes)
        values = {
            name: _with_blanks(column).array.take(order)
            for name, column in labels.items()
            if name != label_id
        }
        return cls(hashes[order], keys.array.take(order), labels[label_id].iloc[order], values)

    def positions(self, ids: pd.Series) -> np.ndarray:
        """Each id's label; -1 for none. A hash only says which keys to compare."""
        keys, positions = to_keys(ids).fillna(""), np.full(len(ids), -1)
        hashes = _hashes(keys)
        rows, at = np.arange(len(ids)), np.searchsorted(self.hashes, hashes)
        while len(rows := rows[at[rows] < len(self.hashes)]):
            rows = rows[self.hashes[at[rows]] == hashes[rows]]
            equal = np.asarray(self.keys.take(at[rows]) == keys.array.take(rows), bool)
            positions[rows[equal]] = at[rows[equal]]
            rows = rows[~equal]
            at[rows] += 1
        return positions


@dataclass(frozen=True)
class _Found:
    applications: int
    matched: int
    unmatched: list[str]  # a few of the ids that have no label
    used: np.ndarray  # a bit for each label

    @classmethod
    def merged(cls, parts: list["_Found"]) -> "_Found":
        return cls(
            sum(part.applications for part in parts),
            sum(part.matched for part in parts),
            sorted({each for part in parts for each in part.unmatched})[:_EXAMPLES],
            np.bitwise_or.reduce([part.used for part in parts]),
        )


def _match(ids: pd.Series, box: pd.Series) -> _Found:
    index: _Index = box.iloc[0]
    positions, used = index.positions(ids), np.zeros(len(index.hashes), bool)
    matched = positions >= 0
    used[positions[matched]] = True
    return _Found(len(ids), int(matched.sum()), _least(ids[~matched]), np.packbits(used))


def _mismatches(found: _Found, own_id: Any, index: _Index) -> list[str]:
    labels = len(index.hashes)
    unused = index.ids[~np.unpackbits(found.used, count=labels).astype(bool)]
    if not found.matched:
        raise InputError(
            f"No application has a label. Their {own_id!r} has ids such as "
            f"{listing(found.unmatched)}, and the labels have {listing(_least(unused)) or 'none'}. "
            "Name the applications' id with id (--id)."
        )
    notes = []
    if unlabelled := found.applications - found.matched:
        notes.append(
            f"No label matches {unlabelled:,} of the {found.applications:,} applications, so they "
            f"are left out. Their ids include {listing(found.unmatched) or 'only blanks'}."
        )
    if len(unused):
        notes.append(
            f"No application matches {len(unused):,} of the {labels:,} labels. Their ids include "
            f"{listing(_least(unused))}."
        )
    if extra := found.matched - (labels - len(unused)):
        notes.append(f"Applications that repeat an id, and share its label: {extra:,}.")
    return notes


def _look_up(own_id: Any, block: pd.DataFrame, box: pd.Series) -> pd.DataFrame:
    index: _Index = box.iloc[0]
    positions = index.positions(block[own_id])
    return block.assign(**{n: v.take(positions, allow_fill=True) for n, v in index.values.items()})


def _with_blanks(column: pd.Series) -> pd.Series:
    """In a type that stays the same when some values are blank."""
    if column.dtype.kind in "iub":
        return column.astype("Int64")
    return column if column.dtype.kind in "fM" else to_text(column)


def _hashes(keys: pd.Series) -> np.ndarray:
    return pd.util.hash_array(keys.to_numpy(object), categorize=False)


def _least(ids: pd.Series) -> list[str]:
    return sorted(map(spell, ids.dropna().unique().tolist()))[:_EXAMPLES]


def _itself(found: _Found) -> _Found:
    return found
