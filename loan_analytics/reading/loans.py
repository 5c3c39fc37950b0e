"""`read_loans`: plan the blocks of all files under one set of columns and types."""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask.dataframe as dd
import pandas as pd

from loan_analytics.cluster.partitions import from_blocks
from loan_analytics.columns import READING, as_list, find_column, match_column
from loan_analytics.errors import InputError, InputWarning, listing
from loan_analytics.reading.cells import DTYPES
from loan_analytics.reading.delimited.inference import (
    choose_formats,
    choose_kind,
    declared_kind,
    doubt_about_text,
    examine,
)
from loan_analytics.reading.delimited.layout import MAX_COLUMNS, Layout, find_layout
from loan_analytics.reading.delimited.parsing import DelimitedFile, sample
from loan_analytics.reading.parquet import common_dtype, open_parquet
from loan_analytics.reading.plain_text import open_text
from loan_analytics.reading.sources import Source, block_bytes, find_sources
from loan_analytics.values.categories import spell
from loan_analytics.values.numbers import numeric_codes
from loan_analytics.values.special_codes import blank_out

_SAMPLE_BYTES = 2**20
_LEAST_SAMPLE_BYTES = 2**17  # per file


class _Plan(NamedTuple):
    dtypes: dict[str, Any]
    blocks: list[Callable[[list[str]], pd.DataFrame]]
    most_rows: list[int]  # that each block can hold


def read_loans(
    paths: Any,
    *,
    blocksize: int | str | None = "32MB",
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    header: Any = "infer",
    dtypes: dict[str, Any] | None = None,
    special_codes: dict[str, Any] | None = None,
    storage_options: dict[str, Any] | None = None,
) -> dd.DataFrame:
    """Read CSV, Parquet or Excel files as one lazy dask DataFrame.

    Parameters
    ----------
    paths : a file, folder, glob or fsspec URL, or a list of them.
    blocksize : the bytes of text in each partition.
    sep, decimal : the separator and the decimal mark, where the file does not show them.
    encoding : the text's encoding.
    header : True, False (or None) for none, or the names for a file that has none.
    dtypes : column to "text", "float", "int", "id", "date-dmy" or "date-mdy".
    special_codes : column to the value or values that mean "no value". They become blanks.
    storage_options : passed to fsspec.

    The index is unique and increasing, but skips ahead between partitions. Skipped title and
    total lines give a warning.
    """
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
        raise InputError(f"sep must be one character, such as ';', not {sep!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    if type(header) is int and header == 0:  # as pandas spells it
        header = True
    if not (header in (True, False, None, "infer") or isinstance(header, list | tuple)):
        raise InputError(f"header must be True, False or a list of names, not {header!r}.")
    size = block_bytes(blocksize)
    kinds = {name: declared_kind(name, dtype) for name, dtype in (dtypes or {}).items()}
    codes = {name: as_list(values) for name, values in (special_codes or {}).items()}
    notes: list[str] = []
    sources = find_sources(paths, storage_options, notes)

    if all(source.is_parquet for source in sources):
        plan = _plan_parquet(sources, size, kinds)
    elif any(source.is_parquet for source in sources):
        raise InputError("The input mixes Parquet and text files. Read each kind by itself.")
    else:
        layouts = [find_layout(open_text(each, encoding), sep, header, notes) for each in sources]
        plan = _plan_text(layouts, size, kinds, codes, decimal, notes)

    meta = pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in plan.dtypes.items()})
    blocks = plan.blocks
    if codes := _by_column(codes, plan.dtypes):
        meta = blank_out(meta, codes)
        blocks = [partial(_without_codes, block, codes) for block in blocks]
    files = [{"name": source.name, "bytes": source.size} for source in sources]
    options = {"sep": sep, "decimal": decimal, "encoding": encoding, "header": header}
    origin = {"files": files, "notes": notes, "options": options | {"dtypes": kinds}}
    meta.attrs = {READING: meta.attrs.get(READING, {}) | origin}
    for note in notes:
        warnings.warn(note, InputWarning, stacklevel=2)
    starts = list(accumulate((max(1, rows) for rows in plan.most_rows), initial=0))
    return from_blocks(blocks, meta, starts)


def _plan_text(
    layouts: list[Layout],
    blocksize: int,
    declared: dict[str, str],
    codes: dict[str, list[Any]],
    decimal: str | None,
    notes: list[str],
) -> _Plan:
    sources = [layout.records.text.source for layout in layouts]
    matched = _match_files(sources, [filter(None, layout.names) for layout in layouts])
    names = list(matched[0])
    for position, own_names in enumerate(matched):
        shared = {own: name for name, own in own_names.items()}
        renamed = tuple(shared.get(own or "") for own in layouts[position].names)
        layouts[position] = replace(layouts[position], names=renamed)
    declared = _by_column(declared, names)
    blanks = {
        name: tuple(spell(code) for code in values if not len(numeric_codes([code])))
        for name, values in _by_column(codes, names).items()
    }

    def look(layout: Layout) -> tuple[dict[str, Any], bool]:
        columns, complete = sample(layout, max(_SAMPLE_BYTES // len(layouts), _LEAST_SAMPLE_BYTES))
        return {name: examine(columns[name], blanks.get(name, ())) for name in names}, complete

    with ThreadPoolExecutor(4) as pool:
        evidence, complete = zip(*pool.map(look, layouts), strict=True)
    if all(complete) and not any(file[names[0]].rows for file in evidence):
        raise InputError(f"{sources[0].name} has a header but no rows.")
    ids = {name for name, kind in declared.items() if kind == "id"}
    fixed = declared.keys() - ids
    kinds = {
        name: declared[name]
        if name in fixed
        else choose_kind(name, [file[name] for file in evidence], all(complete), name in ids)
        for name in names
    }

    for name in names:
        if kinds[name] == "text" and name not in declared:
            notes += filter(None, [doubt_about_text(name, [file[name] for file in evidence])])

    plan = _Plan({name: DTYPES[kind] for name, kind in kinds.items()}, [], [])
    for layout, source, samples in zip(layouts, sources, evidence, strict=True):
        mark = decimal or ("." if source.suffix == ".xlsx" else None)
        formats = choose_formats(samples, kinds, fixed, blanks, mark, layout.sep)
        file, records = DelimitedFile(layout, formats), layout.records
        for start, end in records.text.ranges(records.start, records.end, blocksize):
            plan.blocks.append(partial(file.read, start, end))
            plan.most_rows.append(end - start)
    return plan


def _plan_parquet(sources: list[Source], blocksize: int, declared: dict[str, str]) -> _Plan:
    with ThreadPoolExecutor(4) as pool:
        files = list(pool.map(open_parquet, sources))
    matched = _match_files(sources, [file.types for file in files])
    declared = {n: kind for n, kind in _by_column(declared, matched[0]).items() if kind != "id"}
    dtypes = {
        name: DTYPES[declared[name]]
        if name in declared
        else common_dtype(name, files, [own_names[name] for own_names in matched])
        for name in matched[0]
    }
    plan = _Plan(dtypes, [], [])
    for file, own_names in zip(files, matched, strict=True):
        for groups in file.groups(blocksize):
            plan.blocks.append(partial(file.read, groups, own_names, dtypes, declared))
            plan.most_rows.append(sum(file.group_rows[group] for group in groups))
    return plan


def _match_files(sources: list[Source], headers: list[Iterable[str]]) -> list[dict[str, str]]:
    """For each file, the first file's column names mapped to its own."""
    names, *others = [list(header) for header in headers]
    if not 0 < len(names) <= MAX_COLUMNS:
        raise InputError(
            f"{sources[0].name} has {len(names):,} named columns, not 1 to {MAX_COLUMNS:,}."
        )
    matched = [dict(zip(names, names, strict=True))]
    for source, own in zip(sources[1:], others, strict=True):
        found: dict[str, Any] = matched[0]
        if set(own) != set(names):
            found = {name: match_column(own, name) for name in names}
        differences = {
            "lacks": [name for name in names if found[name] is None],
            "adds": sorted(set(own) - set(found.values())),
        }
        if any(differences.values()):
            how = " and ".join(f"{verb} {listing(c)}" for verb, c in differences.items() if c)
            raise InputError(
                f"Compared with {sources[0].name}, {source.name} {how}. Files that are read "
                "together need the same columns."
            )
        matched.append(found)
    return matched


def _by_column(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {find_column(names, name): value for name, value in options.items()}


def _without_codes(
    block: Callable[[list[str]], pd.DataFrame], codes: dict[str, list[Any]], columns: list[str]
) -> pd.DataFrame:
    return blank_out(block(columns), codes)
