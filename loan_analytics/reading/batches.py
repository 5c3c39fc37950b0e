"""Arrow batches that are read once, by the client, into a temporary file that every pass reads."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from loan_analytics.cluster.lending import borrow, lend
from loan_analytics.core.errors import InputError, listing
from loan_analytics.reading.copies import Extent, Scratch
from loan_analytics.reading.sources import Source
from loan_analytics.reading.typed import INDEX_COLUMN, Span, TypedFile

_MOST_BYTES = 2**25  # held in memory at a time


class _Store(Scratch):
    """A worker that cannot reach the file gets the bytes from the client."""

    def __getstate__(self) -> Any:
        if self._file is not None:  # a graph that reads it is on its way to a cluster
            lend(self.token.hex(), self.read)
        return super().__getstate__()

    def table(self, extent: Extent, names: list[str], columns: list[str]) -> pa.Table:
        place = extent.offset, extent.size
        data = self.read(*place) or borrow(self.token.hex(), *place)
        fields = [names.index(name) for name in columns]
        options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=fields)
        return pa.ipc.open_stream(data, options=options).read_all().select(columns)


def stored(source: Source, batches: Iterable[pa.RecordBatch], blocksize: int) -> list[TypedFile]:
    """Each run of rows has types of its own, as the files of a folder have."""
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
    """Tables of about `size` bytes: small batches are joined, and large ones cut."""
    run: list[pa.Table] = []
    held, schema = 0, None
    for batch in batches:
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


def _common(one: pa.Schema, other: pa.Schema) -> pa.Schema | None:
    """A batch may have only blanks, or only whole numbers, in a column where the next has more."""
    with suppress(pa.ArrowException):
        return pa.unify_schemas([one, other], promote_options="permissive")
    return None


def _joined(run: list[pa.Table]) -> pa.Table:
    if len(run) == 1:
        return run[0]
    return pa.concat_tables(run, promote_options="permissive").combine_chunks()
