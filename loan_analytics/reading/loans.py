"""`read_loans`: plan the blocks of all files under one set of columns and types."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import dask.dataframe as dd
import fsspec
import pandas as pd
from dask.utils import natural_sort_key

from loan_analytics.cluster.dask_internals import Origin
from loan_analytics.core.columns import LABELS, ORIGIN, as_list
from loan_analytics.core.errors import InputError, listing, nearest
from loan_analytics.core.notes import collect_notes, pass_on, remark, warn
from loan_analytics.core.options import taking
from loan_analytics.core.overwriting import will_read
from loan_analytics.core.progress import step
from loan_analytics.core.urls import is_url, public_url
from loan_analytics.core.values import blank_out, without_words, words_of
from loan_analytics.reading.cells import to_frame
from loan_analytics.reading.databases import open_query
from loan_analytics.reading.delimited.planning import declared_kind, plan_text
from loan_analytics.reading.formats import (
    FOLDER_FORMATS,
    TABLE_ENDINGS,
    format_of,
)
from loan_analytics.reading.options import DatabaseUrl, ReadingOptions
from loan_analytics.reading.plain_text import encoding_named
from loan_analytics.reading.sources import (
    Copy,
    Plan,
    Request,
    Scratch,
    Source,
    block_bytes,
    lazy_frame,
    map_sources,
    under_own_names,
    version_of,
)
from loan_analytics.reading.typed import TypedFile, plan_typed

# Turn paths, globs, folders and URLs into a list of files.

_MEMBER = re.compile(r"(?:zip|sheet)://(.+?)::(.+)")
_HIDDEN = re.compile(r"[.~]|_[^=]*$")  # _year=2015 is a column's folder
_DATA_FOLDERS = re.compile(r"(/data)?(/[^/=]+=[^/]*)*$")


def find_sources(
    paths: Any, storage_options: dict[str, Any] | None, endings: Collection[str]
) -> list[Source]:
    """List the files behind the paths. In a folder, only those with these endings count."""
    urls = as_list(paths)
    if not urls or not all(isinstance(url, str | os.PathLike) for url in urls):
        raise InputError("Give the path or URL of a file or folder, a glob, or a list of them.")
    scratch = Scratch()
    sources = [
        source
        for url in urls
        for source in _expand(os.fspath(url), storage_options or {}, endings, scratch)
    ]
    will_read(*(source.location for source in sources))
    return sources


def _expand(
    url: str, options: dict[str, Any], endings: Collection[str], scratch: Scratch
) -> list[Source]:
    if database := DatabaseUrl.parse(url):
        raise InputError(f"{database} is a database. Say what to read with a `query`.")
    member = None
    if chained := _MEMBER.fullmatch(url):
        member, url = chained.groups()
    shown = public_url(url) if is_url(url) else url
    try:
        filesystem, path = fsspec.core.url_to_fs(url, **options)
        filesystem.invalidate_cache()
        root = re.split(r"/[^/]*[*?\[]", path)[0].rstrip("/")
        found: dict[str, Any]
        if filesystem.isfile(path):
            root, found = path, {path: {}}
        elif not filesystem.isdir(path):
            found = _matches(filesystem, path, root, endings)
        elif marker := _marker_in(filesystem, path):
            return [Source(shown, filesystem, path, marker, 0, {}, None, len(path), scratch)]
        else:
            root = path.rstrip("/")
            found = _files_in(filesystem, root, shown, endings)
        if not found:
            raise InputError(_nothing_at(filesystem, path, shown))
        if path not in found:
            _refuse_parts_of_tables(filesystem, found)
        sources = []
        for name in sorted(found, key=lambda name: (natural_sort_key(name), name)):
            # Apart from its ETag, a listing may spell a file's details in another way.
            version = version_of(found[name] if "ETag" in found[name] else filesystem.info(name))
            source = Source(
                shown if name == path else name, filesystem, name, _ending(name), version["size"],
                version, member, len(root), scratch,
            )  # fmt: skip
            sources.append(_downloaded(source) if _comes_whole(source) else source)
        return sources
    except InputError:
        raise
    except Exception as error:  # each storage library has errors of its own
        raise InputError(f"Cannot open {shown}: {error}") from error


def _ending(path: str) -> str:
    return os.path.splitext(path.partition("?")[0] if "://" in path else path)[1].lower()


def _files_in(filesystem: Any, folder: str, shown: str, endings: Collection[str]) -> dict[str, Any]:
    visible = {
        name: details
        for name, details in filesystem.find(folder, detail=True).items()
        if not any(map(_HIDDEN.match, name[len(folder) :].split("/")))
    }
    others = [name for name in visible if _ending(name) not in endings]
    if others:
        names = listing(map(os.path.basename, others))
        if len(others) == len(visible):
            raise InputError(f"The folder {shown} holds no file of a kind that is read: {names}.")
        remark(f"{shown}: skipped files of other kinds: {names}.")
    return {name: visible[name] for name in visible.keys() - others}


def _matches(filesystem: Any, glob: str, root: str, endings: Collection[str]) -> dict[str, Any]:
    """Expand a glob. As in a shell, a wildcard does not stand for the start of a hidden name."""
    spelt = [part for part in glob[len(root) :].split("/") if _HIDDEN.match(part)]

    def is_hidden(name: str) -> bool:
        parts = name[len(root) :].split("/")
        if parts[-1].startswith("_") and _ending(name) in endings:
            parts.pop()  # a table, unlike _SUCCESS
        return any(
            _HIDDEN.match(part) and not any(fnmatchcase(part, pattern) for pattern in spelt)
            for part in parts
        )

    return {
        name: details
        for name, details in filesystem.glob(glob, detail=True).items()
        if details["type"] != "directory" and not is_hidden(name)
    }


def _marker_in(filesystem: Any, folder: str) -> str | None:
    """Find what shows that the folder is one table, with a log of the files that count."""
    for marker in FOLDER_FORMATS:
        look = filesystem.glob if "*" in marker else filesystem.exists
        try:
            if look(posixpath.join(folder, marker)):
                return marker
        except OSError:
            continue  # such as a folder above those that the user may list
    return None


def _refuse_parts_of_tables(filesystem: Any, files: Collection[str]) -> None:
    folders = {posixpath.dirname(name) for name in files if _ending(name) == ".parquet"}
    tops = {_DATA_FOLDERS.sub(kept, folder, count=1) for folder in folders for kept in ("", r"\1")}
    for folder in sorted(tops):
        if marker := _marker_in(filesystem, folder):
            raise InputError(
                f"{folder} is {FOLDER_FORMATS[marker].name}, whose log says which of its files "
                "count. Give that folder itself."
            )


def _nothing_at(filesystem: Any, path: str, shown: str) -> str:
    if filesystem.isdir(path):
        return f"The folder {shown} holds no CSV, Parquet or Excel file."
    folder, name = os.path.split(path)
    siblings = os.listdir(folder) if os.path.isdir(folder) else []
    return f"No such file: {shown}.{nearest(name, siblings)}"


def _comes_whole(source: Source) -> bool:
    """Tell whether this is a web server that ignores a request for a range."""
    if not source.path.startswith(("http://", "https://")):
        return False
    if not source.size:
        return True
    headers = source.filesystem.kwargs.get("headers", {}) | {"Range": "bytes=0-0"}
    with source.filesystem.open(source.path, block_size=0, headers=headers) as reply:
        return len(reply.read(2) + reply.read(1)) > 1


def _downloaded(source: Source) -> Source:
    with step(f"Downloading {source.name}"):
        fetch = partial(_stream, source.filesystem, source.path, source.name)
        copy = Copy.create(source.name, fetch, source.scratch)
    version = {"size": copy.extent.size, "checksum": copy.extent.checksum}
    return replace(source, size=copy.extent.size, version=version, download=copy)


def _stream(filesystem: Any, url: str, name: str) -> Iterator[bytes]:
    try:
        with filesystem.open(url, block_size=0) as reply:
            yield from iter(lambda: reply.read(2**20), b"")
    except Exception as error:
        raise InputError(f"Cannot download {name}: {error}") from error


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
        lines are skipped, with a note.

    Examples
    --------
    >>> loans = read_loans("loans/*.csv", dtypes={"branch": "text"})  # doctest: +SKIP
    >>> loans = read_loans("sqlite:///book.db", query="SELECT * FROM loans")  # doctest: +SKIP
    """
    words = words_of(options.special_codes)
    if numbers := without_words(options.special_codes, words):
        warn(
            f"The special codes of {listing(numbers)} are numbers, and stay as they are: a model "
            "must see them, to know them when it scores. Give `special_codes` to the model, the "
            "study or the history.",
            code="codes-belong-to-models",
        )
    return read_table(paths, options.changed(special_codes=words))


def read_table(
    paths: Any,
    options: ReadingOptions,
    dtypes: dict[str, str] | None = None,
    special_codes: dict[str, list[str]] | None = None,
) -> dd.DataFrame:
    """Read with the types and the blank codes that a job needs. The user's own come first."""
    own_dtypes, own_codes = options.dtypes, options.special_codes
    options = options.changed(
        dtypes={**(dtypes or {}), **options.dtypes},
        special_codes={**(special_codes or {}), **options.special_codes},
    )
    request = _checked(options)
    with collect_notes() as notes:
        if options.query is None:
            plan = _plan(find_sources(paths, options.storage_options, TABLE_ENDINGS), request)
        else:
            plan = plan_typed(open_query(paths, options.query, request.blocksize), request)
    pass_on(notes)
    meta = to_frame(dict.fromkeys(plan.dtypes, ()), plan.dtypes, 0)
    if codes := under_own_names(request.codes, plan.dtypes):
        meta = blank_out(meta, codes)
        plan = plan._replace(read=partial(_without_codes, plan.read, codes))
    used = {"sep": request.sep, "decimal": request.decimal, "encoding": options.encoding}
    if options.query is not None:
        used["query"] = str(options.query)
    origin: dict[str, Any] = {
        "files": [{"name": source.name, "bytes": source.size} for source in plan.sources],
        "read": [source.location for source in plan.sources if source.filesystem],
        "paths": [source.path for source in plan.sources if source.is_local],
        "notes": list(notes),  # for a job that takes the frame later
        "options": used
        | {"header": request.header, "dtypes": {n: request.kinds[n] for n in own_dtypes}},
    }
    if own_codes:
        origin["options"]["special_codes"] = own_codes
    if plan.percents:
        origin["percents"] = list(plan.percents)
    if plan.labels:
        origin[LABELS] = plan.labels
    meta.attrs = {ORIGIN: Origin(origin)}
    return lazy_frame(plan, meta, request.blocksize)


def _checked(options: ReadingOptions) -> Request:
    kinds = {name: declared_kind(name, dtype) for name, dtype in options.dtypes.items()}
    size, encoding = block_bytes(options.blocksize), encoding_named(options.encoding)
    codes = dict(options.special_codes)
    return Request(size, encoding, options.sep, options.decimal, options.header, kinds, codes)


def _plan(sources: list[Source], request: Request) -> Plan:
    filled = [source for source in sources if source.size or source.is_folder]
    formats = [format_of(source) for source in filled]
    typed = next((form for form in formats if form.open), None)
    if typed is None:
        return plan_text(filled or sources, request)
    if text := [source for source, form in zip(filled, formats, strict=True) if not form.open]:
        raise InputError(
            f"The input mixes {typed.name}, {filled[formats.index(typed)].name}, with text files "
            f"such as {text[0].name}. Read each kind by itself, as with a pattern like *.csv."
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
