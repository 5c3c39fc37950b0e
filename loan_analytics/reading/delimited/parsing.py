"""Parse blocks of delimited text with Arrow, and name the line of any fault."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from loan_analytics.errors import InputError
from loan_analytics.reading.cells import BLANKS, DTYPES, Format, Misfit, convert, to_pandas
from loan_analytics.reading.delimited.layout import Layout
from loan_analytics.reading.delimited.records import split_rows
from loan_analytics.reading.plain_text import count_line_ends

_SPAN_BYTES = 2**16
_PIECE_BYTES = 2**19
# Below this, loading the compiled kernel takes longer than it saves.
_NARROW_FROM_BYTES = 2**28


@dataclass(frozen=True)
class DelimitedFile:
    layout: Layout
    formats: dict[str, Format]

    def read(self, start: int, end: int, columns: list[str]) -> pd.DataFrame:
        """The rows that start in this range of bytes."""
        offset, data = self.layout.records.block(start, end)
        arrays = self._quickly(offset, data, columns)
        if arrays is None:
            arrays = self._carefully(offset, data, columns)
        frame = {
            name: to_pandas(array, DTYPES[self.formats[name].kind])
            for name, array in zip(columns, arrays[1:], strict=True)
        }
        return pd.DataFrame(frame, index=pd.RangeIndex(len(arrays[0])), copy=False)

    def _quickly(self, offset: int, data: bytes, columns: list[str]) -> list[pa.Array] | None:
        """The first cells and then the columns, or None if anything needs a closer look."""
        try:
            types = {name: self.formats[name].direct for name in columns}
            parsed = _parse_by_line(self.layout, data, types)
            first, *arrays = parsed or _parse(self.layout, data, types)
            values = [
                convert(array, self.formats[name], name)
                for name, array in zip(columns, arrays, strict=True)
            ]
        except (pa.ArrowInvalid, Misfit):
            return None
        empty = first.is_null()
        if pa.types.is_string(first.type):
            empty = pc.or_kleene(empty, pc.utf8_is_space(first))
        for array in values if pc.any(empty).as_py() else []:
            empty = pc.and_(empty, array.is_null())
        if pc.any(empty).as_py() or len(_header_repeats(self.layout, first)):
            return None
        self.layout.records.check_quotes(offset, data, row_per_line=parsed is not None)
        return [first, *values]

    def _carefully(self, offset: int, data: bytes, columns: list[str]) -> list[pa.Array]:
        starts, (first, *arrays) = _parse_text(self.layout, offset, data, columns)
        try:
            return [first] + [
                convert(array, self.formats[name], name)
                for name, array in zip(columns, arrays, strict=True)
            ]
        except Misfit as misfit:
            text = self.layout.records.text
            raise text.fault(int(starts[misfit.position]), misfit.reason) from None


def sample(layout: Layout, budget: int) -> tuple[dict[str, pa.Array], bool]:
    """Each column's text in spans from the first row to the last, and whether that is all of it."""
    records = layout.records
    size = records.end - records.start
    names = [name for name in layout.names if name is not None]
    complete = size <= 4 * budget
    first = records.block(records.start, records.end if complete else records.start + _SPAN_BYTES)
    parts = [_parse_text(layout, *first, names)[1][1:]]
    spans = 0 if complete else max(2, budget // _SPAN_BYTES)
    for start in np.linspace(records.start, records.end - _SPAN_BYTES, spans, dtype=int)[1:]:
        # A short look back for quotes is nearly always right, and a wrong span seldom parses.
        # Real faults are reported when the block is read.
        try:
            ends = [records.next_start(int(at), _SPAN_BYTES) for at in (start, start + _SPAN_BYTES)]
            data = records.text.read(*ends)
            parts.append(_parse(layout, data, dict.fromkeys(names, "string"))[1:])
        except (pa.ArrowInvalid, InputError):
            continue
    columns = [pa.concat_arrays(column) for column in zip(*parts, strict=True)]
    return dict(zip(names, columns, strict=True)), complete


def _parse_by_line(layout: Layout, data: bytes, types: dict[str, str]) -> list[pa.Array] | None:
    """The fast way, or None unless every line is one row."""
    if layout.records.text.size >= _NARROW_FROM_BYTES and 2 * len(types) < len(layout.names):
        from loan_analytics.reading.delimited.narrowing import narrow

        wanted = [position == 0 or name in types for position, name in enumerate(layout.names)]
        narrowed = narrow(data, layout.sep, wanted)
        if narrowed is None:
            return None
        data, layout = narrowed, replace(layout, names=tuple(compress(layout.names, wanted)))
    try:
        arrays = _parse(layout, data, types, piece=_PIECE_BYTES)
    except pa.ArrowInvalid:
        return None
    lines = count_line_ends(data) + (data[-1:] not in b"\r\n")
    return arrays if len(arrays[0]) == lines else None


def _parse(
    layout: Layout, data: Any, types: dict[str, str], ragged: Any = None, piece: int | None = None
) -> list[pa.Array]:
    """The file's first column, and then those asked for."""
    positions = {name: str(position) for position, name in enumerate(layout.names)}
    wanted = {"0": "string"} | {positions[name]: kind for name, kind in types.items()}
    if not len(data):
        table = pa.schema(wanted.items()).empty_table()
    else:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=[str(position) for position in range(len(layout.names))],
                use_threads=False,
                block_size=piece or min(len(data) + 1, 2**31 - 1),
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.sep, newlines_in_values=not piece, invalid_row_handler=ragged
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(wanted),
                column_types=wanted,
                null_values=BLANKS,
                strings_can_be_null=True,
            ),
        )
    columns = [table["0"], *(table[positions[name]] for name in types)]
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in columns]


def _parse_text(
    layout: Layout, offset: int, data: bytes, columns: list[str]
) -> tuple[np.ndarray, list[pa.Array]]:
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
        arrays = _parse(layout, data, types, lambda row: ragged.append(row) or "error")  # type: ignore[func-returns-value]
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
    for position in _header_repeats(layout, arrays[0]):
        row = rows.filter(kept)[int(position)].as_py().decode()
        if all(name is None or name in row for name in layout.names):
            raise text.fault(
                int(starts[position]),
                "the header is repeated here. Remove the line, or pass the files one by one.",
            )
    return starts, arrays


def _header_repeats(layout: Layout, first_cells: pa.Array) -> np.ndarray:
    if layout.first_header_cell is None or not pa.types.is_string(first_cells.type):
        return np.empty(0, int)
    return pc.indices_nonzero(pc.equal(first_cells, layout.first_header_cell)).to_numpy()
