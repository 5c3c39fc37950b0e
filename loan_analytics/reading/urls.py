"""A database's URL, with its password kept apart. It imports nothing slow."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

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
