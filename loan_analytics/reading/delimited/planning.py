"""Plan the blocks of text files under one set of columns and types."""

from dataclasses import replace
from functools import partial

from loan_analytics.core.errors import InputError, NoRows
from loan_analytics.core.notes import remark
from loan_analytics.core.numbers import numeric_codes
from loan_analytics.core.values import spell
from loan_analytics.reading.cells import DTYPES, Format
from loan_analytics.reading.delimited.evidence import Survey
from loan_analytics.reading.delimited.inference import (
    choose_formats,
    choose_kind,
    note_on_errors,
    note_on_text,
)
from loan_analytics.reading.delimited.layout import FileLayout, find_layout
from loan_analytics.reading.delimited.parsing import DelimitedFile, read_ranges
from loan_analytics.reading.delimited.sampling import budget_for, is_complete, sample_all
from loan_analytics.reading.formats import format_of
from loan_analytics.reading.plain_text import open_text
from loan_analytics.reading.plan import Piece, Plan, Request, by_column, match_files
from loan_analytics.reading.sources import Source, map_sources

_FILES_AT_A_TIME = 64


def plan_text(sources: list[Source], request: Request) -> Plan:
    layouts = _matched(_layouts(sources, request))
    if not layouts:
        raise InputError(f"{sources[0].name} is empty.")
    sources = [layout.records.text.source for layout in layouts]
    names = list(filter(None, layouts[0].names))
    declared = by_column(request.kinds, names)
    blanks = {
        name: tuple(spell(code) for code in values if not len(numeric_codes([code])))
        for name, values in by_column(request.codes, names).items()
    }

    survey = Survey(names, blanks, [name for name in declared if "date" in declared[name]])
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
    return Plan(dtypes, sources, pieces, partial(read_ranges, dtypes))


def _layouts(sources: list[Source], request: Request) -> list[FileLayout]:
    """Of the files that hold anything."""
    separators: dict[str, str] = {}

    def look(source: Source) -> FileLayout | None:
        sep = request.sep or ("," if format_of(source).as_csv else None)
        text = open_text(source, request.encoding, request.decimal or ".")
        return find_layout(text, sep, request.header, separators)

    return [layout for layout in map_sources(look, sources, sources) if layout]


def _matched(layouts: list[FileLayout]) -> list[FileLayout]:
    """With the columns named as the first file names them."""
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
