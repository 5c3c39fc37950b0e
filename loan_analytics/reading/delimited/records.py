"""Find where the rows of delimited text start, from any offset, without reading all before it.

A line break ends a row unless it is inside quotes. That depends only on the runs of an odd number
of quotes, since a doubled quote changes nothing. A run at the start of a field flips between inside
and outside. Any other run leaves us outside: it closes a field, or is a stray, as in 5" nail. So
it is enough to look back to the last run of that second kind, or as far as a row can be long.
"""

import re
from dataclasses import dataclass

import numpy as np

from loan_analytics.reading.plain_text import MAX_ROW_BYTES, TOO_LONG, Text

_QUOTE, _FEED, _RETURN = b'"\n\r'
_BREAK = re.compile(rb"[\r\n]")
_NEXT_QUOTE = re.compile(rb'"')
_FIRST_WINDOW = 2**13
_LARGEST_WINDOW = 2**20
_UNCLOSED = 'a quote (") opens here and is never closed properly. Close it, or remove it.'


@dataclass(frozen=True)
class Records:
    """The rows between two offsets of a text. With no `sep`, every line is a row."""

    text: Text
    sep: str | None
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def block(self, start: int, end: int) -> tuple[int, bytes]:
        """Give the offset and bytes of the whole rows that start in this range."""
        start = self.next_start(start)
        data = self.text.read(start, self.next_start(end)) if start < end else b""
        half = MAX_ROW_BYTES // 2
        for probe in range(0, len(data) - half, half):
            if _BREAK.search(data, probe, probe + half) is None:
                self._check_lengths(start, split_rows(data, self.sep))
                break
        return start, data

    def next_start(self, offset: int, reach: int = MAX_ROW_BYTES) -> int:
        """Give the first row start at or after `offset`. It is exact unless `reach` is lowered."""
        if offset <= self.start or offset >= self.end:
            return min(max(offset, self.start), self.end)
        limit = min(self.end, offset + MAX_ROW_BYTES + 1)
        line_end = self._find(_BREAK, offset - 1, limit)
        while line_end < limit and self._inside_quotes(line_end, reach):
            line_end = self._find(_BREAK, self._find(_NEXT_QUOTE, line_end, limit), limit)
        if line_end == limit < self.end:
            raise self.text.fault(offset - 1, TOO_LONG)
        both = self.text.read(line_end, line_end + 2) == b"\r\n"
        return min(self.end, line_end + 1 + both)

    def check_quotes(self, offset: int, data: bytes, row_per_line: bool = False) -> None:
        """Refuse a quote that swallows rows. If no row spans lines, only the last can be open."""
        if row_per_line:
            cut = data.rfind(b"\n", 0, -2) + 1
            offset, data = offset + cut, data[cut:]
        if self.sep is None or b'"' not in data:
            return
        values = np.frombuffer(data + b"\n\n", np.uint8)
        opens, closes = _quoted_spans(data, self.sep)
        breaks = np.flatnonzero((values == _FEED) | (values == _RETURN))
        spans_lines = np.searchsorted(breaks, opens) != np.searchsorted(breaks, closes)
        ends_field = np.isin(values[closes], (ord(self.sep), _FEED, _RETURN))
        faulty = (closes > len(data)) | (spans_lines & ~ends_field)
        if faulty.any():
            raise self.text.fault(offset + int(opens[faulty][0]), _UNCLOSED)
        if spans_lines.any() and len(data) > MAX_ROW_BYTES:
            self._check_lengths(offset, split_rows(data, self.sep))

    def _check_lengths(self, offset: int, bounds: np.ndarray) -> None:
        long = np.flatnonzero(np.diff(bounds) > MAX_ROW_BYTES)
        if len(long):
            raise self.text.fault(offset + int(bounds[long[0]]), TOO_LONG)

    def _find(self, pattern: re.Pattern[bytes], start: int, limit: int) -> int:
        window = _FIRST_WINDOW
        while start < limit:
            if match := pattern.search(self.text.read(start, min(limit, start + window))):
                return start + match.start()
            start, window = start + window, min(8 * window, _LARGEST_WINDOW)
        return limit

    def _inside_quotes(self, offset: int, reach: int) -> bool:
        if self.sep is None:
            return False
        flips, last_run, window = 0, offset, _FIRST_WINDOW
        while offset > self.start and last_run - offset <= reach:
            start = max(self.start, offset - window)
            chunk = self.text.read(start, offset)
            if start > self.start:
                # Leave a run that the window cuts to the next window.
                chunk = chunk.lstrip(b'"')
                if not chunk and window > MAX_ROW_BYTES:
                    raise self.text.fault(offset, TOO_LONG)
            offset -= len(chunk)
            window = min(8 * window, _LARGEST_WINDOW) if chunk else 2 * window
            if b'"' in chunk:
                starts, _, flipping = _odd_runs(chunk, self.sep)
                if not flipping.all():
                    return bool((flips + np.argmin(flipping[::-1])) % 2)
                flips += len(starts)
                last_run = offset + int(starts[0]) if len(starts) else last_run
        return bool(flips % 2)


def split_rows(data: bytes, sep: str | None) -> np.ndarray:
    """Give the start of each row of `data`, and then the end of the last."""
    values = np.frombuffer(data, np.uint8)
    line_ends = values == _FEED
    if b"\r" in data:
        line_ends |= (values == _RETURN) & ~np.append(line_ends[1:], False)
    ends = np.flatnonzero(line_ends)
    if sep is not None and b'"' in data:
        opens, closes = _quoted_spans(data, sep)
        ends = ends[np.searchsorted(opens, ends) == np.searchsorted(closes, ends, side="right")]
    bounds = np.concatenate([[0], ends + 1])
    return bounds if bounds[-1] == len(data) else np.append(bounds, len(data))


def split_cells(row: str, sep: str) -> list[str]:
    """Split a row into trimmed cells. The `csv` module's limit on length is process-wide."""
    if '"' not in row:
        return [cell.strip() for cell in row.split(sep)]
    separator = re.escape(sep)
    quoted_part = '"((?:[^"]++|"")*+)"?'
    cells = re.findall(f"{separator}(?:{quoted_part})?([^{separator}]*)", sep + row)
    return [(quoted.replace('""', '"') + rest).strip() for quoted, rest in cells]


def _odd_runs(data: bytes, sep: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find where each odd run of quotes starts and ends, and whether it starts a field."""
    values = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(values == _QUOTE)
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(quotes))
    odd = lengths % 2 == 1
    starts = quotes[firsts[odd]]
    flipping = np.isin(values[starts - 1], (ord(sep), _FEED, _RETURN)) | (starts == 0)
    return starts, starts + lengths[odd], flipping


def _quoted_spans(data: bytes, sep: str) -> tuple[np.ndarray, np.ndarray]:
    """Find where quotes open, and one past where they close: len(data) + 1 if they never do."""
    starts, ends, flipping = _odd_runs(data, sep)
    order = np.arange(len(starts))
    last_reset = np.maximum.accumulate(np.where(flipping, -1, order))
    opening = np.flatnonzero((order - last_reset) % 2 == 1)
    return starts[opening], np.append(ends, len(data) + 1)[opening + 1]
