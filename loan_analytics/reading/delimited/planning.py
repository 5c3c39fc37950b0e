"""Plan the blocks of text files under one set of columns and types."""

from contextlib import suppress
from dataclasses import replace
from enum import IntFlag, auto
from functools import partial
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.columns import named_like_id
from loan_analytics.core.errors import InputError, NoRows, listing
from loan_analytics.core.notes import remark
from loan_analytics.core.values import (
    BARE_FRACTION,
    BLANKS,
    LEADING_ZERO,
    NUMBER,
    POINT_CURRENCY,
    SPREADSHEET_ERRORS,
    TEXT,
    TRUTHS,
    matches,
    numeric_codes,
    spell,
    undressed,
)
from loan_analytics.reading.cells import DTYPES, Format
from loan_analytics.reading.dates import DateClues
from loan_analytics.reading.delimited.layout import FileLayout, find_layout
from loan_analytics.reading.delimited.parsing import (
    DelimitedFile,
    is_tidy,
    parse,
    parse_by_line,
    parse_carefully,
    read_ranges,
    with_line_end,
)
from loan_analytics.reading.formats import format_of
from loan_analytics.reading.plain_text import count_line_ends, open_text
from loan_analytics.reading.sources import (
    Piece,
    Plan,
    Request,
    Source,
    map_sources,
    match_files,
    under_own_names,
)

# Decide each column's type, and each file's decimal mark, from a sample.

# What samples of text files show of their columns. Each distinct value is looked at once.

_PLAIN = r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


class Trait(IntFlag):
    """Something that holds of a value, or of some value in a column."""

    NUMBER = auto()
    WORD = auto()  # neither a number nor a blank
    TRUTH = auto()  # a word that can stand for 1 or 0
    ERROR = auto()  # of a spreadsheet
    DRESSED = auto()  # Arrow cannot parse it unaided
    POINT = auto()  # it proves the decimal mark
    COMMA = auto()
    POINT_CURRENCY = auto()
    FRACTION = auto()
    NOT_DIGITS = auto()
    LEADING_ZERO = auto()
    OVER_15_DIGITS = auto()
    OVER_18_DIGITS = auto()
    ZERO = auto()
    ONE = auto()
    OTHER_NUMBER = auto()
    PERCENT = auto()
    BARE_FRACTION = auto()  # between 0 and 1, with no percent sign


_COUNTED = (Trait.NUMBER, Trait.WORD, Trait.TRUTH, Trait.ERROR)


class Evidence(NamedTuple):
    """What all the files show of one column's type."""

    rows: int
    numbers: int
    words: int
    errors: int
    traits: Trait
    stray: str | None  # the first of the words


class TypeSurvey:
    """Gathers the evidence of all columns, a few files at a time."""

    def __init__(
        self, names: list[str], blanks: dict[str, tuple[str, ...]], dates: list[str]
    ) -> None:
        self.names, self._blanks, self._dates = names, blanks, dates
        self.rows = 0
        self.traits: list[np.ndarray] = []  # for each file, of each column
        self.date_clues: dict[str, DateClues] = {}
        self._counts = np.zeros((len(_COUNTED), len(names)), int)
        self._strays: dict[int, str] = {}

    def add(self, samples: list[pa.Table]) -> None:
        """Add tables that each hold one file's columns as text, in the order of `names`."""
        table = pa.concat_tables(samples).combine_chunks()
        columns = dict(zip(self.names, table.columns, strict=True))
        for name in self._dates:
            clues = DateClues.from_column(pd.Series(columns[name], dtype=TEXT))
            self.date_clues[name] = DateClues.merged([self.date_clues.get(name, clues), clues])
        for name, codes in self._blanks.items():
            special = pc.is_in(pc.utf8_trim_whitespace(columns[name]), pa.array(codes, pa.string()))
            columns[name] = pc.if_else(special, "?", columns[name])  # a blank among numbers
        chunks = [chunk for column in columns.values() for chunk in column.chunks]
        cells = pa.chunked_array(chunks, pa.string()).combine_chunks().dictionary_encode()
        distinct = np.append(_traits(cells.dictionary), np.uint32(0))
        codes = cells.indices.fill_null(-1).to_numpy().reshape(len(columns), len(table))
        traits = distinct[codes]

        self.rows += len(table)
        for counts, trait in zip(self._counts, _COUNTED, strict=True):
            counts += np.count_nonzero(traits & np.uint32(trait), axis=1)
        ends = np.cumsum([len(each) for each in samples])
        self.traits += [
            np.bitwise_or.reduce(t, axis=1) for t in np.split(traits, ends[:-1], axis=1)
        ]
        words = (traits & np.uint32(Trait.WORD)) > 0
        for column in set(np.flatnonzero(words.any(axis=1)).tolist()) - self._strays.keys():
            word = cells.dictionary[codes[column, words[column].argmax()]]
            self._strays[column] = word.as_py().strip()

    def evidence(self) -> dict[str, Evidence]:
        found = {}
        for column, bits in enumerate(np.bitwise_or.reduce(self.traits).tolist()):
            numbers, words, truths, errors = self._counts[:, column].tolist()
            traits, stray = Trait(bits), self._strays.get(column)
            if numbers and 0 < truths == words and Trait.OTHER_NUMBER not in traits:  # a flag
                numbers, words, stray = numbers + truths, 0, None
                traits |= Trait.ZERO | Trait.ONE
            found[self.names[column]] = Evidence(self.rows, numbers, words, errors, traits, stray)
        return found


def _traits(raw: pa.Array) -> np.ndarray:
    error = pc.is_in(raw, pa.array(SPREADSHEET_ERRORS)).to_numpy(zero_copy_only=False)
    plain = matches(raw, _PLAIN)
    dressed = raw.filter(~plain)
    text = pc.replace_with_mask(raw, pa.array(~plain), undressed(dressed, ()))
    with_point, currency = plain.copy(), np.zeros(len(raw), bool)
    with_point[~plain] = matches(text.filter(~plain), NUMBER["."])
    currency[~plain] = matches(dressed, POINT_CURRENCY)
    with_comma = matches(text, NUMBER[","])
    number = with_point | with_comma
    integer = matches(text, r"^-?\d+$")
    digits = integer * pc.binary_length(pc.ascii_ltrim(text, "-")).fill_null(0).to_numpy()
    zero, one = (matches(text, form) for form in (r"^(0+|0?[.,]00?)$", r"^1([.,]00?)?$"))
    found = {
        Trait.NUMBER: number,
        Trait.WORD: text.is_valid().to_numpy(zero_copy_only=False) & ~number,
        Trait.TRUTH: matches(text, f"(?i)^({'|'.join(TRUTHS)})$"),
        Trait.ERROR: error,
        Trait.DRESSED: ~plain & ~error,
        Trait.POINT: with_point & ~with_comma,
        Trait.COMMA: with_comma & ~with_point,
        Trait.POINT_CURRENCY: currency,
        Trait.FRACTION: number & ~matches(text, r"^-?\d*([.,]00?)?$"),
        Trait.NOT_DIGITS: number & ~integer,
        Trait.LEADING_ZERO: matches(text, LEADING_ZERO),
        Trait.OVER_15_DIGITS: digits > 15,
        Trait.OVER_18_DIGITS: digits > 18,
        Trait.ZERO: zero,
        Trait.ONE: one,
        Trait.OTHER_NUMBER: number & ~zero & ~one,
        Trait.PERCENT: number & matches(raw, "%"),
        Trait.BARE_FRACTION: matches(raw, BARE_FRACTION),
    }
    return np.bitwise_or.reduce([which * np.uint32(trait) for trait, which in found.items()])


# With this share of numbers, the rest are faults; with less, the column is text.
_MOSTLY = 0.99
_DOUBTFUL = 0.7
_MARKS = {int(Trait.POINT): ".", int(Trait.COMMA): ","}
_EITHER_MARK = np.uint32(Trait.POINT | Trait.COMMA)


def declared_kind(column: str, dtype: Any) -> str:
    if isinstance(dtype, str) and dtype in ("text", "id", "date-dmy", "date-mdy"):
        return dtype
    try:
        parsed = pd.api.types.pandas_dtype(dtype)
        if pd.api.types.is_string_dtype(parsed) or parsed.name == "category":
            return "text"
        return {"i": "int", "u": "int", "f": "float"}[parsed.kind]
    except (TypeError, KeyError):
        kinds = listing(["text", "float", "int", "id", "date-dmy", "date-mdy"])
        raise InputError(
            f"`dtypes`: the type of {column!r} must be one of {kinds}, not {dtype!r}."
        ) from None


def choose_kind(name: str, seen: Evidence, complete: bool, is_id: bool) -> str:
    """Choose one type for all files, with room for surprises unless the samples are `complete`."""
    filled, traits = seen.numbers + seen.words, seen.traits
    digits_only = Trait.NOT_DIGITS not in traits
    if not seen.numbers or seen.numbers < (filled if is_id else _MOSTLY * filled):
        return "text"
    if Trait.LEADING_ZERO in traits or (Trait.OVER_18_DIGITS in traits and digits_only):
        return "text"
    if Trait.FRACTION in traits:
        return "text" if is_id else "float"
    flag = Trait.ZERO in traits and Trait.ONE in traits and Trait.OTHER_NUMBER not in traits
    long = Trait.OVER_15_DIGITS in traits
    if is_id or flag or long or named_like_id(name) or (complete and digits_only):
        return "whole" if complete and filled == seen.rows else "int"
    return "float"


def note_on_text(name: str, seen: Evidence) -> list[str]:
    """Write the note for a column that is text only because of a few of its values."""
    if seen.stray is None or seen.numbers < _DOUBTFUL * (seen.numbers + seen.words):
        return []
    return [
        f"Column {name!r} is read as text, because it has {seen.stray[:80]!r} among its numbers. "
        "Correct that or, if it means no value, declare it with `special_codes`."
    ]


def note_on_errors(columns: dict[str, Evidence], complete: bool) -> list[str]:
    affected = {name: seen for name, seen in columns.items() if seen.errors}
    if not affected:
        return []
    rows = next(iter(affected.values())).rows
    return [
        f"{sum(seen.errors for seen in affected.values()):,} spreadsheet error(s) like #DIV/0! "
        + ("" if complete else f"in a sample of {rows:,} rows ")
        + f"are read as blanks. They are in {listing(affected)}."
    ]


def choose_formats(
    columns: dict[str, Format], survey: TypeSurvey, given: list[str | None], separators: list[str]
) -> list[dict[str, Format]]:
    """Choose how to read each column of each file, which may have a `given` decimal mark.

    Otherwise the column's own marks count first, then the file's, then those of all the files that
    have its separator. Files that are read alike share one result.
    """
    traits = np.array(survey.traits)
    everywhere = [Trait(each) for each in np.bitwise_or.reduce(traits).tolist()]
    numeric = np.array([form.kind in ("float", "int", "whole") for form in columns.values()])
    marks = (traits & _EITHER_MARK) * numeric
    marks[(marks == 0) & (traits & np.uint32(Trait.POINT_CURRENCY) > 0) & numeric] = Trait.POINT
    in_file = np.bitwise_or.reduce(marks, axis=1, keepdims=True)
    seps = np.array(separators)
    in_all = {sep: np.bitwise_or.reduce(in_file[seps == sep], axis=None) for sep in set(separators)}
    for wider in in_file, np.array([[in_all[sep]] for sep in separators]):
        marks = np.where(np.isin(marks, list(_MARKS)), marks, wider)

    alike: dict[tuple[Any, ...], dict[str, Format]] = {}
    keys = [(own.tobytes(), *rest) for own, *rest in zip(marks, given, separators, strict=True)]
    for key, own, decimal, sep in zip(keys, marks, given, separators, strict=True):
        if key not in alike:
            alike[key] = {
                name: _number_format(form, everywhere[i], decimal or _MARKS.get(own[i]), sep)
                if numeric[i]
                else form
                for i, (name, form) in enumerate(columns.items())
            }
    return [alike[key] for key in keys]


def _number_format(form: Format, traits: Trait, mark: str | None, sep: str) -> Format:
    doubtful = "" if mark else "," if sep == "," else ".,"
    direct = "string"
    if form.kind != "float":
        if not traits & (Trait.DRESSED | Trait.NOT_DIGITS | Trait.OTHER_NUMBER):
            direct = "int64"  # flags; an id goes as text, where a leading zero shows
    elif Trait.DRESSED not in traits and mark != "," and "." not in doubtful:
        direct = "float64"
    clash = BARE_FRACTION if Trait.PERCENT in traits else "%" * (Trait.BARE_FRACTION in traits)
    return replace(form, decimal=mark or ".", doubtful=doubtful, direct=direct, clash=clash)


# Take the text of some rows from every file, from which the types are chosen.

_SAMPLE_BYTES = 2**20
_SAMPLE_BYTES_PER_COLUMN = 2**10
_SPAN_BYTES = 2**16
_BLANKS = [blank for blank in BLANKS if blank not in SPREADSHEET_ERRORS]  # errors are counted


def budget_for(files: int, columns: int) -> int:
    """Give the bytes to sample from each file, which must show its own decimal mark."""
    total = max(_SAMPLE_BYTES, _SAMPLE_BYTES_PER_COLUMN * columns)
    return max(total // files, min(total // 8, 4 * total // files), total // 128)


def is_complete(layout: FileLayout, budget: int) -> bool:
    """Tell whether the sample is the whole file."""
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
    """Parse small files in one go, or give None if any needs a closer look."""
    types = dict.fromkeys(filter(None, layout.names), "string")
    table = parse_by_line(layout, b"".join(texts), types, _BLANKS)
    if table is None or not is_tidy(layout, table, table.columns):
        return None
    rows = list(map(count_line_ends, texts))
    return list(map(table.slice, accumulate(rows, initial=0), rows))


def _sample(names: list[str], budget: int, layout: FileLayout) -> pa.Table:
    """Take all of a small file, or else spans from the first row to the last."""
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


_FILES_AT_A_TIME = 64


def plan_text(sources: list[Source], request: Request) -> Plan:
    layouts = _matched(_layouts(sources, request))
    if not layouts:
        raise InputError(f"{sources[0].name} is empty.")
    sources = [layout.records.text.source for layout in layouts]
    names = list(filter(None, layouts[0].names))
    declared = under_own_names(request.kinds, names)
    blanks = {
        name: tuple(spell(code) for code in values if not len(numeric_codes([code])))
        for name, values in under_own_names(request.codes, names).items()
    }

    survey = TypeSurvey(names, blanks, [name for name in declared if "date" in declared[name]])
    budget = budget_for(len(layouts), len(names))
    complete = all(is_complete(layout, budget) for layout in layouts)
    for first in range(0, len(layouts), _FILES_AT_A_TIME):
        survey.add(sample_all(layouts[first : first + _FILES_AT_A_TIME], names, budget))
    if complete and not survey.rows:
        raise NoRows(f"{sources[0].name} has a header but no rows.")

    columns, seen = {}, survey.evidence()
    for name, evidence in seen.items():
        fixed = declared.get(name, "id") != "id"
        kind = declared[name] if fixed else choose_kind(name, evidence, complete, name in declared)
        columns[name] = Format(kind, declared=fixed, blanks=blanks.get(name, ()))
        if kind == "text" and name not in declared:
            remark(*note_on_text(name, evidence))
    for name, clues in survey.date_clues.items():
        columns[name] = replace(columns[name], last_year=clues.last_year())
        remark(clues.century_note(name))
    remark(*note_on_errors(seen, complete))

    marks = [request.decimal or ("." if format_of(s).as_csv else None) for s in sources]
    formats = choose_formats(columns, survey, marks, [layout.sep for layout in layouts])
    size = sum(layout.records.size for layout in layouts)
    pieces = [
        Piece(records.text.source, end - start, end - start, (file, start, end))
        for file in map(partial(DelimitedFile, input_bytes=size), layouts, formats)
        for records in [file.layout.records]
        for start, end in records.text.ranges(records.start, records.end, request.blocksize)
    ]
    dtypes = {name: DTYPES[form.kind] for name, form in columns.items()}
    percents = [n for n in names if Trait.PERCENT in seen[n].traits and columns[n].kind != "text"]
    return Plan(dtypes, sources, pieces, partial(read_ranges, dtypes), percents=percents)


def _layouts(sources: list[Source], request: Request) -> list[FileLayout]:
    """Find the layouts of the files that hold anything."""
    separators: dict[str, str] = {}

    def look(source: Source) -> FileLayout | None:
        sep = request.sep or ("," if format_of(source).as_csv else None)
        text = open_text(source, request.encoding, request.decimal or ".")
        return find_layout(text, sep, request.header, separators)

    return [layout for layout in map_sources(look, sources, sources) if layout]


def _matched(layouts: list[FileLayout]) -> list[FileLayout]:
    """Name each file's columns as the first file names them."""
    if not layouts:
        return []
    sources = [layout.records.text.source for layout in layouts]
    matched = match_files(sources, [filter(None, layout.names) for layout in layouts])
    renamed: dict[tuple[str | None, ...], tuple[str | None, ...]] = {}
    for layout, own_names in zip(layouts, matched, strict=True):
        if layout.names not in renamed:
            shared = {own: name for name, own in own_names.items()}
            renamed[layout.names] = tuple(shared.get(own or "") for own in layout.names)
    return [replace(layout, names=renamed[layout.names]) for layout in layouts]
