"""Parquet files, read by row group or by a slice of one; Arrow's own files; and Delta tables."""

import posixpath
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from loan_analytics.core.columns import STORED_LABELS
from loan_analytics.core.errors import InputError, listing
from loan_analytics.reading.sources import Extent, Request, Scratch, Source, kept, version_of
from loan_analytics.reading.typed import CELL_BYTES, INDEX_COLUMN, Span, TypedFile, as_bytes, stored

_FOLDER_VALUE = re.compile(r"/([^/=]+)=([^/]*)(?=/)")
# A slice is reached only by decoding all before it, so a group of more is decoded once, to disk.
_MOST_SLICES_IN_PLACE = 8


def open_parquet(source: Source, request: Request) -> list[TypedFile]:
    with _opened(source) as parquet:
        schema, metadata = parquet.schema_arrow, parquet.metadata
    names = schema.names
    if len(set(names)) < len(names):
        repeated = listing({name for name in names if names.count(name) > 1})
        raise InputError(f"{source.name} has several columns named {repeated}. Rename them.")
    types = {
        n: kind
        for n, kind in zip(names, schema.types, strict=True)
        if not INDEX_COLUMN.fullmatch(n)
    }
    groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
    never_blank, whole = set(), set()
    leaves = names
    if metadata.num_columns != len(names):  # a nested column has several
        leaves = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
    for leaf, name in enumerate(leaves):
        if name not in types or not _needs_statistics(types[name]):
            continue
        statistics = [group.column(leaf).statistics for group in groups]
        if all(s is not None and s.has_null_count and not s.null_count for s in statistics):
            never_blank.add(name)
        if pa.types.is_decimal(types[name]) or types[name] == pa.uint64():
            ends = [
                e for s in statistics if s is not None and s.has_min_max for e in (s.min, s.max)
            ]
            if any(abs(end) >= 2**63 for end in ends):
                types[name] = types[name] if getattr(types[name], "scale", 0) else pa.string()
            elif ends and all(end == int(end) for end in ends):
                whole.add(name)
    constants = {
        name: pa.scalar(None if value.startswith("__HIVE_DEFAULT") else unquote(value), pa.string())
        for name, value in _FOLDER_VALUE.findall(source.path[source.root_length :])
        if name not in types
    }
    types |= dict.fromkeys(constants, pa.string())
    spans = list(_spans(source, groups, request.blocksize))
    labels = {
        name.removeprefix(STORED_LABELS): text.decode(errors="replace")
        for key, text in (schema.metadata or {}).items()
        if (name := key.decode(errors="replace")).startswith(STORED_LABELS)
    }
    return [
        TypedFile(source, types, spans, frozenset(never_blank), frozenset(whole), constants, labels)
    ]


def _needs_statistics(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    return pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind)


def _spans(source: Source, groups: list[Any], blocksize: int) -> Iterator[Span]:
    """Plan runs of small row groups, and slices of large ones."""
    sizes = [max(CELL_BYTES * g.num_rows * g.num_columns, g.total_byte_size) for g in groups]
    run: list[int] = []
    run_size = 0
    for number, (group, size) in enumerate(zip(groups, sizes, strict=True)):
        if size > 2 * blocksize and group.num_rows > 1:
            step = -(-group.num_rows // -(-size // blocksize))
            starts = range(0, group.num_rows, step)
            read = _read_slice if len(starts) <= _MOST_SLICES_IN_PLACE else _read_stored_slice
            for place, start in enumerate(starts):
                rows = min(step, group.num_rows - start)
                yield Span(rows, blocksize, partial(read, source, number, step, place))
            continue
        run.append(number)
        run_size += size
        if number + 1 == len(groups) or run_size + sizes[number + 1] > blocksize:
            rows = sum(groups[each].num_rows for each in run)
            yield Span(rows, run_size, partial(_read_groups, source, run))
            run, run_size = [], 0


def _read_groups(source: Source, groups: list[int], columns: list[str]) -> pa.Table:
    with _opened(source) as parquet:
        return parquet.read_row_groups(groups, columns, use_threads=False)


def _read_slice(source: Source, group: int, step: int, place: int, columns: list[str]) -> pa.Table:
    with _opened(source, buffer_size=2**18, pre_buffer=False) as parquet:
        batches = parquet.iter_batches(step, [group], columns, use_threads=False)
        return pa.Table.from_batches([next(islice(batches, place, None))])


def _read_stored_slice(
    source: Source, group: int, step: int, place: int, columns: list[str]
) -> pa.Table:
    def store() -> tuple[Scratch, list[Extent]]:
        scratch = Scratch()
        with _opened(source, buffer_size=2**18, pre_buffer=False) as parquet:
            batches = parquet.iter_batches(step, [group], columns, use_threads=False)
            extents = [scratch.append([as_bytes(batch)]) for batch in batches]
        source.check_unchanged()
        return scratch, extents

    scratch, extents = kept((source.scratch.token, source.path, group, step, *columns), store)
    stored = scratch.read(extents[place].offset, extents[place].size)
    return pa.ipc.open_stream(stored, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


@contextmanager
def _opened(source: Source, **options: Any) -> Iterator[pq.ParquetFile]:
    with source.open() as file:
        try:
            # In nanoseconds, a warehouse's 9999-12-31 would wrap around.
            yield pq.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{source.name} is not a whole Parquet file ({error}).") from error


# Arrow's own files: Feather, and the IPC file and stream formats.

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def open_arrow(source: Source, request: Request) -> list[TypedFile]:
    try:
        with source.open() as file:
            if source.read(source.size - len(_END_OF_STREAM), source.size) == _END_OF_STREAM:
                reader = batches = pa.ipc.open_stream(file)
            else:
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            files = stored(source, batches, request.blocksize)
            no_rows = [] if files else [pa.RecordBatch.from_pylist([], reader.schema)]
            return files or stored(source, no_rows, request.blocksize)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{source.name} is not a whole Arrow file, or is of Feather's first version ({error}). "
            "Save it again."
        ) from error


# A Delta table: the Parquet files that its log lists, under the log's columns.


def open_delta(source: Source, request: Request) -> list[TypedFile]:
    deltalake = source.library("deltalake", "delta")
    try:
        if source.is_local:
            schema, listed = _read_log(deltalake.DeltaTable(source.path))
        else:
            # Through fsspec, so that the same storage_options serve the log and the files.
            with tempfile.TemporaryDirectory(prefix="loan-analytics-") as folder:
                log = posixpath.join(source.path, source.ending)
                source.filesystem.get(log, f"{folder}/{source.ending}", recursive=True)
                schema, listed = _read_log(deltalake.DeltaTable(folder))
    except (deltalake.exceptions.DeltaError, pa.ArrowException, OSError, ValueError) as error:
        reason = str(error).partition("\n")[0].partition(" but ")[0]
        raise InputError(
            f"Cannot read the Delta table {source.name} ({reason}). Export it as plain Parquet."
        ) from error
    if not listed:
        raise InputError(f"The Delta table {source.name} has no rows.")
    return [_open_part(source, path, listed[path], schema, request) for path in sorted(listed)]


def _read_log(table: Any) -> tuple[pa.Schema, dict[str, dict[str, Any]]]:
    """Give the columns, and each file with the values that it has in the partitioning columns."""
    from pyarrow.dataset import get_partition_keys

    dataset = table.to_pyarrow_dataset()  # refuses features that plain files cannot show
    partitioning = table.metadata().partition_columns
    listed = {}
    for fragment in dataset.get_fragments():
        values = get_partition_keys(fragment.partition_expression)
        listed[fragment.path] = {name: values.get(name) for name in partitioning}
    return dataset.schema, listed


def _open_part(
    table: Source, path: str, values: dict[str, Any], schema: pa.Schema, request: Request
) -> TypedFile:
    name, path = posixpath.join(table.name, path), posixpath.join(table.path, path)
    try:
        version = version_of(table.filesystem.info(path))
    except FileNotFoundError:
        raise InputError(f"The Delta log lists {name}, which is missing. Restore it.") from None
    source = replace(
        table, name=name, path=path, size=version["size"], version=version, root_length=len(path)
    )
    (file,) = open_parquet(source, request)
    # A file that is older than a column has blanks in it.
    constants = {
        field.name: pa.scalar(values.get(field.name), field.type)
        for field in schema
        if field.name in values or field.name not in file.types
    }
    types = {f.name: f.type if f.name in constants else file.types[f.name] for f in schema}
    filled = {name for name, value in constants.items() if value.is_valid}
    return replace(file, types=types, constants=constants, never_blank=file.never_blank | filled)
