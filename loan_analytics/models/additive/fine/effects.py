"""The tables being fitted, each a sum of shapes whose sizes have a normal prior."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

FIRST_VARIANCE = 0.05


class Shape(IntEnum):
    LEVEL = 0  # the intercept
    SLOPE = 1  # a line through a column's ranges
    STEP = 2  # from one range to the next
    CODE = 3  # a blank or special code among numbers
    CATEGORY = 4
    PAIR = 5


@dataclass(frozen=True, eq=False)
class Column:
    """What the fit knows of a column. Each array has an entry for each fine bin."""

    loans: np.ndarray
    ranges: int  # how many bins come first and are in order; none for text
    categories: int  # how many bins come first and may be grouped; none for numbers
    plain: np.ndarray  # log-odds on the plain card
    ruled: np.ndarray  # whether a rule, and not the data, says what the bin earns
    worst: np.ndarray  # whether that is the column's worst
    trend: str | None = None

    @property
    def free_loans(self) -> np.ndarray:
        return np.where(self.ruled, 0, self.loans)

    def spread(self, table: np.ndarray) -> float:
        """The standard deviation of a table's entries over the loans, less rounding errors."""
        shares = self.loans / self.loans.sum()
        return round(float(np.sqrt(shares @ (table - shares @ table) ** 2)), 9)


@dataclass(eq=False)
class Part:
    """A table over one or two columns, flattened: `offset + shapes @ sizes`."""

    columns: tuple[int, ...]
    groups: tuple[np.ndarray, ...]  # for each column, the table's bin for each fine bin
    offset: np.ndarray
    shapes: np.ndarray
    kinds: np.ndarray
    variances: np.ndarray
    sizes: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.sizes = np.zeros(len(self.kinds))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(int(groups.max()) + 1 for groups in self.groups)

    def table(self) -> np.ndarray:
        return self.offset + self.shapes @ self.sizes


def level(log_odds: float) -> Part:
    kinds = np.array([Shape.LEVEL])
    return Part((), (), np.array([log_odds]), np.ones((1, 1)), kinds, np.array([1e6]))


def fixed(place: int, column: Column) -> Part:
    """A column that keeps its plain table."""
    bins, none = len(column.loans), np.empty(0, int)
    return Part((place,), (np.arange(bins),), column.plain, np.empty((bins, 0)), none, none * 0.0)


def curve(place: int, column: Column, trust: float) -> Part:
    """A column's own table. It starts as the plain one; its prior is centred on `trust` of that."""
    loans = column.free_loans
    shapes, kinds = shapes_over(loans, column.ranges)
    mean = np.average(column.plain, weights=loans)
    offset = np.where(shapes.any(axis=1), mean + trust * (column.plain - mean), column.plain)
    variances = np.full(len(kinds), FIRST_VARIANCE)
    part = Part((place,), (np.arange(len(loans)),), offset, shapes, kinds, variances)
    part.sizes = np.linalg.lstsq(shapes, column.plain - offset, rcond=1e-9)[0]
    return part


def shapes_over(loans: np.ndarray, ranges: int) -> tuple[np.ndarray, np.ndarray]:
    """Shapes that average zero over the loans, and their kinds. A loose bin with no loans has none.

    Steps of independent sizes make a random walk: the prior under which neighbours are alike.
    """
    filled = loans > 0
    ranges = ranges if filled[:ranges].any() else 0
    loose = ranges + np.flatnonzero(filled[ranges:])
    shapes = np.eye(len(loans))[:, loose]
    kinds = [Shape.CODE if ranges else Shape.CATEGORY] * len(loose)
    if ranges > 1:
        shares = loans[:ranges] / loans[:ranges].sum()
        # Half by loans and half by bins, or the rare end of a count would be a single point.
        widths = (shares + 1 / ranges) / 2
        middles = np.cumsum(widths) - widths / 2
        ordered = np.column_stack(
            [middles, np.tri(ranges, ranges - 1, -1) * np.diff(middles) ** 0.5]
        )
        ordered = np.pad(ordered - shares @ ordered, [(0, len(loans) - ranges), (0, 0)])
        shapes = np.hstack([ordered, shapes])
        kinds = [Shape.SLOPE, *[Shape.STEP] * (ranges - 1), *kinds]
    filled[:ranges] = True
    return shapes - np.outer(filled, loans @ shapes / loans.sum()), np.array(kinds, int)
