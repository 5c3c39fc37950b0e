"""`export_model`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.output import whole_file
from loan_analytics.core.overwriting import FileKind, PathLike, holds, job_files
from loan_analytics.core.urls import place
from loan_analytics.deploy.options import DialectName, ExportOptions
from loan_analytics.deploy.pmml import pmml_of
from loan_analytics.deploy.sql import query_of
from loan_analytics.deploy.sql_check import check_query_of
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import BY_CLASS
from loan_analytics.scorecards.card_model import CardModel


def _is_export(path: Path) -> bool:
    is_query = any(holds(path, step, b"reason_4") for step in (b"scoring_card", b"scoring_step_1"))
    return is_query or holds(path, b'name="loan-analytics"')


EXPORT_FILE = FileKind("an exported card", _is_export)
CHECK_FILE = FileKind("the check of an export", lambda path: holds(path, b"made_up", b"check_row"))


def export_model(
    model: Any,
    path: PathLike,
    *,
    dialect: DialectName = "duckdb",
    table: str = "applications",
    check: PathLike | None = None,
) -> None:
    """Write a card as one SQL query, or as a PMML scorecard, to score where there is no Python.

    Parameters
    ----------
    model : Scorecard | FineScorecard
        A fitted card by itself, in no pipeline.
    path : str | os.PathLike
        The file to write. Its ending, ``.sql`` or ``.pmml``, decides the format. It replaces
        only an earlier export.
    dialect : str, default "duckdb"
        The database: "duckdb", "postgres", "sqlite", "mysql", "tsql", "snowflake", "bigquery",
        "spark" or "oracle".
    table : str, default "applications"
        The table of applications that the query reads.
    check : str | os.PathLike, optional
        A second ``.sql`` file to write. Its query scores made-up rows for every bin, edge and
        blank, and returns those on which the database disagrees with us.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> from loan_analytics import Scorecard
    >>> loans = pd.DataFrame({"home": ["own"] * 100 + ["rent"] * 100})
    >>> card = Scorecard().fit(loans, [1] * 10 + [0] * 90 + [1] * 40 + [0] * 60)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export_model(card, f"{folder}/card.pmml")
    ...     "<Scorecard" in Path(folder, "card.pmml").read_text()
    True
    """
    options = ExportOptions.given({"dialect": dialect, "table": table})
    form = place(path).suffix.lower()[1:]
    if form not in ("sql", "pmml"):
        raise InputError(f"An export must end in .sql or .pmml, unlike {path}.")
    if check is not None and (form, place(check).suffix.lower()) != ("sql", ".sql"):
        raise InputError("`check` is a query on an SQL export: both must end in .sql.")
    able = [name for name, kind in BY_CLASS.items() if form in kind.exports]
    if type(model) is not CardModel and type(model).__name__ not in able:
        raise InputError(
            f"Cannot export a {type(model).__name__} to {form.upper()}: that takes a card of "
            f"points by itself, one of {listing(able)}. For others, use `score` or `forecast`."
        )
    predictor = Fitted(model).predictor
    assert predictor.card is not None
    if form == "sql":
        text = query_of(predictor, predictor.card, options.dialect, options.table)
    else:
        text = pmml_of(predictor, predictor.card)
    texts = [(path, EXPORT_FILE, text)]
    if check is not None:
        texts.append((check, CHECK_FILE, check_query_of(predictor, predictor.card, dialect)))
    with job_files(), ExitStack() as drafts:  # so that both are written, or neither
        for file, kind, text in texts:
            draft = drafts.enter_context(whole_file(file, kind))
            draft.write_text(text + "\n", encoding="utf-8", newline="")
