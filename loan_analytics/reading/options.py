"""The options of `read_loans`, and the URL of a database."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote

from pydantic import AfterValidator

from loan_analytics.core.options import MAPPING, Codes, Options, Typed, from_pairs, option

_option = partial(option, group="reading")


class Query(str):
    """SQL that keeps its `results`, so that it runs once however often a job looks at them."""

    results: dict[Any, Any]


def _query(sql: str) -> Query:
    query = Query(sql)
    query.results = {}
    return query


def _separator(sep: str) -> str:
    sep = sep.replace(r"\t", "\t")
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n':
        raise ValueError("must be one character, such as ';'")
    return sep


def _header(header: Any) -> Any:
    if isinstance(header, list | tuple) and all(isinstance(name, str) for name in header):
        return header
    if header not in (True, False, None, "infer"):
        raise ValueError("must be True, False or a list of names")
    return True if type(header) is int and header == 0 else header  # as pandas spells it


def _types(typed: list[str]) -> dict[str, str]:
    return {name: kinds[-1] for name, kinds in from_pairs(typed).items()}


Size = Annotated[int | str | None, Typed("SIZE", "int or str")]
Header = Annotated[Any, AfterValidator(_header), Typed("", "bool or list of str")]
Types = Annotated[Mapping[Any, Any], MAPPING, Typed("COLUMN=TYPE", "dict", "repeated", _types)]


class ReadingOptions(Options):
    blocksize: Size = _option("32MB", "the text in each partition; smaller files share one")
    sep: Annotated[str, AfterValidator(_separator)] | None = _option(
        None, r"the separator, such as ';' or '\t'"
    )
    decimal: Literal[".", ","] | None = _option(None, "the decimal mark: '.' or ','")
    encoding: str = _option("utf-8", "the text's encoding, such as cp1252")
    header: Header = _option(
        "infer", "whether the first row holds names; without, they are column_1, column_2, …"
    )
    dtypes: Types = _option(
        {}, "a column's type: text, float, int, id, date-dmy or date-mdy", flag="--type"
    )
    special_codes: Codes = _option(
        {}, "each column's words for 'no value', such as 'unknown', to read as blanks", flag=None
    )
    storage_options: Annotated[dict[str, Any] | None, Typed("", "dict")] = _option(
        None, "credentials and the like, for fsspec", flag=None
    )
    query: Annotated[str, AfterValidator(_query), Typed("SQL")] | None = _option(
        None, "a SELECT to run on a database, whose URL is given in place of files"
    )

    def shared(self) -> "ReadingOptions":
        """Keep what holds for all the files of a job, and not for its applications alone."""
        shared = ["blocksize", "encoding", "storage_options"]
        return ReadingOptions().changed(**{name: getattr(self, name) for name in shared})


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
        """Take a database's URL apart. Anything else, such as a file's path, gives None."""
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
