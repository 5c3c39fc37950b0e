"""The options of `read_loans`."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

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


# A database's URL, with its password kept apart. It imports nothing slow.

_SCHEMES = (
    "postgresql|postgres|mysql|mariadb|sqlite|mssql|oracle|redshift|trino|clickhouse|bigquery"
)
_SYNONYMS = {"postgres": "postgresql", "mariadb": "mysql"}
# As SQLAlchemy spells it, a scheme may name a driver. A password may hold any character.
_URL = re.compile(rf"(?is)({_SCHEMES})(?:\+\w+)?://(?:([^:/]*)(?::(.*))?@)?(.*)")
_AS_OPTION = re.compile(r"(?i)(?<=[?&])(?:password|pwd)=([^&]*)&?")
_IN_TEXT = re.compile(r"(\w:/+[^\s:/]*):(?!:)\S*(?=@)|(?i:(?<=[?&])(?:password|pwd)=[^\s&]*)")


@dataclass(frozen=True)
class DatabaseUrl:
    scheme: str
    user: str
    place: str  # host, database and options
    password: str = field(repr=False)

    @classmethod
    def parse(cls, url: Any) -> "DatabaseUrl | None":
        """None for anything else, such as a file's path."""
        if not isinstance(url, str) or not (found := _URL.fullmatch(_AS_OPTION.sub("", url))):
            return None
        scheme, user, password, place = found.groups("")
        scheme = _SYNONYMS.get(scheme.lower(), scheme.lower())
        password = unquote(password or "".join(_AS_OPTION.findall(url)[:1]))
        if scheme == "mysql":  # PostgreSQL's library looks for its own variables
            password = password or os.environ.get("MYSQL_PWD", "")
        return cls(scheme, user, place.rstrip("?&"), password)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.user}{'@' * bool(self.user)}{self.place}"

    def with_password(self) -> str:
        login = f"{quote(unquote(self.user), safe='')}:{quote(self.password, safe='')}".rstrip(":")
        return f"{self.scheme}://{login}{'@' * bool(login)}{self.place}"

    def hide_password(self, text: str) -> str:
        for spelling in filter(None, [quote(self.password, safe=""), self.password]):
            text = re.sub(rf"(?<![\w]){re.escape(spelling)}(?![\w])", "***", text)
        return text


def without_passwords(text: str) -> str:
    """For a message that may quote a URL, such as one given in the place of a model."""
    return _IN_TEXT.sub(r"\1", text)
