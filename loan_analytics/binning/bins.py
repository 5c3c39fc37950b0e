"""The bins of one column, and the weight of evidence of their counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.book.sketches import range_labels
from loan_analytics.columns import BLANK
from loan_analytics.values.categories import to_categories
from loan_analytics.values.numbers import to_floats

OTHER = "(other)"
_FEW_EDGES = 48


@dataclass(frozen=True, eq=False)
class Bins:
    """In order: ranges or groups of categories (then "other"), each special code, and blank."""

    name: str
    edges: np.ndarray | None = None  # for numbers: each starts a range
    groups: tuple[tuple[str, ...], ...] = ()  # for text
    specials: tuple[str, ...] = ()

    @property
    def first_special(self) -> int:
        return 1 + (len(self.groups) if self.edges is None else len(self.edges))

    def __len__(self) -> int:
        return self.first_special + len(self.specials) + 1

    def assign(self, column: pd.Series) -> np.ndarray:
        """Each row's bin."""
        blank = len(self) - 1
        dtype = np.min_scalar_type(blank)
        if self.edges is None:
            known = {value: code for code, group in enumerate(self.groups) for value in group}
            known |= {value: code for code, value in enumerate(self.specials, self.first_special)}
            rows, spellings = to_categories(column)
            codes = [known.get(spelling, len(self.groups)) for spelling in spellings]
            return np.array([*codes, blank], dtype)[rows]
        values = np.ascontiguousarray(to_floats(column))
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

    def state(self) -> dict[str, Any]:
        edges = None if self.edges is None else self.edges.tolist()
        return {"name": self.name, "edges": edges, "groups": self.groups, "specials": self.specials}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Bins":
        edges = None if state["edges"] is None else np.array(state["edges"], dtype=float)
        return cls(
            state["name"], edges, tuple(map(tuple, state["groups"])), tuple(state["specials"])
        )


class BinNumbers(dict[Bins, np.ndarray]):
    """Each row's bin in any column of a block, found when first asked for."""

    def __init__(self, block: pd.DataFrame) -> None:
        self.block, self.rows = block, len(block)

    def __missing__(self, bins: Bins) -> np.ndarray:
        self[bins] = bins.assign(self.block[bins.name])
        return self[bins]


def weights_of_evidence(counts: np.ndarray) -> np.ndarray:
    """ln(share of goods / share of bads), from each bin's row of (goods, bads).

    A bin that lacks goods or bads first gets half a loan of the rarer outcome, and as many of the
    other as the whole table has for that. An empty bin thus has a weight of zero.
    """
    totals = counts.sum(axis=0)
    pure = (counts == 0).any(axis=1, keepdims=True)
    shares = (counts + pure * 0.5 * totals / totals.min()) / totals
    return np.where(counts.any(axis=1), np.log(shares[:, 0] / shares[:, 1]), 0.0)


def information(counts: np.ndarray) -> np.ndarray:
    """Each bin's part of the column's information value."""
    shares = counts / counts.sum(axis=0)
    return (shares[:, 0] - shares[:, 1]) * weights_of_evidence(counts)


def look_up(bins: list[Bins], tables: list[np.ndarray], block: pd.DataFrame) -> pd.DataFrame:
    """Replace each value by its bin's entry in its column's table."""
    found = np.empty((len(bins), len(block)))
    for out, column, table in zip(found, bins, tables, strict=True):
        table.take(column.assign(block[column.name]), out=out, mode="clip")
    names = [column.name for column in bins]
    return pd.DataFrame(found.T, index=block.index, columns=names, copy=False)
