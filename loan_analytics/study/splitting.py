"""Split a study's rows so that no borrower, twin or outcome is on both sides."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.cluster.alignment import row_hashes
from loan_analytics.cluster.computing import Shared
from loan_analytics.cluster.partitions import (
    Rows,
    map_objects,
    stream_objects,
    tally,
    transform_blocks,
    unboxing,
    unchanged,
)
from loan_analytics.core.columns import AS_OF
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.values import to_floats, to_keys
from loan_analytics.counts.labels import Outcomes
from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.reading.dates import month_numbers
from loan_analytics.split import repeated_ids, train_test_split
from loan_analytics.study import screening
from loan_analytics.study.fitting import screen_columns
from loan_analytics.study.loading import PackedTable, Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.screening import Profile
from loan_analytics.study.sides import ColumnRoles, count_totals

SIDES = ["training", "test"]
_FEW_IDS = 50
_TWINS = "__twins__"


@dataclass(frozen=True, eq=False)
class Split:
    """The sides of a study, and what its training rows show of each column."""

    options: StudyOptions  # with any group that was found
    key: str | None  # the column whose rows stay together
    train: Subset
    test: Subset
    both: Subset
    sizes: pd.DataFrame  # the rows, defaults and rate of each side
    profiles: dict[str, screening.Profile]
    unusable: dict[str, str]  # why each column that is left out is

    @property
    def usable(self) -> list[str]:
        return [name for name in self.profiles if name not in self.unusable]


def columns_to_load(options: StudyOptions, columns: list[str], labels: dict[str, str]) -> list[str]:
    """List the columns that the options need, and any that may be a group."""
    wanted = {*options.needed(columns), labels.get("snapshots_of")}
    return [name for name in columns if name in wanted or screening.names_borrowers(name)]


def split_study(
    table: PackedTable,
    outcomes: Outcomes,
    options: StudyOptions,
    columns: list[str],
    labels: dict[str, str],
) -> Split:
    """Split the rows, and screen their columns. `labels` is what their origin says of them."""
    if options.test_from is not None and "test_size" in options.changes():
        remark("`test_size` has no effect, as `test_from` is given.")
    window = int(labels["window"]) if "snapshots_of" in labels and options.by_time == AS_OF else 0
    if is_free := options.group is None and options.by_time is None:
        options = _with_group(table, options, labels.get("snapshots_of"))
    split = partial(_split, outcomes=outcomes, options=options, columns=columns, window=window)
    found = split(table, options.split_key)
    if "snapshots_of" in labels:  # whose few coarse columns repeat by nature
        return found
    profiles = {name: found.profiles[name] for name in found.usable}
    twins = twin_share(profiles, found.train, found.test, found.sizes["count"])
    if twins is None:
        return found
    if not is_free or options.group or (options.id and repeated_ids(table[options.id])):
        warn(f"{twins} The AUC holds where as many applicants have been seen before.", code="twins")
        return found
    remark(f"{twins} So the rows are split again, with twins on one side.", code="twins")
    alike = [name for name in profiles if name not in twins.ignored]
    return split(table.with_hash_of(alike, _TWINS), _TWINS)


def _with_group(table: PackedTable, options: StudyOptions, loan: str | None) -> StudyOptions:
    """Group by a column that names borrowers or, among snapshots, loans."""
    names = [name for name in table.dtypes if screening.names_borrowers(name)]
    group = screening.borrower_among(table[names]) if names else None
    group = group or (loan if loan in table.dtypes else None)
    if group in (None, options.id):
        return options
    remark(
        f"The ids in {group!r} repeat, so it is the `group`: its rows stay on one side.",
        code="grouped",
    )
    return options.changed(group=group)


def _split(
    table: PackedTable,
    key: str | None,
    outcomes: Outcomes,
    options: StudyOptions,
    columns: list[str],
    window: int,
) -> Split:
    earlier, later = train_test_split(
        table.labelled(options.target, outcomes, key, options.by_time),
        test_size=options.test_size,
        seed=options.seed,
        key=key,
        stratify=options.target if options.stratify else None,
        by_time=options.by_time,
        test_from=options.test_from,
    )
    if window:
        earlier = _ended_before(earlier, later, window)
    train, test, both = table.sides(options.target, earlier, later)
    roles = ColumnRoles.from_options(options)
    totals = [tally(partial(count_totals, roles), roles.narrowed(side)) for side in (train, test)]
    if options.gain and min(totals[0].good_exposure, totals[0].bad_exposure) < 0:
        raise InputError(
            "In all, the good loans lose money or the bad ones make it. Write both `gain` and "
            "`loss` as positive numbers.",
            "other-units",
        )
    sizes = OutcomeCounts.joined(totals).rates().set_axis(SIDES)
    for side, (rows, defaults) in sizes[["count", "defaults"]][::-1].iterrows():
        if defaults in (0, rows):
            raise InputError(
                f"The {side} rows lack an outcome: {rows - defaults:,} repaid and {defaults:,} "
                f"defaulted. {_remedy(both, options)}"
            )
    return Split(options, key, train, test, both, sizes, *screen_columns(train, options, columns))


def _ended_before(train: Rows, test: Rows, window: int) -> Rows:
    """Keep the snapshots whose windows are over when the test starts."""
    trained, tested = (tally(_count_months, side[AS_OF]) for side in (train, test))
    last = tested.index.min() - window
    if (overlapping := trained[trained.index > last].sum()) == trained.sum():
        raise InputError(
            f"Every training window of {window} months overlaps the test dates, so one default "
            "would count on both sides. Use a later `test_from`, or snapshots of fewer months.",
            "overlapping-windows",
        )
    if overlapping:
        remark(
            f"{overlapping:,} training rows are left out, as their windows reach into the test "
            f"dates.",
            code="overlapping-windows",
        )
    return transform_blocks(partial(_up_to, last), train)


def _months(dates: pd.Series) -> np.ndarray:
    return month_numbers(dates) if dates.dtype.kind == "M" else to_floats(dates)


def _count_months(dates: pd.Series) -> pd.Series:
    return pd.Series(_months(dates)).value_counts()


def _up_to(month: float, block: pd.DataFrame) -> pd.DataFrame:
    return block[_months(block[AS_OF]) <= month]


def _remedy(labelled: Subset, options: StudyOptions) -> str:
    if options.by_time is not None:
        return "Use more rows, or another `test_from` or `test_size`."
    if (key := options.split_key) is not None:
        ids = len(tally(_some_ids, labelled[key], lambda parts: set().union(*parts)))
        if ids < _FEW_IDS and ids < tally(len, labelled[key]) / 2:
            part = "id" if options.group is None else "group"
            return (
                f"Rows with the same {part} stay on one side, and the {part} {key!r} has only "
                f"{ids} value{'s' * (ids != 1)}. Name a column that tells borrowers apart with "
                f"`{part}`, or remove this one."
            )
    return "Use more rows, `stratify` or another `test_size`."


def _some_ids(column: pd.Series) -> set[str]:
    return set(to_keys(column).fillna("").unique()[:_FEW_IDS])


# Find test rows that equal a training row in all or most columns, as one borrower's loans do.
#
# Coarse columns give such twins by chance. To tell how many, the columns are cut into two halves,
# which are taken as independent: a row with a twins in one half and b in the other, among n
# training rows, can expect a * b / n whole ones. That allows for any dependence within a half.


_MOST_ROWS = 2**15  # test rows that are looked at, evenly spread
_LEAST_TWINS, _LEAST_SHARE = 10, 0.05  # beyond those of chance
_FAR_MORE = 3
# The two halves that must match, as quarters of the columns: first all of them, and then all but
# one quarter, which may hold what differs between one borrower's loans.
_HALVES = [("01", "23"), ("1", "23"), ("0", "23"), ("01", "3"), ("01", "2")]
_MATCHED = list(dict.fromkeys(each for a, b in _HALVES for each in (a + b, a, b)))
# A match that leaves a quarter out needs this many columns. And with more twins than this, a row
# more likely shares a region's or a month's figures with them.
_ENOUGH_COLUMNS, _MOST_NEAR_TWINS = 6, 10
_MOST_TWINS = 40  # more than one borrower has loans, so such rows share coarse columns


@dataclass(frozen=True, eq=False)
class TwinShare:
    share: float  # of the test rows
    by_chance: float
    ignored: list[str]  # the columns in which twins may differ

    def __str__(self) -> str:
        but = f" but perhaps {listing(self.ignored, 4)}" if self.ignored else ""
        return (
            f"{self.share:.0%} of the test rows had a twin among the training rows, equal in "
            f"every column{but}, where chance would give {self.by_chance:.0%}."
        )


def twin_share(
    profiles: dict[str, Profile], train: Subset, test: Subset, sizes: pd.Series
) -> TwinShare | None:
    """Give the share of twins, or None unless it is far above chance. `sizes` are the sides'."""
    # A column that repeats another would make the halves depend on each other.
    names = list({each.checksum or name: name for name, each in profiles.items()}.values())
    quarters = _quarters([profiles[name] for name in names])
    if len(names) < 2:
        return None
    stride = -(-int(sizes["test"]) // _MOST_ROWS)
    hashes = partial(_hashes, quarters, stride)
    sought = np.hstack(list(stream_objects(hashes, lambda: test[names])))
    counted = _matches_in(train[names], quarters, sought)
    matches, rows = dict(zip(_MATCHED, counted, strict=True)), sought.shape[1]
    for first, second in _HALVES if len(names) >= _ENOUGH_COLUMNS else _HALVES[:1]:
        ignored = [n for n, own in zip(names, quarters, strict=True) if own not in first + second]
        whole = matches[first + second]
        by_chance = -np.expm1(-matches[first] * matches[second] / sizes["training"]).sum()
        twins = np.count_nonzero(whole[whole <= (_MOST_NEAR_TWINS if ignored else _MOST_TWINS)])
        if twins >= max(_FAR_MORE * by_chance, by_chance + max(_LEAST_TWINS, _LEAST_SHARE * rows)):
            share = np.count_nonzero(whole) / rows
            return TwinShare(share, by_chance / rows, ignored)
    return None


def _quarters(profiles: list[Profile]) -> np.ndarray:
    """Give each column's quarter. They tell rows apart about equally, so flags count for less."""
    sizes = np.log([max(2, each.variety) for each in profiles])
    return (4 * (np.cumsum(sizes) - sizes / 2) // sizes.sum()).astype(int).astype(str)


def _hashes(quarters: np.ndarray, stride: int, block: pd.DataFrame) -> np.ndarray:
    """Hash the rows, with a line for each of `_MATCHED`."""
    rows = block.iloc[::stride]
    parts = {each: row_hashes(rows.loc[:, quarters == each]) for each in "0123"}
    parts = {each: pd.util.hash_array(own + np.uint64(each)) for each, own in parts.items()}
    return np.array([np.sum([parts[each] for each in matched], axis=0) for matched in _MATCHED])


def _matches_in(train: Rows, quarters: np.ndarray, sought: np.ndarray) -> np.ndarray:
    """Count the training rows that share each of these hashes."""
    order = np.argsort(sought)  # a search for sorted values is several times as fast
    # Bound to the step, they would be copied into every task, where a worker cannot spill them.
    shared = Shared(np.take_along_axis(sought, order, 1))
    count = partial(_count_matches, quarters)
    counted = tally(unboxing(unchanged), lambda: map_objects(count, train, shared.stand_in()))
    return np.take_along_axis(counted, np.argsort(order), 1)


def _count_matches(quarters: np.ndarray, block: pd.DataFrame, sought: np.ndarray) -> np.ndarray:
    lines = zip(np.sort(_hashes(quarters, 1, block)), sought, strict=True)
    counts = [own.searchsorted(line, "right") - own.searchsorted(line) for own, line in lines]
    return np.array(counts, float)
