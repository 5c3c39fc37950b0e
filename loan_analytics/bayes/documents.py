"""`read_documents`: lines of `label:word,word,…` as a lazy frame."""

from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.errors import InputError
from loan_analytics.core.values import TEXT
from loan_analytics.reading.cells import to_frame
from loan_analytics.reading.delimited.records import Records, split_rows
from loan_analytics.reading.formats import TEXT_ENDINGS, format_of
from loan_analytics.reading.loans import find_sources
from loan_analytics.reading.plain_text import encoding_named, open_text
from loan_analytics.reading.sources import Piece, Plan, block_bytes, lazy_frame


def read_documents(
    paths: Any,
    *,
    labelled: bool = True,
    blocksize: int | str | None = "32MB",
    encoding: str = "utf-8",
    storage_options: dict[str, Any] | None = None,
) -> dd.DataFrame:
    """Read text files with one document on each line, as `label:word,word,…`.

    Parameters
    ----------
    paths : str, path or list of them
        Files, folders, globs or fsspec URLs.
    labelled : bool, default True
        Whether each line starts with a label, which ends at the first colon. If not, the whole
        line is the text, and the label is blank.
    blocksize : int, str or None, default "32MB"
        The bytes of text in each partition. None keeps each file whole.
    encoding : str, default "utf-8"
        The files' encoding.
    storage_options : dict, optional
        Passed to fsspec, such as the keys to a bucket.

    Returns
    -------
    dask.dataframe.DataFrame
        A lazy frame with the text columns `label` and `text`. Empty lines are skipped.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "calls.txt")
    ...     _ = path.write_text("bad:late,again")
    ...     read_documents(path).compute()
      label        text
    0   bad  late,again
    """
    size, encoding = block_bytes(blocksize), encoding_named(encoding)
    sources = find_sources(paths, storage_options, TEXT_ENDINGS)
    pieces = []
    for source in sources:
        if (form := format_of(source)).open:
            raise InputError(
                f"{source.name} is {form.name}, not lines of text. Name its text and label "
                "columns (`text` and `target`), or read it with read_loans."
            )
        text = open_text(source, encoding).without_head()
        lines = Records(text, None, text.first_byte, text.size)
        for start, end in text.ranges(lines.start, lines.end, size):
            pieces.append(Piece(source, end - start, end - start, (lines, start, end)))
    if not any(piece.size for piece in pieces):
        raise InputError(f"{source.name} is empty.")
    dtypes = {"label": TEXT, "text": TEXT}
    meta = pd.DataFrame({"label": [], "text": []}, dtype=TEXT)
    return lazy_frame(Plan(dtypes, sources, pieces, partial(_read, labelled)), meta, size)


def _read(
    labelled: bool, ranges: list[tuple[Records, int, int]], columns: list[str]
) -> pd.DataFrame:
    found = [_read_lines(*each, labelled) for each in ranges]
    runs = {name: [each[name] for each in found] for name in columns}
    return to_frame(runs, dict.fromkeys(columns, TEXT), sum(len(each["text"]) for each in found))


def _read_lines(records: Records, start: int, end: int, labelled: bool) -> dict[str, pa.Array]:
    offset, data = records.block(start, end)
    records.text.decode(data, offset)
    bounds = split_rows(data, None)
    lines = pa.LargeStringArray.from_buffers(
        len(bounds) - 1, pa.py_buffer(bounds), pa.py_buffer(data)
    )
    lines = pc.utf8_trim_whitespace(lines)
    filled = pc.binary_length(lines).to_numpy() > 0
    lines, starts = lines.filter(filled), bounds[:-1][filled]
    found = {"label": pa.nulls(len(lines), lines.type), "text": lines}
    if labelled:
        if "：".encode() in data:
            lines = pc.replace_substring_regex(lines, "^([^:：]*)：", r"\1:")
        parts = pc.split_pattern(lines, ":", max_splits=1)
        found["label"] = pc.utf8_trim_whitespace(pc.list_element(parts, 0))
        faulty = pc.list_value_length(parts).to_numpy() < 2
        faulty |= pc.binary_length(found["label"]).to_numpy() == 0
        if faulty.any():
            line = int(np.argmax(faulty))
            raise records.text.fault(
                offset + int(starts[line]),
                f"{lines[line].as_py()[:60]!r} has no label. Write label:word,word,… or, for a "
                "table, name its text and label columns (`text` and `target`).",
            )
        found["text"] = pc.utf8_trim_whitespace(pc.list_element(parts, 1))
    return found
