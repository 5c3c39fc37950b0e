"""The bins of one column, and which of them a value falls in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.derived import Derived
from loan_analytics.core.columns import BLANK
from loan_analytics.core.numbers import as_written
from loan_analytics.core.values import key_of, to_categories
from loan_analytics.counts.sketches import range_labels

OTHER = "(other)"
_FEW_EDGES = 48


@dataclass(frozen=True, eq=False)
class Bins:
    """In order: ranges or groups of categories (then "other"), each special code, and blank."""

    name: str
    edges: np.ndarray | None = None  # for numbers: each starts a range
    groups: tuple[tuple[str, ...], ...] = ()  # for text
    specials: tuple[str, ...] = ()
    derived: Derived | None = None
    blank_joins: bool = False  # "(blank)" in a group stands for the blank, and is no category
    ordered_groups: int = 0  # the first so many are in order; this serves fitting, and is not saved

    @property
    def inputs(self) -> tuple[str, ...]:
        """The raw columns that it reads."""
        return self.derived.inputs if self.derived else (self.name,)

    @property
    def ordinary(self) -> int:
        """The number of ranges or groups."""
        return len(self.groups) if self.edges is None else len(self.edges) + 1

    @property
    def in_order(self) -> int:
        """The number of ranges, or of groups that are in order as ranges are."""
        return self.ordered_groups if self.edges is None else self.ordinary

    @property
    def first_special(self) -> int:
        return self.ordinary + (self.edges is None)

    def __len__(self) -> int:
        return self.first_special + len(self.specials) + 1

    @cached_property
    def by_spelling(self) -> dict[str, int]:
        known = {value: number for number, group in enumerate(self.groups) for value in group}
        return known | {value: n for n, value in enumerate(self.specials, self.first_special)}

    @cached_property
    def by_key(self) -> dict[str, int]:
        known = {key_of(value): number for value, number in self.by_spelling.items()}
        return known | {"": len(self) - 1}

    def of_category(self, spelling: str) -> int:
        """The spelling counts first, because format 1 could give two of one value a bin each."""
        number = self.by_spelling.get(spelling)
        return self.by_key.get(key_of(spelling), len(self.groups)) if number is None else number

    def values_in(self, block: pd.DataFrame) -> pd.Series:
        if self.derived is None:
            return block[self.name]
        return pd.Series(self.derived.evaluate(block), index=block.index, name=self.name)

    def assign(self, column: pd.Series) -> np.ndarray:
        """Each row's bin."""
        blank = len(self) - 1
        dtype = np.min_scalar_type(blank)
        if self.edges is None:
            rows, spellings = to_categories(column)
            return np.array([*map(self.of_category, spellings), blank], dtype)[rows]
        values = np.ascontiguousarray(as_written(column))
        if len(self.edges) > _FEW_EDGES:
            found = np.searchsorted(self.edges, values, side="right").astype(dtype)
        else:  # comparisons vectorise, and a binary search does not
            found = np.zeros(len(values), dtype)
            for edge in self.edges:
                found += (values >= edge).view(np.uint8)
        for code, special in enumerate(self.specials, self.first_special):
            found[values == float(special)] = code
        found[np.isnan(values)] = blank
        return found

    def labels(self) -> list[str]:
        if self.edges is None:
            ordinary = [*(" | ".join(group) for group in self.groups), OTHER]
        else:
            ordinary = range_labels(self.edges)
        return [*ordinary, *(f"{special} (special)" for special in self.specials), BLANK]

    def as_printed(self, counts: np.ndarray) -> np.ndarray:
        """A line for each bin, but none for a blank that joins a group: it is added to that.

        Such a blank earns what its group does. It keeps its bin number, for its own reason.
        """
        if not self.blank_joins:
            return counts
        lines = counts[:-1].copy()
        lines[self.of_category(BLANK)] += counts[-1]
        return lines

    def state(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "edges": None if self.edges is None else self.edges.tolist(),
            "groups": self.groups,
            "specials": self.specials,
            "derived": self.derived and self.derived.state(),
            "blank_joins": self.blank_joins,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Bins":
        edges = None if state["edges"] is None else np.array(state["edges"], dtype=float)
        groups, specials = tuple(map(tuple, state["groups"])), tuple(state["specials"])
        derived = Derived.restore(state["derived"]) if state.get("derived") else None
        return cls(state["name"], edges, groups, specials, derived, bool(state.get("blank_joins")))


class BinNumbers(dict[Bins, np.ndarray]):
    """Each row's bin in any column of a block, found when first asked for."""

    def __init__(self, block: pd.DataFrame) -> None:
        self.block, self.rows = block, len(block)

    def __missing__(self, bins: Bins) -> np.ndarray:
        self[bins] = bins.assign(bins.values_in(self.block))
        return self[bins]


def raw_columns(bins: Any) -> list[str]:
    return list(dict.fromkeys(name for each in bins for name in each.inputs))


def look_up(bins: list[Bins], tables: list[np.ndarray], block: pd.DataFrame) -> pd.DataFrame:
    """Replace each value by its bin's entry in its column's table."""
    found = np.empty((len(bins), len(block)))
    for out, column, table in zip(found, bins, tables, strict=True):
        table.take(column.assign(column.values_in(block)), out=out, mode="clip")
    names = [column.name for column in bins]
    return pd.DataFrame(found.T, index=block.index, columns=names, copy=False)
