"""The config with which `run` makes a behavioural scorecard from a tape's snapshots."""

import os
from typing import Any

import numpy as np
import tomlkit

from loan_analytics.tapes.definition import AS_OF
from loan_analytics.tapes.scan import Scan, Schedule

_OPENING = """\
# A behavioural scorecard, with the tape as its own history:
#
#     loan-analytics run snapshots.parquet --config behaviour.toml --out DIR
#     loan-analytics score DIR/models/scorecard.model open.parquet --history tape=TAPE --out FILE
#
# `portfolio` writes this file anew each time, so make your changes in a copy.

"""
_WINDOW_MONTHS, _WINDOW_DAYS = [3, 12], [92, 366]


def behaviour_config(
    scan: Scan, schedule: Schedule, files: list[str], read_with: dict[str, Any]
) -> str:
    """It tests on the latest snapshot, if there are earlier ones to learn from."""
    columns, calendar = scan.definition.columns, scan.codebook.calendar
    study: dict[str, Any] = {"id": columns["id"]}
    latest = calendar.last - schedule.months + 1
    if latest - schedule.every > calendar.first:
        date = calendar.values(np.array([latest]))[0].item()
        study |= {"by_time": AS_OF, "test_from": date.date() if calendar.dated else date}

    reading = {name: value for name, value in read_with.items() if value not in (None, "infer")}
    reading["dtypes"] = {columns["status"]: "text"} | reading["dtypes"]
    if calendar.day_first is not None:
        reading["dtypes"][columns["month"]] = "date-dmy" if calendar.day_first else "date-mdy"
    history = {
        # A URL may hold a password, so it is left to --history.
        "files": [os.path.abspath(file) for file in files if "://" not in file],
        "key": columns["id"],
        "time": columns["month"],
        "as_of": AS_OF,
        "windows": _WINDOW_DAYS if calendar.has_days else _WINDOW_MONTHS,
        "columns": [columns[role] for role in ("status", "balance") if role in columns],
        "reading": reading,
    }
    return _OPENING + tomlkit.dumps(study | {"history": {"tape": history}})
