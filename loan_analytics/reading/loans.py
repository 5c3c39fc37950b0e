"""`read_loans`: plan the blocks of all files under one set of columns and types."""

from dataclasses import replace
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd

from loan_analytics.cluster.origins import Origin
from loan_analytics.core.columns import LABELS, READING
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import collect_notes, pass_on
from loan_analytics.core.options import taking
from loan_analytics.core.special_codes import blank_out
from loan_analytics.reading.cells import to_frame
from loan_analytics.reading.databases import open_query
from loan_analytics.reading.delimited.inference import declared_kind
from loan_analytics.reading.delimited.planning import plan_text
from loan_analytics.reading.finding import find_sources
from loan_analytics.reading.formats import TABLE_ENDINGS, format_of
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.reading.plain_text import encoding_named
from loan_analytics.reading.plan import Plan, Request, block_bytes, by_column, lazy_frame
from loan_analytics.reading.sources import Source, map_sources
from loan_analytics.reading.typed import TypedFile, plan_typed


@taking(ReadingOptions)
def read_loans(paths: Any, options: ReadingOptions) -> dd.DataFrame:
    """Read CSV, Parquet, Arrow, Excel, SAS, Stata, SPSS, Delta or a query as a lazy dask DataFrame.

    Parameters
    ----------
    paths : str, path or list of those
        A file, folder, glob or fsspec URL. With `query`, a database's URL, such as
        ``postgresql://user@host/db``, ``mysql://user@host/db`` or ``sqlite:///file``.
    {options}

    Returns
    -------
    dask.dataframe.DataFrame
        Its index is unique and increasing, but skips ahead between partitions. Title and total
        lines are skipped, with a warning.

    Examples
    --------
    >>> loans = read_loans("loans/*.csv", dtypes={"branch": "text"})  # doctest: +SKIP
    >>> loans = read_loans("sqlite:///book.db", query="SELECT * FROM loans")  # doctest: +SKIP
    """
    return read_table(paths, options)


def read_table(
    paths: Any,
    options: ReadingOptions,
    dtypes: dict[str, str] | None = None,
    special_codes: dict[str, list[str]] | None = None,
) -> dd.DataFrame:
    """`dtypes` and `special_codes` are those that a job needs. The user's own come first."""
    own_dtypes = options.dtypes
    options = replace(
        options,
        dtypes=(dtypes or {}) | options.dtypes,
        special_codes=(special_codes or {}) | options.special_codes,
    )
    request = _checked(options)
    with collect_notes() as notes:
        if options.query is None:
            plan = _plan(find_sources(paths, options.storage_options, TABLE_ENDINGS), request)
        else:
            plan = plan_typed(open_query(paths, options.query, request.blocksize), request)
    pass_on(notes)
    meta = to_frame(dict.fromkeys(plan.dtypes, ()), plan.dtypes, 0)
    if codes := by_column(request.codes, plan.dtypes):
        meta = blank_out(meta, codes)
        plan = plan._replace(read=partial(_without_codes, plan.read, codes))
    used = {"sep": request.sep, "decimal": request.decimal, "encoding": options.encoding}
    if options.query is not None:
        used["query"] = str(options.query)
    origin = {
        "files": [{"name": source.name, "bytes": source.size} for source in plan.sources],
        "paths": [source.path for source in plan.sources if source.is_local],
        "notes": list(notes),  # for a job that takes the frame later
        "options": used
        | {"header": request.header, "dtypes": {n: request.kinds[n] for n in own_dtypes}},
    }
    if plan.labels:
        origin[LABELS] = plan.labels
    meta.attrs = {READING: Origin(meta.attrs.get(READING, {}) | origin)}
    return lazy_frame(plan, meta, request.blocksize)


def _checked(options: ReadingOptions) -> Request:
    sep, decimal, header = options.sep, options.decimal, options.header
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
        raise InputError(f"sep must be one character, such as ';', not {sep!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}.")
    if type(header) is int and header == 0:  # as pandas spells it
        header = True
    if not (header in (True, False, None, "infer") or isinstance(header, list | tuple)):
        raise InputError(f"header must be True, False or a list of names, not {header!r}.")
    kinds = {name: declared_kind(name, dtype) for name, dtype in (options.dtypes or {}).items()}
    size, encoding = block_bytes(options.blocksize), encoding_named(options.encoding)
    return Request(size, encoding, sep, decimal, header, kinds, options.special_codes or {})


def _plan(sources: list[Source], request: Request) -> Plan:
    filled = [source for source in sources if source.size or source.is_folder]
    formats = [format_of(source) for source in filled]
    typed = next((form for form in formats if form.open), None)
    if typed is None:
        return plan_text(filled or sources, request)
    if text := [source for source, form in zip(filled, formats, strict=True) if not form.open]:
        raise InputError(
            f"The input mixes {typed.name} and text files, such as {text[0].name}. Read each kind "
            "by itself."
        )
    files = [
        file for opened in map_sources(partial(_open, request), filled, filled) for file in opened
    ]
    if not files:
        raise InputError(f"{sources[0].name} is empty.")
    return plan_typed(files, request)


def _open(request: Request, source: Source) -> list[TypedFile]:
    opener = format_of(source).open
    return opener(source, request) if opener else []


def _without_codes(
    read: Any, codes: dict[str, list[Any]], parts: list[Any], columns: list[str]
) -> pd.DataFrame:
    return blank_out(read(parts, columns), codes)
