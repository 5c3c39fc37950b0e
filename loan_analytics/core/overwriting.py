"""What a job may replace: its own kind of results, and never a file that it reads.

Readers call `will_read`, and `output.py` calls `check_file` and `check_folder` before it writes. A
command calls those two first thing as well, so that it is refused before any work.
"""

import json
import os
import re
import zlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.urls import is_remote, is_url, place

PathLike = str | os.PathLike[str]

# In a folder of results: for each kind of job, the files that it wrote there, with their checksums.
RECORD = ".loan-analytics.json"
UNFINISHED = -1  # the checksum of a file that a job was about to replace when it stopped
INCOMPLETE = "INCOMPLETE.parquet"  # in a folder of parts, it stops any reader until all are there
CONFIG, SUMMARY, REPORT = "config.toml", "summary.json", "report.html"
# Results that the next job into their folder may read, since it writes their contents back.
_FED_BACK = (CONFIG, "bayes.model")
_HEAD_BYTES = 2**24


class FileKind(NamedTuple):
    """A kind of result that is a single file."""

    name: str  # such as "a saved model"
    recognises: Callable[[Path], bool]
    may_be_parts: bool = False  # in an object store, the workers write it as a folder of parts


@dataclass
class JobFiles:
    read: set[str] = field(default_factory=set)
    replaced: set[Path] = field(default_factory=set)
    planned: dict[str, str] = field(default_factory=dict)  # each output, and what it is to hold


_current: ContextVar[JobFiles | None] = ContextVar("job_files", default=None)


@contextmanager
def job_files() -> Iterator[JobFiles]:
    """Keep track of the block's files, along with those of any such block around it."""
    files = _current.get() or JobFiles()
    token = _current.set(files)
    try:
        yield files
    finally:
        _current.reset(token)


def will_read(*paths: PathLike) -> None:
    with job_files() as files:
        files.read.update(map(_full_name, paths))
        _refuse_inputs(files.replaced, paths)


def check_file(path: PathLike, kind: FileKind) -> None:
    """Refuse to write a file in place of anything but an earlier one of its kind."""
    path = place(path)
    if path.is_dir() and not (is_remote(path) and kind.may_be_parts):
        raise InputError(f"{path} is a folder. Give the name of a file.")
    _will_write([path], kind.name, replaced=[path])
    if path.exists() and not _is_empty_or(kind, path):
        raise InputError(
            f"That would overwrite {path}, which is not {kind.name}. Choose another name, or move "
            "it away."
        )


def check_folder(folder: PathLike, job: str, names: Collection[str]) -> list[str]:
    """Refuse to write `names` in place of other files than `job`'s earlier ones, and give those."""
    folder = place(folder)
    check_writable(folder)
    checksums = _record(folder).get(job, {})
    own = [name for name in checksums if _is_own(folder / name, checksums[name])]
    replaced = [folder / name for name in own if name not in _FED_BACK]
    _will_write([folder / name for name in names], f"the results in {folder}", replaced)
    if foreign := [name for name in names if name not in own and exists(folder / name)]:
        raise InputError(
            f"The results would replace {listing(foreign)} in {folder}: files that this kind of "
            f"job did not write, or that were changed since. Choose another folder, such as "
            f"{folder / job}, or move them away."
        )
    return own


def unread_edits(folder: Path, job: str) -> list[str]:
    """List the job's configs in the folder that were edited, and that it has not read now."""
    with job_files() as files:
        read = set(map(_identity, files.read))
    return [
        name
        for name, written in _record(folder).get(job, {}).items()
        if name.endswith(".toml") and (path := folder / name).is_file()
        if written not in (UNFINISHED, checksum_of(path)) and _identity(path) not in read
    ]


def exists(path: Path) -> bool:
    return path.exists() if is_remote(path) else os.path.lexists(path)


def _full_name(path: PathLike) -> str:
    name = re.sub("^(file|local)://", "", str(path))
    return name if is_url(name) else os.path.realpath(name)


def check_writable(folder: Path) -> None:
    if is_remote(folder):  # whose server will say
        return
    existing = next(path for path in (folder, *folder.parents) if exists(path))
    if not existing.is_dir():
        raise InputError(f"Cannot write into {folder}: {existing} is a file. Choose a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write into {folder}: permission denied. Choose another place.")


def record_text(folder: Path, job: str, checksums: dict[str, int]) -> str:
    return json.dumps(_record(folder) | {job: checksums}, indent=2, sort_keys=True) + "\n"


def checksum_of(path: Any) -> int:
    if is_remote(path):  # the store's own, which needs no download
        return path.fs.checksum(path.path)
    found = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            found = zlib.crc32(chunk, found)
    return found


def holds(path: Path, *marks: bytes) -> bool:
    """Tell whether the start of a file has all of these in it."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return all(mark in head for mark in marks)


def _will_write(paths: list[Path], what: str, replaced: list[Path]) -> None:
    for folder in {path.parent for path in paths}:
        check_writable(folder)
    with job_files() as files:
        _refuse_inputs([*replaced, *(p for p in paths if p.name not in _FED_BACK)], files.read)
        files.replaced.update(replaced)
        for path in paths:
            real = Path(_full_name(path))
            for other, its in files.planned.items():
                if its != what and Path(other).is_relative_to(real):
                    taken = "a file" if Path(other) == real else "a folder"
                    raise InputError(f"{path} is {taken} for {its}. Choose another name.")
            files.planned[str(real)] = what


def _refuse_inputs(outputs: Iterable[Path], inputs: Iterable[PathLike]) -> None:
    """Refuse to write over an input, whatever links and spellings lead to it."""
    at_stake = {_identity(path): path for path in outputs}
    at_stake.pop(None, None)
    for each in inputs if at_stake else ():
        if path := at_stake.get(_identity(each)):
            raise InputError(
                f"The results would overwrite or remove the input {path}. Choose another place."
            )


def _identity(path: PathLike) -> Hashable:
    if is_url(name := _full_name(path)):
        return name
    with suppress(OSError):
        found = os.stat(name)
        return found.st_dev, found.st_ino
    return None


def _is_empty_or(kind: FileKind, path: Path) -> bool:
    with suppress(OSError, ValueError):
        if path.is_dir():
            return (path / INCOMPLETE).exists() or all(map(kind.recognises, path.iterdir()))
        return path.is_file() and (not path.stat().st_size or kind.recognises(path))
    return False


def _is_own(path: Path, checksum: int) -> bool:
    """Tell whether a file is as we wrote it, or is meant to be edited or saved again."""
    if not path.is_file():
        return False
    return path.suffix in (".toml", ".model") or checksum in (UNFINISHED, checksum_of(path))


def _record(folder: Path) -> dict[str, dict[str, int]]:
    """Read the folder's record, without any name that leads out of the folder."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        return {
            job: {n: own[n] for n in own if not Path(n).is_absolute() and ".." not in Path(n).parts}
            for job, own in json.loads((folder / RECORD).read_bytes()).items()
        }
    return {}
