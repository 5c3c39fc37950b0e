"""The model file: an uncompressed zip of one JSON document and the arrays that it points to.

Nothing in it is code, and nothing unpacks to more than the bytes that it takes on disk.
"""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from loan_analytics.core.errors import InputError
from loan_analytics.core.overwriting import FileKind, will_read

FORMAT = "loan_analytics model"
VERSION = 3

_DOCUMENT = "model.json"
_MOST_JSON_BYTES = 2**26
_FAULTS = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


class Newer(Exception):
    """What the file has that only a later release knows."""


def _is_model(path: Path) -> bool:
    with suppress(*_FAULTS), path.open("rb") as file, zipfile.ZipFile(file) as archive:
        return FORMAT.encode() in archive.open(_DOCUMENT).read(_MOST_JSON_BYTES)
    return False


MODEL_FILE = FileKind("a saved model", _is_model)


def write_archive(path: Path, model: dict[str, Any], written_by: str) -> None:
    """Write `model`: plain values, arrays, and iterators of arrays too large to hold at once."""
    with zipfile.ZipFile(path, "w") as archive:

        def store(array: np.ndarray) -> str:
            name = f"{len(archive.filelist)}.npy"
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), (1, 0), False)
            return name

        def plain(value: Any) -> Any:
            if isinstance(value, np.generic):
                return value.item()
            if isinstance(value, Iterator):
                return {"$parts": [store(part) for part in value]}
            if not isinstance(value, np.ndarray):
                raise InputError(f"A model file cannot hold a {type(value).__name__}.")
            if value.dtype.kind in "biufM":
                return {"$array": store(value)}
            blank = pd.isna(value)
            texts = [
                b"" if none else str(each).encode() for each, none in zip(value, blank, strict=True)
            ]
            lengths = np.where(blank, -1, [len(each) for each in texts]).astype(np.int32)
            return {"$texts": [store(np.frombuffer(b"".join(texts), np.uint8)), store(lengths)]}

        document = {"format": FORMAT, "version": VERSION, "written_by": written_by, "model": model}
        text = json.dumps(document, default=plain)
        if len(text) > _MOST_JSON_BYTES:
            raise InputError("The model's bins take more than the 64 MiB that a file may hold.")
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)


@contextmanager
def read_archive(path: Path) -> Iterator[tuple[dict[str, Any], int]]:
    """Give the model and its format version. Whatever goes wrong inside the block is damage."""
    if not path.is_file():
        raise InputError(f"No such model file: {path}.")
    will_read(path)
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
            packed = any(entry.compress_type != zipfile.ZIP_STORED for entry in entries)
            too_large = sum(entry.file_size for entry in entries) > path.stat().st_size
            if packed or too_large or archive.getinfo(_DOCUMENT).file_size > _MOST_JSON_BYTES:
                raise ValueError("it would unpack to more than its size")
            text = archive.read(_DOCUMENT)
            head = json.loads(text)
            if head["format"] != FORMAT:
                raise ValueError("it is another kind of archive")
            if head["version"] > VERSION:
                raise Newer(
                    f"format version {head['version']}, and this release reads up to {VERSION}"
                )
            model = json.loads(text, object_hook=_Members(archive).resolve)["model"]
            yield model, range(1, VERSION + 1).index(head["version"]) + 1
    except Newer as newer:
        raise InputError(f"{path} has {newer}. Upgrade loan_analytics.") from None
    except _FAULTS as error:
        raise InputError(
            f"{path} is damaged, or is not a loan_analytics model ({type(error).__name__}: "
            f"{str(error)[:120]}). Save the model again."
        ) from error


class _Members:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._unread = set(archive.namelist())

    def resolve(self, value: dict[str, Any]) -> Any:
        if value.keys() == {"$array"}:
            return self.read(value["$array"])
        if value.keys() == {"$parts"}:
            return _Parts(self, value["$parts"])
        if value.keys() == {"$texts"}:
            data, lengths = map(self.read, value["$texts"])
            offsets = np.append(0, np.cumsum(lengths.clip(0), dtype=np.int64))
            texts = pa.LargeStringArray.from_buffers(
                len(lengths), pa.py_buffer(offsets), pa.py_buffer(data)
            )
            texts.validate(full=True)
            return np.where(lengths < 0, None, texts.to_numpy(zero_copy_only=False))
        return value

    def read(self, name: str) -> np.ndarray:
        self._unread.remove(name)  # once each, so that references cannot multiply memory
        with self._archive.open(name) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            size = self._archive.getinfo(name).file_size - member.tell()
            fits = math.prod(shape) * dtype.itemsize == size and max(shape) <= max(size, 2**16)
            if dtype.kind not in "biufM" or not fits:
                raise ValueError(f"{name} is not the array that it claims to be")
            member.seek(0)
            return np.lib.format.read_array(member, allow_pickle=False)


@dataclass(frozen=True)
class _Parts:
    """Arrays that are read one at a time."""

    members: _Members
    names: list[str]

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.members.read, self.names)
