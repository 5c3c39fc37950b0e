"""A Delta table: the Parquet files that its log lists, under the log's columns."""

import posixpath
import tempfile
from dataclasses import replace
from typing import Any

import pyarrow as pa

from loan_analytics.core.errors import InputError
from loan_analytics.reading.formats.columnar import open_parquet
from loan_analytics.reading.plan import Request
from loan_analytics.reading.sources import Source, version_of
from loan_analytics.reading.typed import TypedFile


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
    """The columns, and each file with the values that it has in the partitioning columns."""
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
