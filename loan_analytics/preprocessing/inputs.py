"""What a model reads from a table. It imports nothing slow."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from loan_analytics.columns import find_columns


@dataclass(frozen=True)
class Inputs:
    """The raw columns that a model needs, and how its training rows were read."""

    columns: list[str]
    text: list[str] = field(default_factory=list)
    special_codes: dict[str, list[str]] = field(default_factory=dict)  # read as blanks
    id: str | None = None
    named: bool = True  # else they came as an array, and are found by position

    def reading(self, columns: Iterable[str]) -> tuple[dict[str, str], dict[str, list[str]]]:
        """The `dtypes` and `special_codes` for a file: as it learnt each, however they look now."""
        found = dict(zip(self.columns, find_columns(columns, self.columns), strict=True))
        types = {own: "text" if name in self.text else "float" for name, own in found.items()}
        return types, {found[name]: codes for name, codes in self.special_codes.items()}
