"""Write results whole or not at all, with users' text kept as text."""

import os
import pickle
import shutil
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any, Generic, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from loan_analytics.core.columns import LABELS, STORED_LABELS
from loan_analytics.core.notes import warn
from loan_analytics.core.overwriting import (
    INCOMPLETE,
    RECORD,
    REPORT,
    SUMMARY,
    UNFINISHED,
    FileKind,
    PathLike,
    check_file,
    check_folder,
    check_writable,
    checksum_of,
    exists,
    record_text,
    unread_edits,
)
from loan_analytics.core.stopping import uninterrupted
from loan_analytics.core.urls import is_remote, place

_ROWS_AT_A_TIME = 2**16
_FORMULA = r"(?s)\s*[=+\-@].*|[\t\r].*"
_NUMBER = r"[+-]?\d+\.?\d*([eE][+-]?\d+)?"


@contextmanager
def whole_file(path: PathLike, kind: FileKind) -> Iterator[Path]:
    """Give a draft path, whose file replaces `path` only if the block succeeds."""
    path = place(path)
    check_file(path, kind)
    with _draft_in(path.parent) as draft:
        yield draft / path.name
        _flush(draft / path.name)
        if is_remote(path):
            _remove_parts(path)
            _upload(draft / path.name, path)
        else:
            (draft / path.name).replace(path)


@contextmanager
def whole_parts(path: Any, kind: FileKind) -> Iterator[Path]:
    """Give a draft folder in an object store, whose parts replace `path` if the block succeeds."""
    check_file(path, kind)
    draft = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        yield draft
        path.fs.invalidate_cache()
        if path.is_file():
            path.unlink()
        (path / INCOMPLETE).write_text("Not all parts of this table were written.")
        for old in [each for each in path.iterdir() if each.name != INCOMPLETE]:
            old.unlink()
        for part in list(draft.iterdir()):
            path.fs.cp_file(part.path, (path / part.name).path)  # within the store
        (path / INCOMPLETE).unlink()
    finally:
        path.fs.invalidate_cache()
        _remove_parts(draft)


def _remove_parts(path: Any) -> None:
    if path.is_dir():
        path.fs.rm(path.path, recursive=True)


def _upload(file: Path, to: Any) -> None:
    """Upload a file. The store makes an object appear whole or not at all."""
    to.fs.put_file(str(file), to.path)


def _upload_folder(new: Path, folder: Any, job: str, names: list[str], earlier: list[str]) -> None:
    """Replace a job's results where nothing can be renamed.

    The summary and the report go first and come last, so that a folder without them is known to
    be half-written. The record then still says which files are the job's own.
    """
    record, covers = folder / RECORD, (REPORT, SUMMARY)
    record.write_text(record_text(folder, job, dict.fromkeys([*earlier, *names], UNFINISHED)))
    for name in sorted(earlier, key=lambda name: name not in covers):
        (folder / name).unlink()
    for name in sorted(names, key=lambda name: name in covers):
        _upload(new / name, folder / name)
    record.write_text(record_text(folder, job, {n: checksum_of(folder / n) for n in names}))


@contextmanager
def whole_folder(folder: PathLike, job: str) -> Iterator[Path]:
    """Give a draft folder, whose files move into `folder` only if the block succeeds.

    The files of the job's earlier run go, so that two results never mix. Any other file stays.
    """
    folder = place(folder)
    with _draft_in(folder) as draft:
        new, old = draft / "new", draft / "old"
        new.mkdir()
        yield new
        files = sorted(path for path in new.rglob("*") if path.is_file())
        checksums = {path.relative_to(new).as_posix(): checksum_of(path) for path in files}
        earlier = check_folder(folder, job, checksums)
        edited = {}
        for name in unread_edits(folder, job):
            copies = ((folder / name).with_suffix(f".{number}.toml") for number in count(1))
            edited[name] = next(path for path in copies if not exists(path))
            warn(f"This run did not read the edited {name}, which is now {edited[name]}.")
        if is_remote(folder):
            for name, kept in edited.items():
                kept.write_bytes((folder / name).read_bytes())
            _upload_folder(new, folder, job, list(checksums), earlier)
            return
        (new / RECORD).write_text(record_text(folder, job, checksums), encoding="utf-8")
        written = [*checksums, RECORD]
        for name in written:
            _flush(new / name)
        stale = {n for n in (*written, *earlier) if (folder / n).is_file()}
        aside = {name: old / name for name in stale} | edited
        moves = [(folder / name, target) for name, target in aside.items()]
        moves += [(new / name, folder / name) for name in written]
        with uninterrupted(), ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.replace(target)
                undo.callback(target.replace, source)
            undo.pop_all()
        for name in stale:
            with suppress(OSError):
                (folder / name).parent.rmdir()


def write_rows(table: pd.DataFrame, file: IO[str] | Path, sep: str, header: bool = True) -> None:
    """Write delimited text in which no cell can run as a spreadsheet formula."""
    if isinstance(file, Path):
        with file.open("w", encoding="utf-8", newline="") as opened:
            write_rows(table, opened, sep, header)
        return
    if header:
        write_rows(pd.DataFrame([list(map(str, table.columns))]), file, sep, header=False)
    # Arrow spells numbers and joins cells several times as fast as pandas does.
    cells = [_cells(column, sep) for _, column in table.items()]
    nothing = '""' if len(cells) == 1 else ""  # an empty line would be no row
    for start in range(0, len(table), _ROWS_AT_A_TIME):
        some = [each[start : start + _ROWS_AT_A_TIME].fill_null(nothing) for each in cells]
        lines = pc.binary_join_element_wise(*some, pa.scalar(sep, pa.large_string()))
        lines = lines.combine_chunks() if isinstance(lines, pa.ChunkedArray) else lines
        together = pa.ListArray.from_arrays([0, len(lines)], lines)
        print(pc.binary_join(together, pa.scalar("\n", lines.type))[0].as_py(), file=file)


def write_blocks(blocks: Iterable[pd.DataFrame], path: Path) -> None:
    """Write one table, a block at a time, as Parquet, TSV or CSV by the path's ending.

    A Parquet file keeps what the first block's `attrs` say of the meaning of its labels.
    """
    with ExitStack() as files:
        writer: Any = None
        for block in blocks:
            first = writer is None
            if path.suffix.lower() == ".parquet":
                labels = block.attrs.pop(LABELS, {})
                table = pa.Table.from_pandas(block, preserve_index=False)
                if first:
                    stored = {STORED_LABELS + key: text for key, text in labels.items()}
                    schema = table.schema.with_metadata(table.schema.metadata | stored)
                    writer = files.enter_context(pq.ParquetWriter(path, schema))
                writer.write_table(table.cast(writer.schema))
            else:
                if first:
                    writer = files.enter_context(path.open("w", encoding="utf-8", newline=""))
                write_rows(block, writer, "\t" if path.suffix.lower() == ".tsv" else ",", first)


def _cells(column: pd.Series, sep: str) -> pa.Array:
    if column.dtype.kind in "iuf":
        text = pa.array(column, from_pandas=True).cast(pa.large_string())
        if column.dtype.kind != "f":
            return text
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))  # they must read back as floats
        return pc.if_else(whole, pc.binary_replace_slice(text, 99, 99, ".0"), text)
    is_coded = isinstance(column.dtype, pd.CategoricalDtype)
    rows, distinct = pd.factorize(column if is_coded else column.astype("string[pyarrow]"))
    distinct = distinct.astype("string[pyarrow]")
    text = pa.array(distinct, pa.large_string())
    if pc.any(pc.match_substring_regex(text, rf'^[\s=+\-@]|^$|["\r\n{sep}]')).as_py():
        text = _escaped(pd.Series(distinct), sep)
    return text.take(pa.array(rows, mask=rows < 0))


def _escaped(text: pd.Series, sep: str) -> pa.Array:
    risky = text.str.fullmatch(_FORMULA) & ~text.str.fullmatch(_NUMBER)
    # A bare carriage return is not quoted, and would start a new row in a spreadsheet.
    text = text.mask(risky, "'" + text).str.replace(r"\r\n?", "\n", regex=True)
    quoted = '"' + text.str.replace('"', '""') + '"'
    text = text.mask(text.str.contains(f'["\\n{sep}]'), quoted).mask(text == "")
    return pa.array(text, pa.large_string())


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    if is_remote(folder):
        folder = Path(tempfile.gettempdir())
    check_writable(folder)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=folder))
    try:
        yield draft
    finally:
        with uninterrupted():
            shutil.rmtree(draft, ignore_errors=True)
            for path in created:
                with suppress(OSError):
                    path.rmdir()


def _flush(path: Path) -> None:
    # Some file systems report a full disk only here.
    with path.open("rb+") as file:
        os.fsync(file.fileno())


# Hold more than the client's memory should, in a nameless temporary file.

T = TypeVar("T")

_IN_MEMORY = 2**23


class Spool(Generic[T]):
    """Objects of our own, to be read back one at a time. The file goes when this does."""

    def __init__(self, values: Iterable[T]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self._starts = []
        for value in values:
            self._starts.append(self._file.tell())
            pickle.dump(value, self._file, protocol=5)

    def __getitem__(self, place: int) -> T:
        with self._lock:
            self._file.seek(self._starts[place])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self._starts)))

    def __reduce__(self) -> Any:
        return Spool, (list(self),)

    def __del__(self) -> None:
        self._file.close()
