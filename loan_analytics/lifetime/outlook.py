"""What `forecast` and `price` share: a model under its scenarios, and each loan's terms."""

from collections.abc import Callable, Collection, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.partitions import (
    Rows,
    is_lazy,
    map_objects,
    stream_objects,
    tally,
    transform_blocks,
    unboxing,
    with_columns,
)
from loan_analytics.core.columns import FIRST_MONTH, ID, find_column
from loan_analytics.core.errors import InputError, listing, refuse
from loan_analytics.core.notes import warn
from loan_analytics.core.values import Quantity
from loan_analytics.estimators.base import check_is_fitted, with_labels
from loan_analytics.histories.choosing import naming
from loan_analytics.jobs.inputs import (
    check_not_in_percent,
    numbered,
    read_applications,
    read_histories,
)
from loan_analytics.lifetime.curves import holds_dates, months_of_dates, region_columns
from loan_analytics.lifetime.economy import Economy
from loan_analytics.lifetime.hazards import Hazards, meeting
from loan_analytics.lifetime.options import OutlookOptions
from loan_analytics.lifetime.run_off import Followed
from loan_analytics.models.input_check import InputCheck
from loan_analytics.reading.dates import DateStyle, month_of

_MONEY, _SHARE = "an amount from 0 to 1e15", "a share from 0 to 1 (such as 0.45)"
_RATE = "a yearly rate from 0 to below 1 (such as 0.07)"
_QUANTITIES = [
    *(Quantity.months(name) for name in ("age", "remaining", "amortisation")),
    Quantity.months("term", lowest=1),
    *(Quantity(name, _MONEY, 0, 1e15) for name in ("balance", "cost")),
    Quantity("amount", "an amount above 0, up to 1e15", 1e-9, 1e15),
    Quantity("limit", _MONEY, 0, 1e15, may_be_blank=True),
    *(Quantity(name, _SHARE, 0, 1, fraction=True) for name in ("lgd", "ccf")),
    Quantity("risk_12", _SHARE, 0, 1, fraction=True, may_be_blank=True),
    *(Quantity(name, _RATE, 0, 1 - 1e-12, fraction=True) for name in ("rate", "cost_of_funds")),
    Quantity("days_past_due", "a number of days, from 0", 0, 1e5),
]
QUANTITIES = {quantity.option: quantity for quantity in _QUANTITIES}
NO_SCENARIO = ""
MOSTLY_UNFAMILIAR = 0.5  # of a column's values: no total can rest on those


def term_of(block: pd.DataFrame, name: str, default: Any = np.nan) -> np.ndarray:
    """Give one of the terms that `Outlook.rows` put beside the model's columns."""
    given = block.get(f"__given {name}__", default)
    return np.broadcast_to(np.asarray(given, float), len(block))


@dataclass(frozen=True, eq=False)
class Outlook:
    """A lifetime model, and the futures that it is asked about."""

    hazards: Hazards
    economies: dict[str, Economy]  # by scenario
    weights: list[float]
    as_of: int | None
    stress: float

    @classmethod
    def of(cls, model: Any, options: OutlookOptions) -> "Outlook":
        hazards = hazards_of(model)
        drivers = [each.name for each in hazards.economy.drivers]
        refuse(
            "The model has no `economy`, so `scenarios` would change nothing."
            * (bool(options.scenarios) and not drivers),
            f"The model follows {listing(drivers)}, so it needs the month `as_of`."
            * (bool(drivers) and options.as_of is None),
            "The model has learnt no loss given default, so give `lgd`."
            * (options.lgd is None and not hazards.loss),
            code="bad-option",
        )
        as_of, economies = None if options.as_of is None else month_of(options.as_of, "as_of"), {}
        for name, tables in (options.scenarios or {NO_SCENARIO: []}).items():
            with naming(f"the scenario {name!r}") if name else nullcontext():
                economies[name] = hazards.economy.standing_at(as_of or 0, tables, options.reversion)
        weights = [options.weights.get(name, 1.0) for name in economies]
        return cls(hazards, economies, weights, as_of, options.stress)

    def rows(self, model: Any, loans: Any, terms: dict[str, Any]) -> Rows:
        """Give the model's columns of the loans, with their checked terms and their regions."""
        loans = model._as_frame(loans)
        rows = model._match_columns(loans)
        for name, given in terms.items():
            if name in ("age", "remaining") and self.as_of and isinstance(given, str):
                column = loans[find_column(loans.columns, given, f"It is named as `{name}`.")]
                if holds_dates(column):
                    months = partial(
                        _months_from, self.as_of, name == "age", DateStyle.infer(column)
                    )
                    given = transform_blocks(months, column)
            rows = with_quantity(rows, f"__given {name}__", QUANTITIES[name], given, loans)
        for driver, column in region_columns(loans, self.hazards.economy.drivers):
            rows = with_column(
                rows, driver.column, transform_blocks(driver.region_numbers, loans[column])
            )
        return rows

    def futures(
        self, found: BinNumbers, ages: np.ndarray, months: np.ndarray
    ) -> tuple[Followed, list[Followed], np.ndarray]:
        """Give the loans' hazards at the training mean and in each scenario, and their `lgd`.

        Where drivers move a learnt loss, that is its ceiling, and the kernels work out the rest.
        """
        block, loss = found.block, self.hazards.loss
        at_mean = self.hazards.followed(found, ages + months)
        followed = at_mean._replace(ratios=at_mean.ratios * [self.stress, 1, 1])
        lgd = term_of(block, "lgd")
        if loss is not None and "__given lgd__" not in block:
            followed.ratios[:, 2] = np.exp(loss.log_odds.evaluate(found))
            lgd = np.full(len(block), loss.ceiling)
        if self.as_of is not None:
            block = with_columns(block, {FIRST_MONTH: self.as_of - ages})
        futures = []
        for name, economy in self.economies.items():
            with naming(f"the scenario {name!r}") if name else nullcontext():
                futures.append(meeting(followed, economy, block, ages + 1, ages + months.clip(1)))
        return at_mean, futures, lgd

    def paths(self, months: int) -> pd.DataFrame:
        """Tabulate each driver ahead, for a loan that starts now, as the mean over its regions.

        It also tells of those that leave the range that training saw.
        """
        parts, ahead = [], np.arange(months + 1)
        for name, economy in self.economies.items():
            for each in economy.drivers:
                regions, now = np.arange(len(each.regions)), self.as_of or 0
                values = pd.DataFrame(
                    economy.path_of(each, regions, now + 0 * regions, now + ahead)
                )
                found = {
                    "scenario": name,
                    "driver": each.name,
                    "month": ahead,
                    "value": values.mean(),
                }
                parts.append(pd.DataFrame(found))
                low, high = values.min(axis=None), values.max(axis=None)
                if low < each.low or high > each.high:
                    warn(
                        f"{f'In the scenario {name!r}, ' * bool(name)}{each.name!r} runs from "
                        f"{low:.3g} to {high:.3g}, beyond the {each.low:.3g} to {each.high:.3g} "
                        f"that training saw. Its effect is extrapolated, and grows no further than "
                        f"half that range outside it.",
                        code="beyond-range",
                    )
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _months_from(as_of: int, is_start: bool, style: DateStyle, dates: pd.Series) -> pd.Series:
    months = months_of_dates(dates, style).rename(f"{dates.name}, in months from as_of") - as_of
    return -months if is_start else months.clip(0)


def read_for_outlook(
    model: Any, source: Any, options: Any, taken: Collection[str]
) -> tuple[Rows, str | None, dict[str, Any]]:
    """Read a job's loans, with their id and histories. `taken` names the job's results."""
    inputs = model._inputs()
    # As text, a share shows any percent sign, and an age may be a date.
    types = {
        given: "float" if QUANTITIES[name].highest > 1e4 else "text"
        for name, given in options.terms.items()
        if isinstance(given, str)
    }
    types |= {name: "" for name in getattr(options, "by", []) if name not in types}
    loans, id = read_applications(source, options, inputs, types)
    if id in taken:
        raise InputError(f"The id column cannot be called {id!r}, as a result is.")
    return loans, id, read_histories(options.history, options.reading, inputs)


def blocks_of(kept: Rows, id: str | None) -> Iterator[pd.DataFrame]:
    """Stream the rows of a job whose workers keep each block's rows and totals."""
    return numbered(stream_objects(unboxing(_rows_of), lambda: kept), id)


def _rows_of(found: tuple[pd.DataFrame, Any]) -> pd.DataFrame:
    return found[0]


def totals_of(found: tuple[pd.DataFrame, Any]) -> Any:
    return found[1]


def checked_results(
    results: Callable[..., Any], check: InputCheck, block: pd.DataFrame
) -> pd.DataFrame:
    """Give a block's results to a call that has no report, and so refuses block by block."""
    found = BinNumbers(block)
    check.judge(check.count(found), most=MOSTLY_UNFAMILIAR)
    return results(found)[0]


def results_and_totals(results: Callable[..., Any], check: InputCheck, block: pd.DataFrame) -> Any:
    found = BinNumbers(block)
    rows, totals = results(found)
    rows["unfamiliar"] = check.unfamiliar(found)
    if ID in block:
        rows.insert(0, ID, block[ID].array)
    return rows, (check.count(found), totals)


def run_on_workers(outlook: Outlook, results: Callable[..., Any], rows: Rows) -> tuple[Rows, Any]:
    """Work out each block's rows, which the workers keep, and add up their totals."""
    check = outlook.hazards.check()
    (kept,) = persist(map_objects(partial(results_and_totals, results, check), rows))
    inputs, totals = tally(unboxing(totals_of), kept)
    if not inputs.rows:
        raise InputError("There are no loans.")
    check.judge(inputs, most=MOSTLY_UNFAMILIAR)
    return kept, totals


def with_quantity(rows: Rows, name: str, quantity: Quantity, given: Any, table: Rows) -> Rows:
    """Add a checked column to `rows`, from a number, a value for each, or a column of `table`."""
    if isinstance(given, str):
        given = find_column(table.columns, given, f"It is named as `{quantity.option}`.")
        if quantity.fraction:
            check_not_in_percent(table, given)
        given = table[given]
    if isinstance(given, pd.Series) or (is_lazy(given) and given.ndim == 1):
        return with_labels(rows, transform_blocks(quantity.of_column, given), name)
    if np.ndim(given):
        return with_labels(rows, quantity.of_column(pd.Series(given)).to_numpy(), name)
    return rows.assign(**{name: quantity.of_number(given)})


def hazards_of(model: Any) -> Hazards:
    if type(model).__name__ != "LifetimeScorecard":
        raise InputError(
            f"A {type(model).__name__} gives no risk month by month. Use a LifetimeScorecard, such "
            "as the command `lifetime` saves."
        )
    check_is_fitted(model)
    return model._hazards
