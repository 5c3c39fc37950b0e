"""From fitted parts to final tables: rules and trends exact, and the mean risk right."""

from dataclasses import replace
from functools import partial

import numpy as np

from loan_analytics.cluster.partitions import Rows, tally
from loan_analytics.evaluation.risk_counts import RiskCounts
from loan_analytics.models.additive.fine import sums
from loan_analytics.models.additive.fine.fitting import Fit
from loan_analytics.models.additive.fine.parts import Part, level
from loan_analytics.models.additive.fine.trends import mended

FINEST_UNIT = 2.0**-40  # of log-odds, where points need not be whole
_MARGIN = 1e-8  # so that rounding errors cannot reverse a trend; nothing in whole points
_FAINT = 0.01  # a standard deviation in log-odds that is not worth asking for one more column
_MOST_PASSES = 25


def final_tables(fit: Fit, unit: float) -> list[Part]:
    """The tables that are not flat, in whole multiples of `unit`."""
    parts = [*fit.parts, *fit.fixed.values()]
    pairs = [(part, np.round(part.table() / unit)) for part in parts if len(part.columns) == 2]
    own = [(part, _own_table(fit, part, pairs, unit)) for part in parts if len(part.columns) == 1]
    return [replace(part, offset=table * unit) for part, table in own + pairs if np.ptp(table)]


def calibrate(codes: Rows, intercept: float, tables: list[Part]) -> tuple[float, list[np.ndarray]]:
    """The intercept at which the mean risk is the default rate, and each cell's goods and bads."""
    for _ in range(_MOST_PASSES):
        layout = sums.Layout.from_parts([level(intercept), *tables])
        counts, excess, curvature = tally(partial(sums.outcome_sums, layout), codes)
        intercept += float(np.clip(excess / curvature, -1, 1))
        if abs(excess) < 0.01 * curvature:  # the error left is under half the square of this
            break
    return intercept, [own[: len(p.offset)] for p, own in zip(tables, counts[1:], strict=True)]


def count_risks(codes: Rows, intercept: float, tables: list[Part]) -> RiskCounts:
    return tally(
        partial(sums.count_risks, sums.Layout.from_parts([level(intercept), *tables])), codes
    )


def _own_table(
    fit: Fit, part: Part, pairs: list[tuple[Part, np.ndarray]], unit: float
) -> np.ndarray:
    (place,) = part.columns
    column, table = fit.columns[place], part.table()
    needed = column.plain.any() or any(place in pair.columns for pair, _ in pairs)
    if not needed and column.spread(table) < _FAINT:
        return np.zeros(len(table))
    table = np.round(table / unit)
    if place in fit.signs:
        table = mended(place, fit.signs[place], table, pairs, _MARGIN // unit)
    if len(part.kinds):
        table[column.worst] = table[~column.worst].max()
    return table
