"""Parse blocks of delimited text with Arrow, and name the line of any fault."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from loan_analytics.errors import InputError
from loan_analytics.reading.cells import Format, Misfit, convert, to_frame
from loan_analytics.reading.delimited.layout import Layout
from loan_analytics.reading.delimited.records import split_rows
from loan_analytics.reading.plain_text import count_line_ends
from loan_analytics.values.blanks import BLANKS, SPREADSHEET_ERRORS

_SPAN_BYTES = 2**16
# Arrow is twice as fast on pieces that stay in cache, unless they hold only a few rows.
_PIECE_BYTES = 2**19
_PIECE_BYTES_PER_COLUMN = 2**11
# Below this, loading the compiled kernel takes longer than it saves.
_NARROW_FROM_BYTES = 2**28
_ARROW = {"string": pa.string(), "float64": pa.float64(), "int64": pa.int64()}
_BLANKS_BUT_ERRORS = [blank for blank in BLANKS if blank not in SPREADSHEET_ERRORS]

Parsed = tuple[int, dict[str, Any]]  # the number of rows, and each column's Arrow values


@dataclass(frozen=True)
class DelimitedFile:
    layout: Layout
    formats: dict[str, Format]

    def read(self, start: int, end: int, columns: list[str]) -> Parsed:
        """The rows that start in this range of bytes."""
        records = self.layout.records
        offset, data = records.block(start, end)
        table = self.by_line(data, columns)
        row_per_line = table is not None
        if table is None:
            with suppress(pa.ArrowInvalid):
                table = _parse(self.layout, data, self._types(columns))
        if parsed := self.if_tidy(table, columns):
            records.check_quotes(offset, data, row_per_line)
            return parsed
        starts, table = _parse_text(self.layout, offset, data, columns, BLANKS)
        try:
            return len(table), self._convert(table, columns)
        except Misfit as misfit:
            raise records.text.fault(int(starts[misfit.position]), misfit.reason) from None

    def by_line(self, data: bytes, columns: list[str]) -> pa.Table | None:
        """The fast way, or None unless every line is one row."""
        layout, types = self.layout, self._types(columns)
        if layout.records.text.size >= _NARROW_FROM_BYTES and 2 * len(types) < len(layout.names):
            from loan_analytics.reading.delimited.narrowing import narrow

            wanted = [position == 0 or name in types for position, name in enumerate(layout.names)]
            narrowed = narrow(data, layout.sep, wanted)
            if narrowed is None:
                return None
            data, layout = narrowed, replace(layout, names=tuple(compress(layout.names, wanted)))
        piece = max(_PIECE_BYTES, _PIECE_BYTES_PER_COLUMN * len(layout.names))
        try:
            table = _parse(layout, data, types, piece=piece)
        except pa.ArrowInvalid:
            return None
        return table if len(table) == count_line_ends(data) + (data[-1:] not in b"\r\n") else None

    def if_tidy(self, table: pa.Table | None, columns: list[str]) -> Parsed | None:
        """None if anything needs a closer look."""
        if table is None:
            return None
        try:
            values = self._convert(table, columns)
        except (pa.ArrowInvalid, Misfit):
            return None
        first = table.column(0)
        empty = first.is_null()
        if pa.types.is_string(first.type):
            empty = pc.or_kleene(empty, pc.utf8_is_space(first))
        for array in values.values() if pc.any(empty).as_py() else []:
            empty = pc.and_(empty, array.is_null())
        if pc.any(empty).as_py() or len(_header_repeats(self.layout, first)):
            return None
        return len(table), values

    def _types(self, columns: list[str]) -> dict[str, str]:
        return {name: self.formats[name].direct for name in columns}

    def _convert(self, table: pa.Table, columns: list[str]) -> dict[str, Any]:
        return {name: convert(table[name], self.formats[name], name) for name in columns}


Range = tuple[DelimitedFile, int, int]


def read_ranges(dtypes: dict[str, Any], ranges: list[Range], columns: list[str]) -> pd.DataFrame:
    """One partition. Neighbouring files that are written alike are parsed in one go."""

    def style(each: Range) -> tuple[Any, ...]:
        layout = each[0].layout
        return layout.sep, layout.names, layout.first_header_cell, each[0].formats

    runs = []
    for _, grouped in groupby(ranges, style):
        alike = list(grouped)
        joined = _read_joined(alike, columns) if len(alike) > 1 else None
        runs += (
            [joined] if joined else [file.read(start, end, columns) for file, start, end in alike]
        )
    arrays = {name: [values[name] for _, values in runs] for name in columns}
    return to_frame(arrays, dtypes, sum(rows for rows, _ in runs))


def _read_joined(ranges: list[Range], columns: list[str]) -> Parsed | None:
    texts = []
    for file, start, end in ranges:
        offset, data = file.layout.records.block(start, end)
        texts += [data, b"" if data[-1:] in b"\n" else b"\n"]
    table = file.by_line(b"".join(texts), columns)
    if not data or not (parsed := file.if_tidy(table, columns)):
        return None
    file.layout.records.check_quotes(offset, data, row_per_line=True)
    return parsed


def sample(layout: Layout, names: list[str], budget: int) -> pa.Table:
    """The columns' text: all of it up to four budgets, or else spans from first row to last."""
    records, span = layout.records, min(_SPAN_BYTES, budget // 2)
    complete = records.size <= 4 * budget
    first = records.block(records.start, records.end if complete else records.start + span)
    parts = [_parse_text(layout, *first, names, _BLANKS_BUT_ERRORS)[1]]
    spans = 0 if complete else budget // span
    for start in np.linspace(records.start, records.end - span, spans, dtype=int)[1:]:
        # A short look back for quotes is nearly always right, and a wrong span seldom parses.
        # Real faults are reported when the block is read.
        with suppress(pa.ArrowInvalid, InputError):
            ends = [records.next_start(int(at), _SPAN_BYTES) for at in (start, start + span)]
            types = dict.fromkeys(names, "string")
            parts.append(_parse(layout, records.text.read(*ends), types, _BLANKS_BUT_ERRORS))
    return pa.concat_tables(parts).select(names)


def _parse(
    layout: Layout, data: Any, types: dict[str, str], blanks: list[str] = BLANKS,
    ragged: Any = None, piece: int | None = None,
) -> pa.Table:  # fmt: skip
    """The file's first column, and then those asked for."""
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


def _parse_text(
    layout: Layout, offset: int, data: bytes, columns: list[str], blanks: list[str]
) -> tuple[np.ndarray, pa.Table]:
    """As `_parse`, all as text and without the empty rows, and also each row's offset."""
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
        table = _parse(layout, data, types, blanks, lambda row: ragged.append(row) or "error")  # type: ignore[func-returns-value]
    except pa.ArrowInvalid as error:
        if not ragged:
            raise InputError(f"Cannot read {text.source.name}: {error}") from error
        row = ragged[0]
        raise text.fault(
            int(starts[row.number - 1]),
            f"the row has {row.actual_columns} field(s), not {row.expected_columns}: "
            f"{row.text[:60]!r}. Mend or remove it, or if {layout.sep!r} is not the separator, "
            "name that with the sep option (--sep).",
        ) from None
    for position in _header_repeats(layout, table.column(0)):
        row = rows.filter(kept)[int(position)].as_py().decode()
        if all(name is None or name in row for name in layout.names):
            raise text.fault(
                int(starts[position]),
                "the header is repeated here. Remove the line, or pass the files one by one.",
            )
    return starts, table


def _header_repeats(layout: Layout, first_cells: pa.ChunkedArray) -> np.ndarray:
    if layout.first_header_cell is None or not pa.types.is_string(first_cells.type):
        return np.empty(0, int)
    repeats = pc.equal(first_cells, pa.scalar(layout.first_header_cell, pa.string()))
    return pc.indices_nonzero(repeats.combine_chunks()).to_numpy()
