"""Read Parquet files by row group, with one type per column across the files."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from loan_analytics.errors import InputError
from loan_analytics.reading.cells import DTYPES, Format, Misfit, convert, to_pandas
from loan_analytics.reading.sources import Source

_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0|")
_FOLDER_VALUE = re.compile(r"/([^/=]+)=([^/]*)(?=/)")


@dataclass(frozen=True)
class ParquetFile:
    source: Source
    types: dict[str, pa.DataType]
    with_blanks: frozenset[str]
    folder_values: dict[str, Any]  # from folders named like year=2015
    group_rows: tuple[int, ...]

    def groups(self, blocksize: int) -> list[list[int]]:
        """Runs of row groups that take about `blocksize` each as numbers of a few bytes."""
        runs: list[list[int]] = [[]]
        size = 0
        for group, rows in enumerate(self.group_rows):
            if size >= blocksize:
                runs.append([])
                size = 0
            runs[-1].append(group)
            size += 4 * rows * len(self.types)
        return runs

    def read(
        self, groups: list[int], own_names: dict[str, str], dtypes: dict[str, Any],
        declared: dict[str, str], columns: list[str],
    ) -> pd.DataFrame:  # fmt: skip
        stored = [own_names[name] for name in columns if own_names[name] not in self.folder_values]
        rows = sum(self.group_rows[group] for group in groups)
        with self.source.open() as file:
            try:
                table = pq.ParquetFile(file).read_row_groups(groups, stored, use_threads=False)
            except (pa.ArrowException, OSError) as error:
                raise _damaged(self.source, error) from error
        frame = {}
        for name in columns:
            own = own_names[name]
            values = (
                pa.repeat(self.folder_values[own], rows)
                if own in self.folder_values
                else table[own]
            )
            try:
                frame[name] = _as_dtype(values, dtypes[name], declared.get(name), name)
            except Misfit as misfit:
                row = sum(self.group_rows[: groups[0]]) + misfit.position + 1
                raise InputError(f"{self.source.name}, row {row}: {misfit.reason}") from None
            except pa.ArrowException as error:
                raise InputError(
                    f"{self.source.name}: column {name!r} does not fit the type {dtypes[name]} "
                    f"({error}). Set its type with the dtypes option (--type {name}=text)."
                ) from None
        return pd.DataFrame(frame, index=pd.RangeIndex(rows), copy=False)


def open_parquet(source: Source) -> ParquetFile:
    with source.open() as file:
        try:
            parquet = pq.ParquetFile(file)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(source, error) from error
    types = {f.name: f.type for f in parquet.schema_arrow if not _INDEX.fullmatch(f.name)}
    groups = [parquet.metadata.row_group(i) for i in range(parquet.num_row_groups)]
    chunks = (group.column(i) for group in groups for i in range(group.num_columns))
    with_blanks = {
        chunk.path_in_schema
        for chunk in chunks
        if not chunk.is_stats_set
        or not chunk.statistics.has_null_count
        or chunk.statistics.null_count
    }
    folder_values = {
        name: pa.scalar(None if value.startswith("__HIVE_DEFAULT") else unquote(value), pa.string())
        for name, value in _FOLDER_VALUE.findall(source.path[source.root_length :])
        if name not in types
    }
    types |= dict.fromkeys(folder_values, pa.string())
    rows = tuple(group.num_rows for group in groups)
    return ParquetFile(source, types, frozenset(with_blanks), folder_values, rows)


def common_dtype(name: str, files: list[ParquetFile], own_names: list[str]) -> Any:
    """The one pandas type that holds this column of every file."""
    found: dict[Any, str] = {}
    blanks = False
    for file, own in zip(files, own_names, strict=True):
        blanks |= own in file.with_blanks or pa.types.is_null(file.types[own])
        if not pa.types.is_null(file.types[own]) and any(file.group_rows):
            found.setdefault(_dtype(file.types[own]), file.source.name)
    if DTYPES["float"] in found:
        found.pop(DTYPES["int"], None)
    if len(found) > 1:
        (one, first), (other, second) = list(found.items())[:2]
        raise InputError(
            f"Column {name!r} is {one} in {first} but {other} in {second}. Set its type with the "
            f"dtypes option (--type {name}=text)."
        )
    dtype = next(iter(found), None) or _dtype(files[0].types[own_names[0]])
    if not blanks and dtype in (DTYPES["int"], pd.BooleanDtype()):
        return dtype.numpy_dtype
    return dtype


def _dtype(arrow: pa.DataType) -> Any:
    if pa.types.is_dictionary(arrow):
        return _dtype(arrow.value_type)
    if pa.types.is_decimal(arrow) and arrow.scale == 0:
        return DTYPES["int" if arrow.precision <= 18 else "text"]
    if pa.types.is_integer(arrow):
        return DTYPES["int"]
    if pa.types.is_floating(arrow) or pa.types.is_decimal(arrow):
        return DTYPES["float"]
    if pa.types.is_boolean(arrow):
        return pd.BooleanDtype()
    if pa.types.is_timestamp(arrow) and arrow.tz:
        return pd.DatetimeTZDtype("us", arrow.tz)
    if pa.types.is_timestamp(arrow) or pa.types.is_date(arrow):
        return np.dtype("datetime64[us]")
    return pd.ArrowDtype(arrow) if pa.types.is_nested(arrow) else DTYPES["text"]


def _as_dtype(values: Any, dtype: Any, declared: str | None, name: str) -> Any:
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type) and dtype != DTYPES["float"]:
        values = pa.array(values.to_numpy(zero_copy_only=False), from_pandas=True)
    if declared or dtype == DTYPES["text"]:
        form = Format(declared or "text", declared=True)
        values = convert(values.cast(pa.string()), form, name)
    elif dtype.kind in "ifb":
        values = values.cast({"i": "int64", "f": "float64", "b": "bool"}[dtype.kind])
    return to_pandas(values, dtype)


def _damaged(source: Source, error: Exception) -> InputError:
    return InputError(f"{source.name} is not a whole Parquet file ({error}).")
