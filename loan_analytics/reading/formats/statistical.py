"""SAS, Stata and SPSS files, read through pyreadstat a bounded run of rows at a time."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.columns import named_like_id
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import remark
from loan_analytics.reading.sources import Request, Source
from loan_analytics.reading.typed import Span, TypedFile

_READERS = {".sas7bdat": "sas7bdat", ".xpt": "xport", ".dta": "dta", ".por": "por"}
_SAMPLE_CELLS = 200_000
_CELL_BYTES = 16  # pyreadstat makes a Python object of each, so its runs are shorter
_TRANSPORT_RECORD = 80
_MOST_STRAY_CODES = 10
_NUMBERS = {"string": pa.string(), "float": pa.float32(), "double": pa.float64()}

# Dates are numbers with a display format. Each pattern of those has an origin and a unit.
_SAS_DATES = {
    r"(?i)(DATETIME|DATEAMPM|MDYAMPM|YMDDTTM|NLDATM\w*?|DT[A-Z]+|[A-Z]{3}DFDT"
    r"|(E|B|IS|ND)8601(D[TNXZ]|LX))[\d.]*": ("1960", "s"),
    r"(?i)(DATE|DAY|MONTH|QTRR?|YEAR|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|MONYY|YYMON"
    r"|JUL(IAN|DAY)|PDJUL[GI]|(YY)?WEEK[UVW]|WEEKDA(Y|TE|TX)|WORDDAT[EX]|NLDATE\w*?|DOWNAME|MONNAME"
    r"|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|(E|B|IS|ND)8601DA|H(EB)?DATE|MINGUO|NENGO)[\d.]*": (
        "1960",
        "D",
    ),
}
_SPSS_DATES = {r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*": ("1582-10-14", "s")}
_STATA_DATES = {
    r"%-?t?d.*": ("1960", "D"),
    r"%-?t[cC].*": ("1960", "ms"),
    r"%-?tw.*": ("1960", "week"),
    r"%-?tm.*": ("1960", "M"),
    r"%-?tq.*": ("1960", "3M"),
    r"%-?th.*": ("1960", "6M"),
    r"%-?ty.*": ("0000", "12M"),
}
_DATES = {".sas7bdat": _SAS_DATES, ".xpt": _SAS_DATES, ".dta": _STATA_DATES}


@dataclass(frozen=True)
class _Reader:
    source: Source
    encoding: str
    stored: dict[str, pa.DataType]
    dates: dict[str, tuple[str, str]]
    labels: dict[str, dict[Any, str]]

    def raw(self, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        pyreadstat = self.source.library("pyreadstat", "stats")
        read = getattr(pyreadstat, "read_" + _READERS.get(self.source.ending, "sav"))
        if self.encoding != "utf-8" and self.source.ending != ".por":
            options["encoding"] = self.encoding
        with self.source.open() as file:
            try:
                return read(file, output_format="dict", disable_datetime_conversion=True, **options)
            except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
                raise InputError(
                    f"Cannot read {self.source.name} ({error}). It is damaged or cut off, or its "
                    "text needs `encoding`, such as cp1252."
                ) from error

    def read(self, start: int, rows: int, columns: list[str]) -> pa.Table:
        values, _ = self.raw(row_offset=start, row_limit=rows, usecols=columns)
        return pa.table({name: self._column(name, values.pop(name)) for name in columns})

    def _column(self, name: str, values: list[Any]) -> pa.Array:
        column = pa.array(values, self.stored[name], from_pandas=True)
        if name in self.labels:
            codes = pa.array(self.labels[name], pa.float64())
            places = pc.index_in(column.cast(pa.float64()), codes)
            words = pa.array(self.labels[name].values(), pa.string()).take(places)
            return pc.coalesce(words, column.cast(pa.string()))
        if name in self.dates:
            return _as_dates(column, *self.dates[name])
        if pa.types.is_string(column.type):
            return pc.if_else(pc.equal(column, ""), None, column)
        return column


def open_statistical(source: Source, request: Request) -> list[TypedFile]:
    reader = _Reader(source, request.encoding, {}, {}, {})
    _, about = reader.raw(metadataonly=True)
    if not about.column_names:
        return []
    if source.ending == ".xpt":
        _check_transport_file(source)
    rows = about.number_rows
    if not rows or rows < 0:  # not every writer records it
        rows = len(reader.raw(usecols=about.column_names[:1])[0][about.column_names[0]])
    stored = {
        name: _NUMBERS.get(kind, pa.int64()) for name, kind in about.readstat_variable_types.items()
    }
    numeric = [name for name in stored if stored[name] != pa.string()]
    dates = {
        name: meaning
        for pattern, meaning in _DATES.get(source.ending, _SPSS_DATES).items()
        for name in numeric
        if re.fullmatch(pattern, about.original_variable_types.get(name) or "")
        and not request.wants_numbers(name)
    }
    sample, _ = reader.raw(row_limit=max(100, _SAMPLE_CELLS // len(stored)))
    seen = {name: set(sample[name]) - {None} for name in numeric if name not in dates}
    labelled = {
        name: {code: word for code, word in words.items() if not isinstance(code, str)}
        for name, words in about.variable_value_labels.items()
        if seen.get(name) and not request.wants_numbers(name)
    }
    labels = {name: words for name, words in labelled.items() if _are_categories(words, seen[name])}
    if partly := [name for name in labelled if name not in labels and len(labelled[name]) > 1]:
        remark(
            f"{source.name}: {listing(partly)} stay numbers, as few of their values have labels."
        )
    if labels:
        remark(
            f"{source.name}: read the value labels of {listing(labels)}. For the codes, set the "
            "type with `dtypes`, as COLUMN=int."
        )
    # These programs store whole numbers as floats, and an id should not end in ".0".
    whole = {name for name in seen.keys() - labels if all(value % 1 == 0 for value in seen[name])}
    types = (
        stored
        | dict.fromkeys(filter(named_like_id, whole), pa.int64())
        | dict.fromkeys(dates, pa.timestamp("us"))
        | dict.fromkeys(labels, pa.string())
    )
    reader = replace(reader, stored=stored, dates=dates, labels=labels)
    row_bytes = max(_CELL_BYTES * len(stored), source.size // max(1, rows))
    step = max(1, request.blocksize // row_bytes)
    runs = [(start, min(step, rows - start)) for start in range(0, rows, step)]
    spans = [Span(n, n * row_bytes, partial(reader.read, start, n)) for start, n in runs]
    return [TypedFile(source, types, spans, whole=frozenset(whole))]


def _are_categories(labels: dict[Any, str], seen: set[float]) -> bool:
    """Tell categories from labels for codes among numbers. A stray code must not tip it."""
    unlabelled = len(seen - labels.keys())
    enumerates = 1 in labels and (0 in labels or 2 in labels)
    return unlabelled < (_MOST_STRAY_CODES if enumerates else len(seen) - unlabelled)


def _as_dates(column: pa.Array, origin: str, unit: str) -> pa.Array:
    counts = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if unit == "week":  # each of Stata's years has 52, of which the last is longer
        years = np.datetime64(origin) + (counts // 52).astype("timedelta64[Y]")
        days = (years.astype("datetime64[D]") - np.datetime64(origin)) / np.timedelta64(1, "D")
        counts, unit = days + 7 * (counts % 52), "D"
    if not unit.endswith("M"):
        counts, unit = np.round(counts * (np.timedelta64(1, unit) / np.timedelta64(1, "us"))), "us"  # type: ignore[call-overload]
    dates = np.datetime64(origin) + counts.astype(f"timedelta64[{unit}]")
    return pa.array(dates.astype("datetime64[us]"), from_pandas=True)


def _check_transport_file(source: Source) -> None:
    """Check a SAS transport file. With no count of rows, a cut or second table would pass."""
    if source.size % _TRANSPORT_RECORD:
        raise InputError(f"{source.name} is cut off. Export or copy it again.")
    with source.open() as file:
        chunks = iter(partial(file.read, _TRANSPORT_RECORD * 2**14), b"")
        if sum(chunk.count(b"HEADER RECORD*******MEMB") for chunk in chunks) > 1:
            raise InputError(f"{source.name} holds several tables. Export one to each file.")
