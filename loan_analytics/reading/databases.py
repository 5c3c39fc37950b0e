"""Run a query once, and keep its rows for every pass."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from fsspec.implementations.local import LocalFileSystem

from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import InputError
from loan_analytics.core.overwriting import will_read
from loan_analytics.core.progress import step
from loan_analytics.core.values import BLANKS, matches
from loan_analytics.reading.options import DatabaseUrl
from loan_analytics.reading.sources import Scratch, Source
from loan_analytics.reading.typed import TypedFile, stored

# Each database's rows as Arrow batches, with the types that they would have in a Parquet file.

Batches = Generator[pa.RecordBatch]

_CELLS_AT_A_TIME = 2**15
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]\d+)?$"
_MOST_DAYS = 10**7  # from 1970
# ConnectorX prints its faults, and retries a wrong password for half a minute. In a process of its
# own it can be heard, and stopped. The URL comes on standard input, which no other user can see.
_CONNECTORX = """
import json, sys
import connectorx, pyarrow
try:
    batches = connectorx.read_sql(**json.load(sys.stdin), return_type="arrow_stream")
    print("started", file=sys.stderr, flush=True)
    with pyarrow.ipc.new_stream(sys.stdout.buffer, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
except Exception as error:
    sys.exit(" ".join(str(error).split()))
"""
_NOISE = re.compile(r"^\[.*?\] |^thread '.*panicked at .*|^note: .*")


def from_postgresql(url: DatabaseUrl, query: str, source: Source) -> Batches:
    adbc = source.library("adbc_driver_postgresql.dbapi", "sql")
    with adbc.connect(url.for_driver()) as connection, connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION READ ONLY")
        cursor.execute(query)
        for batch in cursor.fetch_record_batch():
            yield _converted(batch, _postgresql_column)


def from_sqlite(url: DatabaseUrl, query: str, source: Source) -> Batches:
    """Read SQLite, where each value has its own type. Arrow's drivers go by the first rows."""
    with closing(sqlite3.connect(f"{sqlite_path(url).as_uri()}?mode=ro", uri=True)) as connection:
        connection.set_progress_handler(lambda: None, 100_000)  # Python then hears Ctrl-C
        cursor = connection.execute(query)
        names = [column[0] for column in cursor.description]
        while rows := cursor.fetchmany(_CELLS_AT_A_TIME // len(names)):
            yield pa.record_batch(list(map(_sqlite_column, names, zip(*rows, strict=True))), names)


def from_connectorx(url: DatabaseUrl, query: str, source: Source) -> Batches:
    source.library("connectorx", "sql")
    request = {"conn": url.for_driver(), "query": query}
    if url.scheme == "mysql":
        request["pre_execution_query"] = "SET SESSION TRANSACTION READ ONLY"
    pipes: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    quiet = os.environ | {"RUST_BACKTRACE": "0", "RUST_LOG": "error"}
    command = [sys.executable, "-P", "-W", "ignore", "-c", _CONNECTORX]
    child: Any = subprocess.Popen(command, env=quiet, **pipes)
    with child:
        try:
            with child.stdin:
                child.stdin.write(json.dumps(request).encode())
            if (said := _next_message(child)) != "started":
                raise ConnectionError(said)
            with suppress(pa.ArrowInvalid, OSError):  # a stream cut short: the status will tell
                for batch in pa.ipc.open_stream(child.stdout):
                    yield _converted(batch, _connectorx_column)
            child.stdout.close()
            if child.wait():
                raise ConnectionError(_next_message(child))
        finally:
            child.kill()


def sqlite_path(url: DatabaseUrl) -> Path:
    """Find the file. As in SQLAlchemy, sqlite:///loans.db is in this folder, or else the root."""
    path = Path(url.rest.removeprefix("/"))
    return (Path(url.rest) if os.path.isfile(url.rest) and not path.exists() else path).absolute()


def _next_message(child: Any) -> str:
    lines = (_NOISE.sub("", line.decode(errors="replace")).strip() for line in child.stderr)
    return next(filter(None, lines), "the driver stopped")


def _converted(batch: pa.RecordBatch, convert: Callable[..., pa.Array]) -> pa.RecordBatch:
    return pa.record_batch(list(map(convert, batch.columns, batch.schema)), batch.schema.names)


def _postgresql_column(values: pa.Array, field: pa.Field) -> pa.Array:
    kind = field.metadata[b"POSTGRESQL:type"].decode()
    if kind == "numeric":
        return _from_decimal_text(values.storage)
    if kind == "bpchar":
        return pc.utf8_rtrim(values, " ")
    # Money would come in cents, and an infinite date as one long ago.
    opaque = isinstance(getattr(field.type, "value_type", field.type), pa.OpaqueType)
    if kind in ("money", "interval") or opaque:
        raise InputError(
            f"Column {field.name!r} is of the type {kind}, which is not read. Cast it to numeric "
            "or text in the query."
        )
    if kind.startswith(("date", "timestamp")):
        whole, per_day = (pa.int32(), 1) if kind == "date" else (pa.int64(), 86_400 * 10**6)
        if pc.any(pc.greater(pc.abs(values.view(whole)), _MOST_DAYS * per_day)).as_py():
            raise InputError(
                f"Column {field.name!r} has an infinite date. Make it NULL in the query."
            )
    return values


def _connectorx_column(values: pa.Array, field: pa.Field) -> pa.Array:
    if pa.types.is_decimal(field.type):  # all have ten places, whatever the database says
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.int64())
    if pa.types.is_large_binary(field.type):  # MySQL's BIT(1)
        bits = pc.index_in(values, pa.array([b"\0", b"\1"], field.type))
        if bits.null_count == values.null_count:
            return bits.cast(pa.bool_()) if bits.null_count < len(bits) else pa.nulls(len(bits))
    return values


def _from_decimal_text(values: pa.Array) -> pa.Array:
    """Read decimals by their digits, since the driver does not tell their scale."""
    whole = pc.replace_substring_regex(values, r"\.0*$", "")
    if matches(whole, r"(?i)[.ni]").any():  # NaN and Infinity too
        return values.cast(pa.float64())
    with suppress(pa.ArrowInvalid):
        return whole.cast(pa.int64())
    return whole  # ids too long for an integer


def _sqlite_column(name: str, values: Sequence[Any]) -> pa.Array:
    """Give a column the type of its values. SQLite's import of a CSV file makes them text."""
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
        if not pa.types.is_string((found := pa.array(values)).type):
            if pa.types.is_binary(found.type) and pc.max(pc.binary_length(found)).as_py() <= 8:
                raise InputError(
                    f"Column {name!r} holds a few bytes in each row, as when Python stores NumPy's "
                    "numbers. Store them as plain numbers, or select hex() of the column."
                )
            return found
    text = pa.array([None if value is None else str(value) for value in values], pa.string())
    numbers = pc.if_else(pc.is_in(text, pa.array(BLANKS)), None, text)
    if matches(numbers.drop_null(), _PLAIN_NUMBER).all():
        with suppress(pa.ArrowInvalid):
            return (
                numbers.cast(pa.int64()) if numbers.null_count < len(text) else pa.nulls(len(text))
            )
        return numbers.cast(pa.float64())
    return text


_SELECT = re.compile(r"(?is)(?:[\s(]|--[^\n]*|/\*(?!M?!).*?\*/)*+(select|with|values|table)\b")
# PostgreSQL's driver puts the query in brackets, so it may not end in this or in a comment.
_LAST_SEMICOLON = re.compile(
    r"""(?sx)\A((?:'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|[^;])*+);(?:[\s;]|--[^\n]*+|/\*.*?\*/)*+\Z"""
)
_DRIVERS = {"postgresql": from_postgresql, "sqlite": from_sqlite}


def open_query(paths: Any, query: Any, blocksize: int) -> list[TypedFile]:
    urls = [DatabaseUrl.parse(path) for path in as_list(paths)]
    if len(urls) != 1 or (url := urls[0]) is None:
        raise InputError(
            "A `query` needs one database's URL in place of files, such as "
            "postgresql://user@host/db, mysql://user@host/db or sqlite:///file."
        )
    if not _SELECT.match(query):
        raise InputError("The query must start with SELECT or WITH: a database is only read.")
    if url not in query.results:
        query.results[url] = _run(url, _LAST_SEMICOLON.sub(r"\1", query) + "\n", blocksize)
    return query.results[url]


def _run(url: DatabaseUrl, query: str, blocksize: int) -> list[TypedFile]:
    source = Source(str(url), None, "", "", 0, {}, None, 0, Scratch())
    if url.scheme == "sqlite":
        source = replace(source, filesystem=LocalFileSystem(), path=str(sqlite_path(url)))
        will_read(source.path)
    batches = _DRIVERS.get(url.scheme, from_connectorx)(url, query, source)
    try:
        with step(f"Querying {url}"):
            files = stored(source, batches, blocksize)
    except InputError:
        raise
    except Exception as error:  # each driver has errors of its own
        if getattr(error, "sqlite_errorname", "") == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        reason = url.hide_secrets(" ".join(str(error).split()))
    else:
        if not any(file.spans[0].rows for file in files):
            raise InputError(f"The query gave no rows from {url}.")
        source = replace(source, size=sum(file.spans[0].size for file in files))
        return [replace(file, source=source) for file in files]
    finally:
        batches.close()
    # Raised out here, it has no link to the driver's error, which may hold the password.
    raise InputError(f"The query on {url} failed, and no rows were kept: {reason[:400]}")
