"""Parse blocks of delimited text with Arrow, and name the line of any fault."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from loan_analytics.core.errors import InputError
from loan_analytics.core.values import BLANKS
from loan_analytics.reading.cells import Format, Misfit, convert, to_frame
from loan_analytics.reading.delimited.layout import FileLayout
from loan_analytics.reading.delimited.records import split_rows
from loan_analytics.reading.plain_text import count_line_ends

# Arrow is twice as fast on pieces that stay in cache, unless they hold only a few rows.
_PIECE_BYTES = 2**19
_PIECE_BYTES_PER_COLUMN = 2**11
# Below this, loading the compiled kernel takes longer than it saves.
_NARROW_FROM_BYTES = 2**28
_ARROW = {"string": pa.string(), "float64": pa.float64(), "int64": pa.int64()}

Parsed = tuple[int, dict[str, Any]]  # the number of rows, and each column's Arrow values


@dataclass(frozen=True)
class DelimitedFile:
    layout: FileLayout
    formats: dict[str, Format]
    input_bytes: int  # of all the files that are read with it

    def read(self, start: int, end: int, columns: list[str]) -> Parsed:
        """Give the rows that start in this range of bytes."""
        layout, records = self.layout, self.layout.records
        offset, data = records.block(start, end)
        table = self.by_line(data, columns)
        row_per_line = table is not None
        if table is None:
            with suppress(pa.ArrowInvalid):
                table = parse(layout, data, self._types(columns))
        if parsed := self.if_tidy(table, columns):
            records.check_quotes(offset, data, row_per_line)
            return parsed
        starts, table = parse_carefully(layout, offset, data, columns, BLANKS)
        try:
            return len(table), self._convert(table, columns)
        except Misfit as misfit:
            raise records.text.fault(int(starts[misfit.position]), misfit.reason) from None

    def by_line(self, data: bytes, columns: list[str]) -> pa.Table | None:
        """Cut a few columns out of a large input, and then parse it line by line."""
        layout, types = self.layout, self._types(columns)
        if self.input_bytes >= _NARROW_FROM_BYTES and 2 * len(types) < len(layout.names):
            from loan_analytics.reading.delimited.narrowing import narrow

            wanted = [position == 0 or name in types for position, name in enumerate(layout.names)]
            narrowed = narrow(data, layout.sep, wanted)
            if narrowed is None:
                return None
            data, layout = narrowed, replace(layout, names=tuple(compress(layout.names, wanted)))
        return parse_by_line(layout, data, types)

    def if_tidy(self, table: pa.Table | None, columns: list[str]) -> Parsed | None:
        """Give the parsed rows, or None if anything needs a closer look."""
        if table is None:
            return None
        try:
            values = self._convert(table, columns)
        except (pa.ArrowInvalid, Misfit):
            return None
        return (len(table), values) if is_tidy(self.layout, table, values.values()) else None

    def _types(self, columns: list[str]) -> dict[str, str]:
        return {name: self.formats[name].direct for name in columns}

    def _convert(self, table: pa.Table, columns: list[str]) -> dict[str, Any]:
        return {name: convert(table[name], self.formats[name], name) for name in columns}


Range = tuple[DelimitedFile, int, int]


def read_ranges(dtypes: dict[str, Any], ranges: list[Range], columns: list[str]) -> pd.DataFrame:
    """Read one partition. Neighbouring files that are written alike are parsed in one go."""

    runs = []
    for _, grouped in groupby(ranges, lambda each: (each[0].layout.style, each[0].formats)):
        alike = list(grouped)
        joined = _read_joined(alike, columns) if len(alike) > 1 else None
        runs += (
            [joined] if joined else [file.read(start, end, columns) for file, start, end in alike]
        )
    arrays = {name: [values[name] for _, values in runs] for name in columns}
    return to_frame(arrays, dtypes, sum(rows for rows, _ in runs))


def _read_joined(ranges: list[Range], columns: list[str]) -> Parsed | None:
    blocks = [file.layout.records.block(start, end) for file, start, end in ranges]
    file, (offset, last) = ranges[-1][0], blocks[-1]
    data = b"".join(with_line_end(data) for _, data in blocks)
    parsed = file.if_tidy(file.by_line(data, columns), columns)
    if not last or not parsed:
        return None
    file.layout.records.check_quotes(offset, last, row_per_line=True)
    return parsed


def with_line_end(data: bytes) -> bytes:
    return data if data[-1:] in b"\n" else data + b"\n"


def is_tidy(layout: FileLayout, table: pa.Table, values: Iterable[Any]) -> bool:
    """Tell whether no row can be an empty one, or the header again."""
    first = table.column(0)
    empty = first.is_null()
    if pa.types.is_string(first.type):
        empty = pc.or_kleene(empty, pc.utf8_is_space(first))
    for array in values:
        if not pc.any(empty).as_py():
            break
        empty = pc.and_(empty, array.is_null())
    return not pc.any(empty).as_py() and not len(_header_repeats(layout, first))


def parse_by_line(
    layout: FileLayout, data: bytes, types: dict[str, str], blanks: list[str] = BLANKS
) -> pa.Table | None:
    """Parse the fast way, or give None unless every line is one row."""
    piece = max(_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN * len(layout.names))
    try:
        table = parse(layout, data, types, blanks, piece=piece)
    except pa.ArrowInvalid:
        return None
    return table if len(table) == count_line_ends(data) + (data[-1:] not in b"\r\n") else None


def parse(
    layout: FileLayout, data: Any, types: dict[str, str], blanks: list[str] = BLANKS,
    ragged: Any = None, piece: int | None = None,
) -> pa.Table:  # fmt: skip
    """Give the file's first column, and then those asked for."""
    names = [name or f"\n{position}" for position, name in enumerate(layout.names)]
    wanted = {name: _ARROW[kind] for name, kind in ({names[0]: "string"} | types).items()}
    if not len(data):
        return pa.schema(wanted.items()).empty_table()
    return pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(
            column_names=names,
            use_threads=False,
            block_size=piece or min(len(data) + 1, 2**31 - 1),
        ),
        pyarrow.csv.ParseOptions(
            delimiter=layout.sep, newlines_in_values=not piece, invalid_row_handler=ragged
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=list(wanted),
            column_types=wanted,
            null_values=blanks,
            strings_can_be_null=True,
        ),
    )


def parse_carefully(
    layout: FileLayout, offset: int, data: bytes, columns: list[str], blanks: list[str]
) -> tuple[np.ndarray, pa.Table]:
    """Parse all cells as text, without the empty rows, and also give each row's offset."""
    records, text = layout.records, layout.records.text
    text.decode(data, offset)
    records.check_quotes(offset, data)
    bounds = split_rows(data, layout.sep)
    rows = pa.LargeBinaryArray.from_buffers(
        pa.large_binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    )
    empty = pc.match_substring_regex(rows, rf'^(\s|\x{ord(layout.sep):02x}|""|\x1a)*$')
    kept = ~empty.to_numpy(zero_copy_only=False)
    starts = offset + bounds[:-1][kept]
    data = rows.filter(kept).buffers()[2][: np.diff(bounds)[kept].sum()] if kept.any() else b""
    ragged: list[Any] = []
    try:
        types = dict.fromkeys(columns, "string")
        table = parse(layout, data, types, blanks, lambda row: ragged.append(row) or "error")  # type: ignore[func-returns-value]
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"Cannot read {text.source.name}: {error}") from error
        row = ragged[0]
        raise text.fault(
            int(starts[row.number - 1]),
            f"the row has {row.actual_columns} field(s), not {row.expected_columns}: "
            f"{row.text[:60]!r}. Mend or remove it, or if {layout.sep!r} is not the separator, "
            "name that with `sep`.",
        ) from None
    for position in _header_repeats(layout, table.column(0)):
        row = rows.filter(kept)[int(position)].as_py().decode()
        if all(name is None or name in row for name in layout.names):
            raise text.fault(
                int(starts[position]),
                "the header is repeated here. Remove the line, or pass the files one by one.",
            )
    return starts, table


def _header_repeats(layout: FileLayout, first_cells: pa.ChunkedArray) -> np.ndarray:
    if layout.first_header_cell is None or not pa.types.is_string(first_cells.type):
        return np.empty(0, int)
    repeats = pc.equal(first_cells, pa.scalar(layout.first_header_cell, pa.string()))
    return pc.indices_nonzero(repeats.combine_chunks()).to_numpy()
