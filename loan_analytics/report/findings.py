"""What each job found, and the verdicts that follow from it."""

from dataclasses import dataclass
from typing import Any

from loan_analytics.core.notes import Notes


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """What every report tells of its run. Each job adds its own figures."""

    notes: Notes
    options: dict[str, Any]  # those that say anything
    origin: dict[str, Any]  # the files, and how they were read
