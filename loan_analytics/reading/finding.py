"""Turn paths, globs, folders and URLs into a list of files."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import fsspec
from dask.utils import natural_sort_key

from loan_analytics.core.columns import as_list
from loan_analytics.core.errors import InputError, listing, nearest
from loan_analytics.core.notes import remark
from loan_analytics.core.overwriting import will_read
from loan_analytics.core.progress import step
from loan_analytics.reading.copies import Copy, Scratch
from loan_analytics.reading.formats import FOLDER_FORMATS, wanted_in_folder
from loan_analytics.reading.sources import Source, version_of
from loan_analytics.reading.urls import DatabaseUrl

_MEMBER = re.compile(r"(?:zip|sheet)://(.+?)::(.+)")
_SECRETS = re.compile(r"(?<=://)[^/@]*@|(?<=[^/])\?.*=.*")
_HIDDEN = re.compile(r"[.~]|_[^=]*$")  # _year=2015 is a column's folder
_DATA_FOLDERS = re.compile(r"(/data)?(/[^/=]+=[^/]*)*$")


def find_sources(
    paths: Any, storage_options: dict[str, Any] | None, endings: Collection[str]
) -> list[Source]:
    """In a folder, only files with these endings count."""
    urls = as_list(paths)
    if not urls or not all(isinstance(url, str | os.PathLike) for url in urls):
        raise InputError("Give the path or URL of a file or folder, a glob, or a list of them.")
    scratch = Scratch()
    sources = [
        source
        for url in urls
        for source in _expand(os.fspath(url), storage_options or {}, endings, scratch)
    ]
    will_read(*(source.path for source in sources if source.is_local))
    return sources


def _expand(
    url: str, options: dict[str, Any], endings: Collection[str], scratch: Scratch
) -> list[Source]:
    if database := DatabaseUrl.parse(url):
        raise InputError(f"{database} is a database. Say what to read with a query (--query).")
    member = None
    if chained := _MEMBER.fullmatch(url):
        member, url = chained.groups()
    shown = _SECRETS.sub("", url) if "://" in url else url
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
    wanted = wanted_in_folder({_ending(name) for name in visible}.intersection(endings))
    others = [name for name in visible if _ending(name) not in wanted]
    if others:
        names = listing(map(os.path.basename, others))
        if len(others) == len(visible):
            raise InputError(f"The folder {shown} holds no file of a kind that is read: {names}.")
        remark(f"{shown}: skipped files of other kinds: {names}.")
    return {name: visible[name] for name in visible.keys() - others}


def _matches(filesystem: Any, glob: str, root: str, endings: Collection[str]) -> dict[str, Any]:
    """As in a shell, a wildcard does not stand for the start of a hidden name."""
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
    """What shows that the folder is one table, with a log of the files that count."""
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
    """Whether this is a web server that ignores a request for a range."""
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
