"""Take the text of some rows from every file, from which the types are chosen."""

from contextlib import suppress
from functools import partial
from itertools import accumulate, groupby

import numpy as np
import pyarrow as pa

from loan_analytics.core.blanks import BLANKS, SPREADSHEET_ERRORS
from loan_analytics.core.errors import InputError
from loan_analytics.reading.delimited.layout import FileLayout
from loan_analytics.reading.delimited.parsing import (
    is_tidy,
    parse,
    parse_by_line,
    parse_carefully,
    with_line_end,
)
from loan_analytics.reading.plain_text import count_line_ends
from loan_analytics.reading.sources import map_sources

_SAMPLE_BYTES = 2**20
_SAMPLE_BYTES_PER_COLUMN = 2**10
_SPAN_BYTES = 2**16
_BLANKS = [blank for blank in BLANKS if blank not in SPREADSHEET_ERRORS]  # errors are counted


def budget_for(files: int, columns: int) -> int:
    """The bytes to sample from each file, which must show its own decimal mark."""
    total = max(_SAMPLE_BYTES, _SAMPLE_BYTES_PER_COLUMN * columns)
    return max(total // files, min(total // 8, 4 * total // files), total // 128)


def is_complete(layout: FileLayout, budget: int) -> bool:
    """Whether the sample is the whole file."""
    return layout.records.size <= 4 * budget


def sample_all(layouts: list[FileLayout], names: list[str], budget: int) -> list[pa.Table]:
    samples = []
    for (_, small), grouped in groupby(layouts, lambda x: (x.style, is_complete(x, budget))):
        alike = list(grouped)
        sources = [layout.records.text.source for layout in alike]
        joined = small and len(alike) > 1 and _joined(map_sources(_rows, alike, sources), alike[0])
        tables = joined or map_sources(partial(_sample, names, budget), alike, sources)
        samples += [table.select(names) for table in tables]
    return samples


def _rows(layout: FileLayout) -> bytes:
    return with_line_end(layout.records.block(layout.records.start, layout.records.end)[1])


def _joined(texts: list[bytes], layout: FileLayout) -> list[pa.Table] | None:
    """Small files in one go, or None if any needs a closer look."""
    types = dict.fromkeys(filter(None, layout.names), "string")
    table = parse_by_line(layout, b"".join(texts), types, _BLANKS)
    if table is None or not is_tidy(layout, table, table.columns):
        return None
    rows = list(map(count_line_ends, texts))
    return list(map(table.slice, accumulate(rows, initial=0), rows))


def _sample(names: list[str], budget: int, layout: FileLayout) -> pa.Table:
    """All of a small file, or else spans from the first row to the last."""
    records, span = layout.records, min(_SPAN_BYTES, budget // 2)
    complete = is_complete(layout, budget)
    first = records.block(records.start, records.end if complete else records.start + span)
    parts = [parse_carefully(layout, *first, names, _BLANKS)[1]]
    spans = 0 if complete else budget // span
    texts = []
    for start in np.linspace(records.start, records.end - span, spans, dtype=int)[1:]:
        # A short look back for quotes is nearly always right, and a wrong span seldom parses.
        # Real faults are reported when the block is read.
        with suppress(InputError):
            ends = [records.next_start(int(at), _SPAN_BYTES) for at in (start, start + span)]
            texts.append(records.text.read(*ends))
    types = dict.fromkeys(names, "string")
    if (table := parse_by_line(layout, b"".join(texts), types, _BLANKS)) is not None:
        return pa.concat_tables([*parts, table])
    for text in texts:
        with suppress(pa.ArrowInvalid):
            parts.append(parse(layout, text, types, _BLANKS))
    return pa.concat_tables(parts)
