"""Plan and read files that state their own types, with one type per column across the files."""

import pickle
import re
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.cluster.computing import borrow, lend
from loan_analytics.cluster.dask_internals import from_map
from loan_analytics.cluster.partitions import Lazy
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.values import TEXT, as_written
from loan_analytics.reading.cells import DTYPES, Format, Misfit, convert, to_frame
from loan_analytics.reading.sources import (
    Extent,
    Piece,
    Plan,
    Request,
    Scratch,
    Source,
    changed,
    match_files,
    under_own_names,
)

pa.array(pd.PeriodIndex([], freq="D"))  # pandas tells Arrow of its periods only on their first use
CELL_BYTES = 4  # about what a value takes as text, so that a blocksize means the same
INDEX_COLUMN = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0|")
_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


class Span(NamedTuple):
    """A run of rows that fits in memory."""

    rows: int
    size: int
    read: Callable[[list[str]], pa.Table]  # these columns of it


@dataclass(frozen=True)
class TypedFile:
    source: Source
    types: dict[str, pa.DataType]
    spans: list[Span]
    never_blank: frozenset[str] = frozenset()
    whole: frozenset[str] = frozenset()  # stored with fractions, but seeming to have none
    constants: dict[str, pa.Scalar] = field(default_factory=dict)  # not stored in the file
    labels: dict[str, str] = field(default_factory=dict)  # what it says that they mean


class _FileSpan(NamedTuple):
    name: str
    first_row: int
    span: Span
    own_names: dict[str, str]
    constants: dict[str, pa.Scalar]

    def table(self, columns: list[str]) -> pa.Table:
        own = [self.own_names[name] for name in columns]
        stored = [name for name in own if name not in self.constants]
        table = self.span.read(stored) if stored and self.span.rows else None
        if table is not None and len(table) != self.span.rows:
            raise changed(self.name)
        if table is None or table.column_names != own:
            table = pa.table(
                {
                    name: table[name]
                    if table is not None and name not in self.constants
                    else pa.repeat(self.constants.get(name, pa.NULL), self.span.rows)
                    for name in own
                }
            )
        return table.rename_columns(columns)


def plan_typed(files: list[TypedFile], request: Request) -> Plan:
    # A part with no rows may also have no columns, or untrue types.
    files = [file for file in files if any(span.rows for span in file.spans)] or files[:1]
    matched = match_files([file.source for file in files], [file.types for file in files])
    declared = under_own_names(request.kinds, matched[0])
    ids = {name for name, kind in declared.items() if kind == "id"}
    declared = {name: kind for name, kind in declared.items() if name not in ids}
    dtypes = {
        name: DTYPES[declared[name]]
        if name in declared
        else _common_dtype(name, files, [own_names[name] for own_names in matched], name in ids)
        for name in matched[0]
    }
    pieces = []
    rows: Counter[Source] = Counter()  # one source may give several `files`
    for file, own_names in zip(files, matched, strict=True):
        for span in file.spans or [Span(0, 0, pa.table)]:
            part = _FileSpan(file.source.name, rows[file.source], span, own_names, file.constants)
            pieces.append(Piece(file.source, span.size, span.rows, part))
            rows[file.source] += span.rows
    labels = {k: v for k, v in files[0].labels.items() if all(f.labels.get(k) == v for f in files)}
    return Plan(dtypes, list(rows), pieces, partial(_read, dtypes, declared), labels)


def _common_dtype(name: str, files: list[TypedFile], own_names: list[str], is_id: bool) -> Any:
    """Give the one pandas type that holds this column of every file."""
    found: dict[Any, str] = {}
    blanks = False
    for file, own in zip(files, own_names, strict=True):
        blanks |= own not in file.never_blank
        kind = pa.int64() if is_id and own in file.whole else file.types[own]
        found.setdefault(kind, file.source.name)
    found.pop(pa.null(), None)
    found = {_dtype(kind): found[kind] for kind in found}
    if DTYPES["float"] in found:
        found.pop(DTYPES["int"], None)
    one_query = len({file.source for file in files}) == 1
    if one_query and DTYPES["text"] in found:  # words, or ids too long for a number, came late
        found = {DTYPES["text"]: ""}
    if len(found) > 1:
        (one, first), (other, second) = list(found.items())[:2]
        raise InputError(
            f"Column {name!r} is {one} in {first} but {other} in {second}. Set its type with the "
            f"`dtypes`, as {name}=text."
        )
    dtype = next(iter(found), DTYPES["text"])
    if not blanks and dtype in (DTYPES["int"], pd.BooleanDtype()):
        return dtype.numpy_dtype
    return dtype


@lru_cache(maxsize=256)
def _dtype(arrow: pa.DataType) -> Any:
    if pa.types.is_dictionary(arrow):
        return _dtype(arrow.value_type)
    if pa.types.is_integer(arrow) or (pa.types.is_decimal(arrow) and arrow.scale <= 0):
        return DTYPES["int"]
    if pa.types.is_floating(arrow) or pa.types.is_decimal(arrow) or pa.types.is_duration(arrow):
        return DTYPES["float"]
    if pa.types.is_boolean(arrow):
        return pd.BooleanDtype()
    if pa.types.is_timestamp(arrow) and arrow.tz:
        return pd.DatetimeTZDtype("us", arrow.tz)
    if pa.types.is_timestamp(arrow) or pa.types.is_date(arrow):
        return np.dtype("datetime64[us]")
    return pd.ArrowDtype(arrow) if pa.types.is_nested(arrow) else DTYPES["text"]


def _read(
    dtypes: dict[str, Any], declared: dict[str, str], parts: list[_FileSpan], columns: list[str]
) -> pd.DataFrame:
    def converted(table: pa.Table, part: _FileSpan) -> list[pa.Array]:
        return [
            _convert(values, dtypes[name], declared.get(name), name, part)
            for name, values in zip(columns, table.columns, strict=True)
        ]

    runs = []
    tables = ((part.table(columns), part) for part in parts)
    for _, grouped in groupby(tables, key=lambda pair: pair[0].schema):
        alike = list(grouped)
        try:
            runs.append(converted(pa.concat_tables(table for table, _ in alike), alike[0][1]))
        except InputError:  # one by one, to name the right file and row
            runs += [converted(*pair) for pair in alike]
    arrays = dict(zip(columns, zip(*runs, strict=True), strict=True))
    return to_frame(arrays, dtypes, sum(part.span.rows for part in parts))


def _convert(values: Any, dtype: Any, declared: str | None, name: str, part: _FileSpan) -> pa.Array:
    try:
        return _as_dtype(values, dtype, declared, name)
    except Misfit as misfit:
        row = part.first_row + misfit.position + 1
        raise InputError(f"{part.name}, row {row}: {misfit.reason}") from None
    except pa.ArrowException as error:
        raise InputError(
            f"{part.name}: column {name!r} does not fit the type {dtype} ({error}). Set its type "
            f"with `dtypes`, as {name}=text."
        ) from None


def _as_dtype(values: Any, dtype: Any, declared: str | None, name: str) -> pa.Array:
    values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if getattr(values.type, "extension_name", "") == "pandas.period":
        periods = values.type.to_pandas_dtype().__from_arrow__(values)
        values = pa.array(pd.Series(periods).astype(TEXT), pa.string())
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    kind = values.type
    if pa.types.is_duration(kind):
        days = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        values = pc.divide(days, float(_PER_DAY[kind.unit]))
    if pa.types.is_floating(values.type) and dtype != DTYPES["float"]:
        values = pc.if_else(pc.is_nan(values), None, values)
    is_whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    if declared == "float" and (is_whole or values.type == pa.float64()):
        return values.cast(pa.float64(), safe=False)
    if dtype == DTYPES["text"] or (declared and not (declared == "int" and is_whole)):
        return convert(_as_text(values), Format(declared or "text", declared=True), name)
    if isinstance(dtype, pd.ArrowDtype):
        return values.cast(dtype.pyarrow_dtype)
    if dtype.kind == "M":
        return values.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
    if dtype.kind == "f" and pa.types.is_decimal(kind):
        values = values.cast(pa.string())  # Arrow's direct cast can miss the nearest float
    elif pa.types.is_floating(kind) and kind != pa.float64():
        values = pa.array(as_written(values.to_pandas()), from_pandas=True)
    return values.cast({"i": "int64", "f": "float64", "b": "bool"}[dtype.kind])


def _as_text(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_nested(kind):
        return pa.array([None if v is None else str(v) for v in values.to_pylist()], pa.string())
    if pa.types.is_floating(kind):  # Arrow would write a long id with an exponent
        is_whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        whole = pc.if_else(is_whole, values, None).cast(pa.int64())
        return pc.coalesce(whole.cast(pa.string()), values.cast(pa.string()))
    try:
        if kind != pa.binary(16):
            return values.cast(pa.string())
    except pa.ArrowInvalid:
        pass
    return pa.array(map(_spelt_bytes, values.to_pylist()), pa.string())


def _spelt_bytes(value: bytes | None) -> str | None:
    if value is None:
        return None
    try:
        if (text := value.decode()).isprintable() or len(value) != 16:
            return text
    except UnicodeDecodeError:
        pass
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()


# Arrow batches that are read once, by the client, into a temporary file that every pass reads.

_MOST_BYTES = 2**25  # held in memory at a time


class _Store(Scratch):
    """A worker that cannot reach the file gets the bytes from the client."""

    def __getstate__(self) -> Any:
        if self._file is not None:  # a graph that reads it is on its way to a cluster
            lend(self.token.hex(), self.read)
        return super().__getstate__()

    def __dask_tokenize__(self) -> str:
        return self.token.hex()

    def bytes_at(self, extent: Extent) -> bytes:
        place = extent.offset, extent.size
        return self.read(*place) or borrow(self.token.hex(), *place)

    def table(self, extent: Extent, names: list[str], columns: list[str]) -> pa.Table:
        fields = [names.index(name) for name in columns]
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return pa.ipc.open_stream(self.bytes_at(extent), options=options).read_all().select(columns)


def stored(source: Source, batches: Iterable[pa.RecordBatch], blocksize: int) -> list[TypedFile]:
    """Give the stored rows. Each run has types of its own, as the files of a folder have."""
    store, files = _Store(), []
    for table in _runs(batches, min(blocksize, _MOST_BYTES)):
        names = table.column_names
        if repeated := {name for name in names if names.count(name) > 1}:
            raise InputError(
                f"{source.name} gives several columns named {listing(repeated)}. Rename them."
            )
        read = partial(store.table, store.append([as_bytes(table)]), names)
        columns = {name: table[name] for name in names if not INDEX_COLUMN.fullmatch(name)}
        file = TypedFile(source, {}, [Span(len(table), table.nbytes, read)])
        files.append(_with_types(file, columns))
    return files


def lent(frame: pd.DataFrame, parts: int) -> Lazy:
    """Make a lazy frame whose rows the workers fetch from the client, and no graph carries."""
    store, bounds = _Store(), np.linspace(0, len(frame), parts + 1).astype(int)
    extents = [store.append([pickle.dumps(frame.iloc[a:b], 5)]) for a, b in pairwise(bounds)]
    return from_map(
        _unpickled, [store] * parts, extents, meta=frame.iloc[:0], divisions=(None,) * (parts + 1)
    )


def _unpickled(store: _Store, extent: Extent, columns: list[Any]) -> pd.DataFrame:
    return pickle.loads(store.bytes_at(extent))[columns]


def as_bytes(rows: pa.RecordBatch | pa.Table) -> Any:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
        writer.write(rows)
    return sink.getvalue()


def _with_types(file: TypedFile, columns: dict[str, pa.ChunkedArray]) -> TypedFile:
    types, whole = {name: values.type for name, values in columns.items()}, set()
    for name, values in columns.items():
        if pa.types.is_decimal(values.type) or values.type == pa.uint64():
            with suppress(pa.ArrowInvalid):
                values.cast(pa.int64())
                whole.add(name)
            if name not in whole and not getattr(values.type, "scale", 0):
                types[name] = pa.string()  # ids too long for an integer
    never_blank = {name for name, values in columns.items() if not values.null_count}
    return replace(file, types=types, never_blank=frozenset(never_blank), whole=frozenset(whole))


def _runs(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Yield tables of about `size` bytes: small batches are joined, and large ones cut."""
    run: list[pa.Table] = []
    held, schema = 0, None
    for batch in map(_without_views, batches):
        step = max(1, len(batch) * size // max(1, batch.nbytes))
        for start in range(0, len(batch) or 1, step):
            part = pa.Table.from_batches([batch.slice(start, step)])
            schema = _common(schema, part.schema) if run else None
            if run and (held + part.nbytes > size or schema is None):
                yield _joined(run)
                run, held, schema = [], 0, None
            run.append(part)
            held, schema = held + part.nbytes, schema or part.schema
    if run:
        yield _joined(run)


def _without_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Replace the views in which Polars keeps categories' names, which Arrow can barely use."""
    for place, values in enumerate(batch.columns):
        if pa.types.is_dictionary(values.type) and values.type.value_type == pa.string_view():
            text = values.dictionary.cast(pa.string()).take(values.indices)
            batch = batch.set_column(place, batch.schema.names[place], text)
    return batch


def _common(one: pa.Schema, other: pa.Schema) -> pa.Schema | None:
    """Find a type for all batches: one may have only blanks or whole numbers where more come."""
    with suppress(pa.ArrowException):
        return pa.unify_schemas([one, other], promote_options="permissive")
    return None


def _joined(run: list[pa.Table]) -> pa.Table:
    if len(run) == 1:
        return run[0]
    return pa.concat_tables(run, promote_options="permissive").combine_chunks()
