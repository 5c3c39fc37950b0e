"""Split a study's rows so that no borrower, twin or outcome is on both sides."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, tally, transform_blocks
from loan_analytics.core.columns import AS_OF
from loan_analytics.core.errors import InputError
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
from loan_analytics.study.sides import ColumnRoles, count_totals
from loan_analytics.study.twins import twin_share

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
