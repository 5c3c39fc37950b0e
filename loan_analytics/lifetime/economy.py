"""`Driver`, and the economic series that a lifetime model keeps, extends and looks up."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.cluster.dask_internals import origin_of
from loan_analytics.cluster.partitions import is_lazy
from loan_analytics.core.columns import BLANK, FIRST_MONTH, as_list, find_column, match_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.options import documented
from loan_analytics.core.values import to_finite, to_keys, to_text
from loan_analytics.histories.choosing import naming
from loan_analytics.jobs.inputs import is_frame, table_of
from loan_analytics.lifetime.options import DriverOptions
from loan_analytics.reading.dates import DateStyle, month_numbers, period_label, to_dates
from loan_analytics.reading.options import ReadingOptions

_LATEST_FIGURES = 3  # months: a series may end so much sooner than the loans, as figures come late
_BEYOND = 0.5  # of the range seen: an effect grows no further than this outside it
_OTHER_UNITS = 8  # times the size of the past
CARDS = ["default", "repayment", "loss"]


@documented(DriverOptions)
class Driver:
    """One economic series, such as unemployment, that moves the hazards of a lifetime model.

    A hazard is the baseline for the loan's age, times its card's ratio, times the exponential of
    each driver's coefficient times its value. A quarterly value holds for its calendar quarter.

    Parameters
    ----------
    rows : DataFrame, path or list of paths
        A row for each month or quarter, and for each region if there are any.
    {options}

    Examples
    --------
    >>> rows = pd.DataFrame({"DATE": ["2020Q1", "2020Q2"], "UNRATE": [3.8, 13.0]})
    >>> Driver(rows, date="DATE", value="UNRATE", trend="rising")
    A driver: the level of 'UNRATE', with a rising trend of default.
    """

    def __init__(self, rows: Any, **options: Any) -> None:
        self._rows, self._options = rows, DriverOptions.given(options)

    def __repr__(self) -> str:
        own = self._options
        return f"A driver: the {own.form} of {own.value!r}, with a {own.trend} trend of default."


def drivers_from(economy: Mapping[str, Any] | None) -> dict[str, Driver]:
    """Make a driver of each table `[economy.NAME]` of a config."""
    found = {}
    for name, given in (economy or {}).items():
        if isinstance(given, Mapping) and "files" in given:
            with naming(f"the driver {name!r}"):
                given = Driver(given["files"], **{k: v for k, v in given.items() if k != "files"})
        if not isinstance(given, Driver):
            raise InputError(f"`economy.{name}` must be a Driver, or a table with its files.")
        found[name] = given
    return found


def as_table(driver: Driver) -> dict[str, Any]:
    """Describe a driver as its table in a config. Rows from no file have no `files`."""
    files = origin_of(driver._rows).get("paths", []) if is_frame(driver._rows) else driver._rows
    return {"files": list(map(os.fspath, as_list(files)))} | driver._options.changes()


@dataclass(frozen=True, eq=False)
class Series:
    """A driver's monthly levels, with a row for each region, and what training saw of it."""

    name: str
    options: DriverOptions
    regions: list[str]  # their keys, in order; [""] for a national series
    first: int  # the month of the first level
    levels: np.ndarray
    # Over the months in which the training loans were at risk:
    mean: float = 0.0
    spread: float = 1.0
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def from_driver(cls, name: str, driver: Driver) -> "Series":
        with naming(f"the driver {name!r}"):
            levels = _monthly(_tables(driver._rows), driver._options, whole=False)
            if driver._options.form == "since_start" and levels.min(axis=None) <= 0:
                raise InputError("The form since_start needs values above 0, such as prices.")
        return cls(name, driver._options, list(levels.index), levels.columns[0], levels.to_numpy())

    @property
    def last(self) -> int:
        return self.first + self.levels.shape[1] - 1

    @property
    def column(self) -> str:
        """Name the column that holds each loan's place among the regions."""
        return f"__region of {self.name}__"

    def region_numbers(self, column: pd.Series) -> pd.Series:
        numbers = pd.Index(self.regions).get_indexer(to_keys(column))
        if (numbers < 0).any():
            lacking = sorted(set(to_text(column[numbers < 0]).fillna(BLANK)))
            raise InputError(
                f"The driver {self.name!r} has no region {listing(lacking)}, which {column.name!r} "
                "has. Add its rows, or leave out those loans.",
                "missing-region",
            )
        return pd.Series(numbers.astype(np.int32), column.index)

    def values(self, regions: np.ndarray, starts: np.ndarray, months: np.ndarray) -> np.ndarray:
        """Give the driver in its form, for each region and start in each month, or else NaN."""
        padded = np.pad(self.levels, [(0, 0), (1, 1)], constant_values=np.nan)

        def level(at: np.ndarray) -> np.ndarray:
            at = at - self.options.lag
            at = np.where(at <= self.last + _LATEST_FIGURES, at.clip(max=self.last), at)
            return padded[regions[:, None], (at - self.first + 1).clip(0, padded.shape[1] - 1)]

        if self.options.form == "change":
            return level(months) - level(months - 12)
        if self.options.form == "since_start":
            return np.log(level(months) / level(starts[:, None]))
        return level(months)

    def standing_at(self, as_of: int, scenario: list[pd.DataFrame]) -> "Series":
        """Keep the past up to a month, and add a scenario's future to it."""
        past = pd.DataFrame(self.levels, self.regions, range(self.first, self.last + 1))
        if not scenario:
            return replace(self, levels=past.loc[:, : max(as_of, self.first)].to_numpy())
        future = _monthly(scenario, self.options, whole=True)
        begins, ends = future.columns[[0, -1]]
        span = f"It runs from {period_label(begins, 'month')} to {period_label(ends, 'month')}"
        if begins > self.last + 1:
            raise InputError(
                f"{span}, but the past of {self.name!r} ends in "
                f"{period_label(self.last, 'month')}. Add a table for the months between.",
                "scenario-gap",
            )
        if ends <= as_of or begins > as_of + 12:
            raise InputError(f"{span}, which does not follow `as_of`.", "scenario-gap")
        past = past.loc[:, : begins - 1]
        sizes = [each.abs().mean(axis=None) for each in (past.iloc[:, -120:], future.iloc[:, :12])]
        if max(sizes) > _OTHER_UNITS * min(sizes):
            raise InputError(
                f"{self.options.value!r} is about {sizes[1]:.3g}, where its past is about "
                f"{sizes[0]:.3g}. Give it in the same units.",
                "other-units",
            )
        joined = past.join(future)
        return replace(self, first=joined.columns[0], levels=joined.to_numpy())

    def state(self) -> dict[str, Any]:
        return vars(self) | {"options": dict(self.options)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Series":
        levels = state["levels"].astype(float).reshape(len(state["regions"]), -1)
        own: dict[str, Any] = {"options": DriverOptions.given(state["options"]), "levels": levels}
        return cls(**state | own)


def _tables(given: Any) -> list[pd.DataFrame]:
    sources = [given] if is_frame(given) else as_list(given)
    tables = (table_of(source, ReadingOptions()) for source in sources)
    return [table.compute(scheduler="sync") if is_lazy(table) else table for table in tables]


def _monthly(tables: list[pd.DataFrame], options: DriverOptions, whole: bool) -> pd.DataFrame:
    """Tabulate a series by region and month. Unless it must be `whole`, short gaps are bridged."""
    own = [table for table in tables if match_column(table.columns, options.value)] or tables
    parts = [_by_month(table, options) for table in own]
    levels = reduce(lambda earlier, later: later.combine_first(earlier), parts)
    levels = levels.reindex(columns=range(levels.columns.min(), levels.columns.max() + 1))
    inside = levels.interpolate(axis=1, limit_area="inside")
    bridged = (
        levels if whole else levels.interpolate(axis=1, limit=_LATEST_FIGURES, limit_area="inside")
    )
    if (gaps := (bridged.isna() & inside.notna()).any()).any():
        raise InputError(
            f"{options.value!r} has no value for {period_label(gaps.idxmax(), 'month')}. Fill the "
            f"gap.",
            "scenario-gap",
        )
    return bridged


def _by_month(table: pd.DataFrame, options: DriverOptions) -> pd.DataFrame:
    date, value, *region = (
        table[find_column(table.columns, name)]
        for name in [options.date, options.value, *options.regions[1:]]
    )
    months = month_numbers(to_dates(date, DateStyle.of_periods(date)))
    rows = {"region": to_keys(region[0]).to_numpy() if region else "", "month": months}
    rows = pd.DataFrame(rows | {"level": to_finite(value)}).dropna().astype({"month": int})
    if rows.empty or rows.drop_duplicates().duplicated(["region", "month"]).any():
        raise InputError(
            f"{value.name!r} must have one value for each month or quarter, and `region`."
        )
    step = int(np.gcd.reduce(np.diff(np.unique(rows["month"]))))
    step = step if step in (3, 12) else 3 if "q" in str(date.iloc[0]).lower() else 1
    rows["month"] -= rows["month"] % step
    rows = pd.concat(rows.assign(month=rows["month"] + later) for later in range(step))
    return rows.pivot_table("level", "region", "month")


class Paths(NamedTuple):
    """The drivers that some loans meet. Loans of one group meet the same ones in any month."""

    group: np.ndarray  # of each loan
    offset: np.ndarray  # the place of each loan's age 0 among the months
    values: np.ndarray  # by group, month and driver: standard deviations from the training mean

    @classmethod
    def flat(cls, loans: int) -> "Paths":
        return cls(np.zeros(loans, np.intp), np.zeros(loans, np.intp), np.zeros((1, 1, 0)))


@dataclass(frozen=True, eq=False)
class Economy:
    """A model's drivers and their effects. With no drivers, it changes nothing."""

    drivers: list[Series] = field(default_factory=list)
    # A row for each of `CARDS`, by the standard deviation of each driver.
    coefficients: np.ndarray = field(default_factory=lambda: np.zeros((len(CARDS), 0)))
    errors: np.ndarray = field(default_factory=lambda: np.zeros((len(CARDS), 0)))
    reversion: float | None = None  # in a forecast, the months in which drivers revert

    def paths(self, block: pd.DataFrame, first_ages: np.ndarray, last_ages: np.ndarray) -> Paths:
        """Look up the drivers at these ages of each loan, which has its first month and regions."""
        if not self.drivers or not len(block):
            return Paths.flat(len(block))._replace(values=np.zeros((1, 1, len(self.drivers))))
        starts = block[FIRST_MONTH].to_numpy(np.intp)
        months = np.arange((starts + first_ages).min(), (starts + last_ages).max() + 1)
        by_start = any(each.options.form == "since_start" for each in self.drivers)
        regions = [
            block[s.column].to_numpy(np.intp) if s.options.region else 0 * starts
            for s in self.drivers
        ]
        keys = starts * by_start
        for each, own in zip(self.drivers, regions, strict=True):
            keys = pd.factorize(keys * len(each.regions) + own)[0]
        member = np.zeros(keys.max() + 1, np.intp)
        member[keys] = np.arange(len(keys))
        values = np.empty((len(member), len(months), len(self.drivers)))
        for place, (each, own) in enumerate(zip(self.drivers, regions, strict=True)):
            found = self.path_of(each, own[member], starts[member], months)
            for needed in starts + first_ages, starts + last_ages:
                if (lacks := np.isnan(found[keys, needed - months[0]])).any():
                    raise _uncovered(each, own[lacks][0], needed[lacks][0])
            reach = _BEYOND * (each.high - each.low)
            found = np.nan_to_num(found, nan=each.mean).clip(each.low - reach, each.high + reach)
            values[..., place] = (found - each.mean) / each.spread
        return Paths(keys, starts - months[0], values)

    def path_of(
        self, driver: Series, regions: np.ndarray, starts: np.ndarray, months: np.ndarray
    ) -> np.ndarray:
        """Give a driver's values. In a forecast, it returns to its mean once they end."""
        if self.reversion is None:
            return driver.values(regions, starts, months)
        end = driver.last + driver.options.lag
        found = driver.values(regions, starts.clip(max=end), months.clip(max=end))
        return found + ((months - end) / self.reversion).clip(0, 1) * (driver.mean - found)

    def multipliers(self, paths: Paths) -> np.ndarray:
        """Give the factor on each of `CARDS`, by group and month."""
        return np.exp(paths.values @ self.coefficients.T)

    def standing_at(self, as_of: int, scenario: Any, reversion: float) -> "Economy":
        """Give the economy of a forecast from the end of a month, with or without a scenario."""
        tables = _tables(scenario)
        drivers = [each.standing_at(as_of, tables) for each in self.drivers]
        for each in drivers:
            if each.last + _LATEST_FIGURES < as_of:
                raise _uncovered(each, 0, as_of)
        return replace(self, drivers=drivers, reversion=reversion)

    def with_effects(self, card: str, coefficients: np.ndarray, errors: np.ndarray) -> "Economy":
        changed = [self.coefficients.copy(), self.errors.copy()]
        changed[0][CARDS.index(card)], changed[1][CARDS.index(card)] = coefficients, errors
        return replace(self, coefficients=changed[0], errors=changed[1])

    def table(self) -> pd.DataFrame:
        """List the effects that were fitted, for one unit of each driver."""
        lines = [
            (
                each.name,
                card,
                coefficient / each.spread,
                error / each.spread,
                each.low,
                each.mean,
                each.high,
            )
            for each, *own in zip(self.drivers, self.coefficients.T, self.errors.T, strict=True)
            for card, coefficient, error in zip(CARDS, *own, strict=True)
            if error
        ]
        names = ["driver", "card", "coefficient", "standard_error", "low", "mean", "high"]
        return pd.DataFrame(lines, columns=names)

    def state(self) -> dict[str, Any]:
        effects = {"coefficients": self.coefficients, "errors": self.errors}
        return effects | {"drivers": [each.state() for each in self.drivers]}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Economy":
        drivers = list(map(Series.restore, state["drivers"]))
        effects = (state[n].reshape(len(CARDS), len(drivers)) for n in ("coefficients", "errors"))
        return cls(drivers, next(effects), next(effects))


def _uncovered(driver: Series, region: int, month: int) -> InputError:
    where = f" in {driver.regions[region].upper()!r}" * bool(driver.options.region)
    first, last, needed = (
        period_label(each, "month") for each in (driver.first, driver.last, month)
    )
    return InputError(
        f"The driver {driver.name!r} gives no {driver.options.form}{where} for {needed}, which a "
        f"loan needs. Its rows, with those of any scenario, run from {first} to {last}.",
        "missing-region" if where and driver.first + 12 <= month <= driver.last else "scenario-gap",
    )
