"""Run a query once, and keep its rows for every pass."""

import re
from dataclasses import replace
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import InputError
from loan_analytics.core.overwriting import will_read
from loan_analytics.core.progress import step
from loan_analytics.reading import drivers
from loan_analytics.reading.batches import stored
from loan_analytics.reading.copies import Scratch
from loan_analytics.reading.options import Query
from loan_analytics.reading.sources import Source
from loan_analytics.reading.typed import TypedFile
from loan_analytics.reading.urls import DatabaseUrl

_SELECT = re.compile(r"(?is)(?:[\s(]|--[^\n]*|/\*(?!M?!).*?\*/)*+(select|with|values|table)\b")
# PostgreSQL's driver puts the query in brackets, so it may not end in this or in a comment.
_LAST_SEMICOLON = re.compile(r";(?:[\s;]|--[^\n']*+)*+\Z")
_DRIVERS = {"postgresql": drivers.from_postgresql, "sqlite": drivers.from_sqlite}


def open_query(paths: Any, query: Query, blocksize: int) -> list[TypedFile]:
    urls = [DatabaseUrl.parse(path) for path in as_list(paths)]
    if len(urls) != 1 or (url := urls[0]) is None:
        raise InputError(
            "A query (--query) needs one database's URL in place of files, such as "
            "postgresql://user@host/db, mysql://user@host/db or sqlite:///file."
        )
    if not _SELECT.match(query):
        raise InputError("The query must start with SELECT or WITH: a database is only read.")
    if url not in query.results:
        query.results[url] = _run(url, _LAST_SEMICOLON.sub("", query) + "\n", blocksize)
    return query.results[url]


def _run(url: DatabaseUrl, query: str, blocksize: int) -> list[TypedFile]:
    source = Source(str(url), None, "", "", 0, {}, None, 0, Scratch())
    if url.scheme == "sqlite":
        source = replace(source, filesystem=LocalFileSystem(), path=str(drivers.sqlite_path(url)))
        will_read(source.path)
    batches = _DRIVERS.get(url.scheme, drivers.from_connectorx)(url, query, source)
    try:
        with step(f"Querying {url}"):
            files = stored(source, batches, blocksize)
    except InputError:
        raise
    except Exception as error:  # each driver has errors of its own
        reason = url.hide_password(" ".join(str(error).split()))
    else:
        if not any(file.spans[0].rows for file in files):
            raise InputError(f"The query gave no rows from {url}.")
        source = replace(source, size=sum(file.spans[0].size for file in files))
        return [replace(file, source=source) for file in files]
    finally:
        batches.close()
    # Raised out here, it has no link to the driver's error, which may hold the password.
    raise InputError(f"The query on {url} failed, and no rows were kept: {reason[:400]}")
