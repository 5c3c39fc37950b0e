"""What a model reads from a table. It imports nothing slow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from loan_analytics.core.columns import find_columns, match_column
from loan_analytics.core.errors import InputError, listing

if TYPE_CHECKING:
    from loan_analytics.estimators.history_definition import HistoryDefinition


@dataclass(frozen=True)
class Inputs:
    """The raw columns that a model needs, and how its training rows were read."""

    columns: list[str]
    text: list[str] = field(default_factory=list)
    special_codes: dict[str, list[str]] = field(default_factory=dict)  # read as blanks
    id: str | None = None
    named: bool = True  # else they came as an array, and are found by position
    # By name, the histories of which some `columns` are features.
    histories: dict[str, "HistoryDefinition"] = field(default_factory=dict)

    def reading(self, columns: Iterable[str]) -> tuple[dict[str, str], dict[str, list[str]]]:
        """The `dtypes` and `special_codes` for a file: as it learnt each, however they look now."""
        columns = list(columns)
        to_come = [each for name in self.histories for each in self._lacking(name, columns)]
        wanted = [name for name in self.columns if name not in to_come]
        found = dict(zip(wanted, find_columns(columns, wanted), strict=True))
        types = {own: "text" if name in self.text else "float" for name, own in found.items()}
        return types, {found[n]: codes for n, codes in self.special_codes.items() if n in found}

    def to_compute(self, columns: Iterable[str], given: Any) -> dict[str, Any]:
        """Those of the `given` histories that it uses. The features of others must be columns."""
        given = {} if given is None else given
        if not isinstance(given, Mapping):
            raise InputError("history must map each name to its rows, as in {'earlier': rows}.")
        for name in self.histories:
            if name not in given and (lacking := self._lacking(name, columns)):
                raise InputError(
                    f"The model needs the history {name!r}, for {listing(lacking, 3)}. Give its "
                    f"rows with history={{{name!r}: rows}} (--history {name}=FILE), or give the "
                    "applications those columns."
                )
        return {name: given[name] for name in self.histories if name in given}

    def _lacking(self, history: str, columns: Iterable[str]) -> list[str]:
        return [n for n in self.histories[history].names if match_column(columns, n) is None]
