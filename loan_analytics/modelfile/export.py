"""`export_model`."""

from pathlib import Path
from typing import Any

from loan_analytics.errors import InputError, listing
from loan_analytics.modelfile.export_options import ExportOptions
from loan_analytics.modelfile.pmml import pmml_of
from loan_analytics.modelfile.sql import query_of
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import BY_CLASS
from loan_analytics.output import PathLike, whole_file


def export_model(
    model: Any,
    path: PathLike,
    *,
    dialect: str = ExportOptions.dialect,
    table: str = ExportOptions.table,
) -> None:
    """Write a card as one SQL query over `table`, or as a PMML scorecard, by the path's ending."""
    options, form = ExportOptions(dialect=dialect, table=table), Path(path).suffix.lower()[1:]
    if form not in ("sql", "pmml"):
        raise InputError(f"An export must end in .sql or .pmml, unlike {path}.")
    able = [name for name, kind in BY_CLASS.items() if form in kind.exports]
    if type(model).__name__ not in able:
        raise InputError(
            f"Cannot export a {type(model).__name__} to {form.upper()}: that takes a card of "
            f"points by itself, one of {listing(able)}. `score` works with any model."
        )
    fitted = Fitted(model)
    assert fitted.card is not None
    if form == "sql":
        text = query_of(fitted, fitted.card, options.dialect, options.table)
    else:
        text = pmml_of(fitted, fitted.card)
    with whole_file(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8", newline="")
