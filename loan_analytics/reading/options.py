"""The options of `read_loans`, and the URL of a database."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote, urlsplit

from pydantic import AfterValidator

from loan_analytics.core.errors import InputError
from loan_analytics.core.options import MAPPING, Codes, Options, Typed, from_pairs, option
from loan_analytics.core.urls import has_stray_login, is_url, public_url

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


_SCHEMES = [
    "postgresql",
    "mysql",
    "sqlite",
    "mssql",
    "oracle",
    "redshift",
    "clickhouse",
    "bigquery",
]
_SYNONYMS = {"postgres": "postgresql", "mariadb": "mysql"}


@dataclass(frozen=True)
class DatabaseUrl:
    """A database's address. As text, it shows no secret."""

    scheme: str
    rest: str = field(repr=False)  # all that follows ://

    @classmethod
    def parse(cls, url: Any) -> "DatabaseUrl | None":
        """Recognise a database's URL. Anything else, such as a file's path, gives None."""
        if not is_url(url):
            return None
        scheme, rest = url.split("://", 1)
        scheme = scheme.lower().partition("+")[0]  # SQLAlchemy's may name a driver
        scheme = _SYNONYMS.get(scheme, scheme)
        return cls(scheme, rest) if scheme in _SCHEMES else None

    def __str__(self) -> str:
        url = f"{self.scheme}://{self.rest}"
        return url if self.scheme == "sqlite" else public_url(url)

    def for_driver(self) -> str:
        """Spell it so that every driver finds the same host, and with any password of MySQL's."""
        if has_stray_login(url := f"{self.scheme}://{self.rest}"):
            raise InputError(
                f"The password of {self} has a character that a URL cannot hold there. Write / as "
                "%2F, ? as %3F and # as %23.",
                "bad-url",
            )
        parts = urlsplit(url)
        options = [each for each in parts.query.split("&") if each]
        given = [each for each in options if each.lower().startswith(("password=", "pwd="))]
        password = parts.password or "".join(each.partition("=")[2] for each in given[:1])
        if self.scheme == "mysql":  # PostgreSQL's library looks for its own variables
            password = password or quote(os.environ.get("MYSQL_PWD", ""))
        login = ":".join(quote(unquote(each or ""), safe="") for each in (parts.username, password))
        login, host = login.rstrip(":"), parts.netloc.rpartition("@")[2]
        query = "&".join(each for each in options if each not in given).replace("@", "%40")
        place = f"{login}{'@' * bool(login)}{host}{parts.path}"
        return f"{self.scheme}://{place}{'?' * bool(query)}{query}"

    def hide_secrets(self, text: str) -> str:
        """Clean a driver's message, which may quote any part of the URL."""
        parts, public = urlsplit(self.for_driver()), urlsplit(str(self)).query.split("&")
        hidden = [each.partition("=")[2] for each in parts.query.split("&") if each not in public]
        for secret in filter(None, [parts.password, *hidden]):
            for spelling in secret, unquote(secret):
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "***", text)
        return text
