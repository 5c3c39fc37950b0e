"""Take a URL wherever a path goes, and keep its secrets out of all that we show or store."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_URL = re.compile(r"(?<![\w+.-])(?!zip:|sheet:)[a-zA-Z][\w+.-]{0,30}:/+\S*[^\s'\".,)]")
_SECRET_OPTION = re.compile(r"(?i)[^=]*(pass(word|wd)|pwd|secret|token|sig|credential)")


def is_url(value: Any) -> bool:
    return isinstance(value, str) and re.match(r"[a-zA-Z][\w+.-]*://", value) is not None


def place(path: Any) -> Path:
    """Give a local path as a `Path`, and an fsspec URL as an object that behaves like one."""
    if not is_url(path) and not hasattr(path, "fs"):
        return Path(path)
    from upath import UPath

    try:
        found: Any = UPath(path)
        found.fs.invalidate_cache()
    except (ImportError, ValueError) as error:
        raise OSError(f"Cannot reach {path}: {error}") from None
    return Path(found.path) if found.protocol in ("", "file", "local") else found


def is_remote(path: Path) -> bool:
    return hasattr(path, "fs")


def public_url(url: str) -> str:
    """Drop a URL's password and secret options. On the web, any user or option may be a token.

    >>> public_url("postgresql://me:word@host/book?sslpassword=word&application_name=etl@host")
    'postgresql://me@host/book?application_name=etl@host'
    >>> public_url("https://me:word@host/loans.csv?key=word")
    'https://host/loans.csv'
    """
    if chained := re.fullmatch(r"(\w+://[^:]*::)(\w+://.*)", url):  # zip://member::archive
        return chained[1] + public_url(chained[2])
    scheme, mark, rest = re.split("(:/+)", url, maxsplit=1)
    on_web = scheme.lower().startswith("http")
    if has_stray_login(url):
        login, _, rest = rest.rpartition("@")
        rest = f"{login.partition(':')[0]}@{rest}"
    rest, _, query = rest.partition("?")
    place, slash, path = rest.partition("/")
    login, _, host = place.rpartition("@")
    user = "" if on_web else login.partition(":")[0]
    options = [each for each in query.split("&") if each and not _SECRET_OPTION.match(each)]
    query = "" if on_web else "&".join(options)
    return f"{scheme}{mark}{user}{'@' * bool(user)}{host}{slash}{path}{'?' * bool(query)}{query}"


def has_stray_login(url: str) -> bool:
    """Tell whether a password holds a character, such as / or ?, that cuts the login short."""
    try:
        parts = urlsplit(re.sub(":/+", "://", url, count=1))
    except ValueError:
        return "@" in url
    names = [option.partition("=")[0] for option in parts.query.split("&")]
    if not any(":" in each for each in (parts.netloc, parts.path.partition("@")[0])):
        return False
    no_port = not re.fullmatch(r"(.*@)?([^:]*|.*(:\d+|]))", parts.netloc)
    return "@" in url and (no_port or "@" in parts.path + parts.fragment + "".join(names))


def without_secrets(text: str) -> str:
    """Clean each URL in a message."""
    return _URL.sub(lambda found: public_url(found[0]), text) if ":/" in text else text
