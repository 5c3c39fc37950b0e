"""Learn the share that a default loses. Workers import it, so it needs no scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import Binning, BinNumbers
from loan_analytics.binning.fitting import learn_binning
from loan_analytics.cluster.partitions import Rows, tally, transform_blocks, with_columns
from loan_analytics.core.columns import AGE, FIRST_MONTH, LABEL, WEIGHT
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import remark
from loan_analytics.lifetime.curves import EXPOSURE, LOST
from loan_analytics.lifetime.economy import Economy
from loan_analytics.models.binned_rows import BinnedRows, Design, Regression, select_columns
from loan_analytics.models.cards import AdditiveModel, terms_on

_FEWEST_WORKOUTS = 10
_MOSTLY_CLOSED = 0.9
_LEAST_LOST, _MOST_LOST = 0.01, 1.5  # of all that is owed: beyond these, the units are wrong
_MOST_SCALE = 1.5  # by which a card's shares, which end at 1, may be raised to meet the losses
# On a driver's effect for each standard deviation, as if that were known to lie within about ±0.6.
DRIVER_PENALTY = 10.0
_DRIVER = "__driver {}__"


@dataclass(frozen=True, eq=False)
class LossCard:
    """A share lost is `ceiling` times the logistic function of a sum over bins."""

    binning: Binning  # whose goods are what was recovered, and whose bads what was lost
    log_odds: AdditiveModel
    ceiling: float  # it makes the mean right where shares lie below 0 or above 1

    def shares(self, block: pd.DataFrame) -> pd.Series:
        return pd.Series(self.ceiling * self.log_odds.risks(BinNumbers(block)), block.index)

    def table(self) -> pd.DataFrame:
        table = self.binning.table()
        effects = np.concatenate([term.as_printed().values for term in self.log_odds.terms])
        found = {"count": table["defaults"], "share_lost": table["rate"], "log_odds": effects}
        return table[["column", "bin"]].assign(**found)

    def state(self) -> dict[str, Any]:
        binning = self.binning.without_unused_values(self.log_odds.bins).state()
        tables = [term.table.tolist() for term in self.log_odds.terms]
        return {
            "binning": binning,
            "points": tables,
            "start": self.log_odds.start,
            "ceiling": self.ceiling,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "LossCard":
        binning = Binning.restore(state["binning"])
        return cls(
            binning,
            AdditiveModel(state["start"], terms_on(binning, state["points"])),
            state["ceiling"],
        )


def fit_loss_card(
    rows: Rows, options: dict[str, Any], names: list[str] | None, signs: Sequence[float] = ()
) -> tuple[LossCard, np.ndarray]:
    """Fit a fractional logit on rows with a share as their label, a weight, and any drivers.

    Each default is two weighted rows of an ordinary card, one lost and one recovered. It also
    gives the drivers' coefficients and their errors.
    """
    doubled = transform_blocks(_lost_and_recovered, rows)
    given = {name: options[name] for name in ("rules", "edges", "special_codes")}
    binning = learn_binning(doubled, names=names, sampled=True, **given)
    binned = BinnedRows.from_raw(doubled, binning)
    places, _ = select_columns(binned, options["penalty"], options["max_columns"])
    design = partial(_with_drivers, binned.design(places), signs)
    further = [(DRIVER_PENALTY, 0.0)] * len(signs)
    fitted = binned.regress_with(
        partial(binned.sums_at, design), options["penalty"], places, further
    )
    own = dict(zip(places, fitted.point[1:].tolist(), strict=False))
    log_odds, effects = binned.sum_of(fitted.point[0], own), driver_effects(fitted, signs)
    lost, predicted = tally(partial(_weighted_sums, log_odds, effects[0]), rows)
    if lost > _MOST_SCALE * predicted:
        raise InputError(
            "What is lost must be a share, such as 0.45, but is far above 1.", "other-units"
        )
    return LossCard(binning, log_odds, float(max(0, lost) / predicted)), effects


def driver_effects(fitted: Regression, signs: Sequence[float]) -> np.ndarray:
    """Give the last coefficients of a regression their signs back, and their standard errors."""
    first, errors = len(fitted.point) - len(signs), np.linalg.inv(fitted.hessian).diagonal() ** 0.5
    return np.array([fitted.point[first:] * signs + 0.0, errors[first:]])


def _lost_and_recovered(block: pd.DataFrame) -> pd.DataFrame:
    shares, weights = block[LABEL].clip(0, 1), block[WEIGHT]
    lost = block.assign(**{LABEL: 1, WEIGHT: weights * shares})
    return pd.concat([lost, block.assign(**{LABEL: 0, WEIGHT: weights * (1 - shares)})])


def _drivers_in(block: pd.DataFrame, count: int) -> np.ndarray:
    return block[list(map(_DRIVER.format, range(count)))].to_numpy(float)


def _with_drivers(design: Design, signs: Sequence[float], block: pd.DataFrame) -> Any:
    inputs, drivers = design(block), (_drivers_in(block, len(signs)) * signs).T
    return lambda part: np.vstack([inputs(part), drivers[:, part]])


def _weighted_sums(log_odds: AdditiveModel, effects: np.ndarray, block: pd.DataFrame) -> Any:
    shifts = _drivers_in(block, len(effects)) @ effects
    predicted = expit(log_odds.evaluate(BinNumbers(block)) + shifts)
    return block[WEIGHT] @ block[LABEL], block[WEIGHT] @ predicted


def closed_workouts(rows: Rows, economy: Economy) -> Rows:
    """Keep the defaults that are old enough for most of their time to have closed.

    Workouts that close early lose less, so the closed ones among recent defaults would mislead.
    Each default weighs as much as it owed.
    """
    counts, (lost, owed) = tally(_count_workouts, rows)
    if owed and not _LEAST_LOST <= lost / owed <= _MOST_LOST:
        raise InputError(
            f"The amounts `lost` add up to {lost / owed:.2%} of the `exposure`. Give both as "
            "positive sums of money, in the same units. If they are, leave them out, and give "
            "a forecast its `lgd`.",
            "other-units",
        )
    months = np.arange(counts.index.min(), counts.index.max() + 1)
    yearly = counts.reindex(months, fill_value=0).rolling(12, min_periods=1).sum()
    so_far = counts.reindex(months, fill_value=0).cumsum()
    ripe = [each["closed"] >= _MOSTLY_CLOSED * each["defaults"] for each in (yearly, so_far)]
    last = months[ripe[0] & ripe[1]].max(initial=-1)
    (defaults, closed), used = counts.sum(), counts["closed"][counts.index <= last].sum()
    if used < _FEWEST_WORKOUTS:
        raise InputError(
            f"Of {defaults:,} defaults, {closed:,} have an `exposure` and an amount `lost`, and "
            "those that close early lose less. Give `start`, so that the older ones can be told "
            "apart, or wait for more workouts to close.",
            "open-workouts",
        )
    if used < defaults:
        remark(
            f"{defaults - closed:,} of {defaults:,} workouts are still open. The loss given "
            f"default is learnt from {used:,} closed ones, of the months from which nine in ten "
            f"have closed.",
            code="open-workouts",
        )
    return transform_blocks(partial(_workouts, last, economy), rows)


def _month_and_closed(block: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    months = (
        block[FIRST_MONTH].astype(int) + block[AGE].astype(int)
        if FIRST_MONTH in block
        else 0 * block[AGE]
    )
    return months, (block[LABEL] == 1) & block[LOST].notna() & (block[EXPOSURE] > 0)


def _count_workouts(block: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Count the defaults and the closed ones by month, and add up what those lost and owed."""
    block = block[block[LABEL] == 1]
    months, closed = _month_and_closed(block)
    owing = block[EXPOSURE] != 0  # a default that owed nothing has no share
    counts = pd.DataFrame({"defaults": owing, "closed": closed}).groupby(months.to_numpy()).sum()
    return counts, block.loc[closed, [LOST, EXPOSURE]].to_numpy(float).sum(axis=0)


def _workouts(last: int, economy: Economy, block: pd.DataFrame) -> pd.DataFrame:
    months, closed = _month_and_closed(block)
    block = block[closed & (months <= last)]
    ages = block[AGE].to_numpy(np.intp)
    paths = economy.paths(block, ages, ages)
    values = paths.values[paths.group, (paths.offset + ages).clip(max=paths.values.shape[1] - 1)]
    drivers = {_DRIVER.format(place): own for place, own in enumerate(values.T)}
    owed = block[EXPOSURE].astype(float)
    return with_columns(block, {LABEL: block[LOST] / owed, WEIGHT: owed} | drivers)
