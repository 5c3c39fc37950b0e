"""Turn paths, globs, folders and URLs into a list of files."""

import os
import re
from dataclasses import dataclass
from typing import Any

import fsspec
from dask.utils import natural_sort_key, parse_bytes

from loan_analytics.columns import as_list
from loan_analytics.errors import InputError, listing, nearest

_PARQUET = (".parquet", ".parq", ".pq")
_TABLES = (".csv", ".tsv", ".txt", ".data", ".gz", ".bz2", ".xz", ".zip", ".xlsx", *_PARQUET)
_MEMBER = re.compile(r"(?:zip|sheet)://(.+?)::(.+)")
_SECRETS = re.compile(r"(?<=://)[^/@]*@|(?<=[^/])\?.*=.*")


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    filesystem: Any
    path: str
    size: int
    version: str  # changes when the file does
    member: str | None  # of a zip archive or a workbook
    root_length: int  # how much of the path the user wrote out

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.path.partition("?")[0])[1].lower()

    @property
    def is_parquet(self) -> bool:
        return self.suffix in _PARQUET

    def open(self) -> Any:
        try:
            return self.filesystem.open(self.path, "rb")
        except FileNotFoundError:
            raise InputError(
                f"{self.name} has gone, or a worker cannot see it. On a cluster, every worker "
                "needs the input at the same path or URL."
            ) from None
        except PermissionError:
            raise InputError(f"Cannot read {self.name}: permission denied.") from None


def find_sources(
    paths: Any, storage_options: dict[str, Any] | None, notes: list[str]
) -> list[Source]:
    urls = as_list(paths)
    if not urls or not all(isinstance(url, str | os.PathLike) for url in urls):
        raise InputError("Give the path or URL of a file or folder, a glob, or a list of them.")
    return [
        source for url in urls for source in _expand(os.fspath(url), storage_options or {}, notes)
    ]


def block_bytes(blocksize: int | str | None) -> int:
    try:
        size = 2**62 if blocksize is None else parse_bytes(blocksize)
    except (ValueError, AttributeError):
        size = 0
    if size < 1:
        raise InputError(f"blocksize must be a size such as '32MB', not {blocksize!r}.")
    return size


def _expand(url: str, storage_options: dict[str, Any], notes: list[str]) -> list[Source]:
    member = None
    if chained := _MEMBER.fullmatch(url):
        member, url = chained.groups()
    shown = _SECRETS.sub("", url) if "://" in url else url
    try:
        filesystem, path = fsspec.core.url_to_fs(url, **storage_options)
        filesystem.invalidate_cache()
        if filesystem.isfile(path):
            found = {path: filesystem.info(path)}
        elif filesystem.isdir(path):
            found = _tables_in(filesystem, path, shown, notes)
        else:
            found = filesystem.glob(path, detail=True)
    except Exception as error:  # each storage library has errors of its own
        raise InputError(f"Cannot open {shown}: {error}") from error
    files = sorted((name for name in found if found[name]["type"] != "directory"), key=_order)
    if not files:
        raise InputError(_nothing_at(filesystem, path, shown))
    return [
        Source(
            name=shown if name == path else name,
            filesystem=filesystem,
            path=name,
            size=found[name]["size"],
            version=str([found[name].get(key) for key in ("size", "mtime", "ETag", "created")]),
            member=member,
            root_length=len(
                name if name == path else re.split(r"/[^/]*[*?\[]", path)[0].rstrip("/")
            ),
        )
        for name in files
    ]


def _order(name: str) -> Any:
    return natural_sort_key(name), name


def _tables_in(filesystem: Any, folder: str, shown: str, notes: list[str]) -> dict[str, Any]:
    visible = {
        name: details
        for name, details in filesystem.find(folder, detail=True).items()
        if not re.search(r"/[._~]", name[len(folder.rstrip("/")) :])
    }
    others = [name for name in visible if not name.lower().endswith(_TABLES)]
    if others:
        names = listing(map(os.path.basename, others))
        notes.append(f"{shown}: skipped files that are no tables: {names}.")
    return {name: visible[name] for name in visible.keys() - others}


def _nothing_at(filesystem: Any, path: str, shown: str) -> str:
    if filesystem.isdir(path):
        return f"The folder {shown} holds no CSV, Parquet or Excel file."
    folder, name = os.path.split(path)
    siblings = os.listdir(folder) if os.path.isdir(folder) else []
    return f"No such file: {shown}.{nearest(name, siblings)}"
