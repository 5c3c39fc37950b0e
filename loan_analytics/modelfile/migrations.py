"""Bring the description of an estimator from an earlier format up to today's, a step at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

Described = dict[str, Any]


def migrated(described: Described, version: int) -> Described:
    for step in _STEPS[version - 1 :]:
        step(described)
    return described


def _from_version_1(described: Described) -> None:
    """It stored counts alone, a table for each column, and measured reasons from the best bin."""
    state = described["state"]
    columns = state.get("binning", {}).get("columns", [])
    for column in columns:
        counts = np.array(column["counts"], dtype=float)
        totals = counts.sum(axis=0)
        pure = (counts == 0).any(axis=1, keepdims=True)
        shares = (counts + pure * 0.5 * totals / totals.min()) / totals
        column["woe"] = np.where(counts.any(axis=1), np.log(shares[:, 0] / shares[:, 1]), 0.0)
        column["iv"] = (counts[:, 0] / totals[0] - counts[:, 1] / totals[1]) * column["woe"]
        if column["edges"] is None and not counts[len(column["groups"])].any():
            column["rare"] = []
    tables = state.pop("log_odds", None)
    if tables is not None:
        state["terms"] = [{"column": place, "table": table} for place, table in enumerate(tables)]
    if described["kind"] == "Scorecard":
        described["options"]["reasons_against"] = "best"
        state["regression"] = [
            [column["name"], [float(np.ptp(table) / np.ptp(column["woe"])), None, None]]
            for column, table in zip(columns, tables, strict=True)
            if np.ptp(table)
        ]


_STEPS: list[Callable[[Described], None]] = [_from_version_1]
