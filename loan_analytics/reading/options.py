"""The options of `read_loans`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from loan_analytics.core.errors import InputError
from loan_analytics.core.options import (
    TABLE,
    TRUTH,
    WORDS,
    YES_OR_NO,
    Form,
    Options,
    option,
    pairs,
    text,
)

_option = partial(option, group="reading")
_SEPARATOR = Form({"type": lambda typed: typed.replace(r"\t", "\t")})
_SIZE = replace(text("SIZE"), stored=replace(WORDS, types=(str, int)), type_name="int or str")
_HEADER = replace(
    YES_OR_NO, stored=replace(TRUTH, types=(bool, list, str)), type_name="bool or list of str"
)


class Query(str):
    """SQL that keeps its `results`, so that it runs once however often a job looks at them."""

    results: dict[Any, Any]


def _query(label: str, sql: Any) -> Query:
    if not isinstance(sql, str):
        raise InputError(f"{label} must be text, such as 'SELECT * FROM loans', not {sql!r}.")
    if not isinstance(sql, Query):
        sql = Query(sql)
        sql.results = {}
    return sql


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(Options):
    blocksize: int | str | None = _option(
        "32MB", _SIZE, "the text in each partition; smaller files share one"
    )
    sep: str | None = _option(None, _SEPARATOR, r"the separator, such as ';' or '\t'")
    decimal: str | None = _option(None, text("MARK"), "the decimal mark: '.' or ','")
    encoding: str = _option("utf-8", Form(), "the text's encoding, such as cp1252")
    header: Any = _option(
        "infer",
        _HEADER,
        "whether the first row holds names; without, they are column_1, column_2, …",
    )
    dtypes: Any = _option(
        None,
        pairs("TYPE", several=False),
        "a column's type: text, float, int, id, date-dmy or date-mdy; repeatable",
        flag="--type",
    )
    special_codes: Any = _option(
        None,
        pairs("VALUE", several=True),
        "each column's values that mean 'no value', which become blanks",
        flag=None,
    )
    storage_options: dict[str, Any] | None = _option(
        None,
        Form(stored=TABLE, type_name="dict"),
        "credentials and the like, for fsspec",
        flag=None,
    )
    query: Any = _option(
        None,
        Form({"metavar": "SQL"}, _query),
        "a SELECT to run on a database, whose URL is given in place of files",
    )
