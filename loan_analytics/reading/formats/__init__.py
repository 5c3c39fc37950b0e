"""The one table of file formats. A new format is a module here and a row in `FORMATS`."""

import os
import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from loan_analytics.core.errors import InputError
from loan_analytics.reading.formats import columnar as arrow
from loan_analytics.reading.formats import columnar as delta
from loan_analytics.reading.formats import columnar as parquet
from loan_analytics.reading.formats import packed, statistical, workbooks
from loan_analytics.reading.sources import Request, Source
from loan_analytics.reading.typed import TypedFile


class FileFormat(NamedTuple):
    """A format becomes delimited text, through `unpack` or `as_csv`, or has types, through `open`.

    A row with none of the three is a format that we name but do not read.
    """

    name: str
    endings: tuple[str, ...]  # for a table that is a folder, what marks it
    signature: bytes | None = None  # a pattern for its first bytes, used only in messages
    unpack: Callable[[Source, IO[bytes]], IO[bytes]] | None = None
    as_csv: Callable[[Source, IO[bytes], str], Iterator[str]] | None = None  # given a decimal mark
    open: Callable[[Source, Request], list[TypedFile]] | None = None

    @property
    def is_read(self) -> bool:
        return bool(self.unpack or self.as_csv or self.open)


PLAIN = FileFormat("text", (".csv", ".tsv", ".txt", ".data"), unpack=packed.as_it_is)
_STATISTICAL = statistical.open_statistical
FORMATS = [
    PLAIN,
    FileFormat("a gzip file", (".gz",), rb"\x1f\x8b", unpack=packed.gzip_stream),
    FileFormat("a bzip2 file", (".bz2",), rb"BZh\d1AY", unpack=packed.bzip2_stream),
    FileFormat("an xz file", (".xz",), rb"\xfd7zXZ", unpack=packed.xz_stream),
    FileFormat("a Zstandard file", (".zst",), rb"\(\xb5/\xfd", unpack=packed.zstandard_stream),
    FileFormat(
        "an Excel workbook", (".xlsx", ".xlsm"),
        rb"PK\x03\x04.{26}(\[Content_T|_rels/|docProps/|xl/)", as_csv=workbooks.xlsx_as_csv,
    ),
    FileFormat("an Excel 97 workbook", (".xls",), rb"\xd0\xcf\x11", as_csv=workbooks.xls_as_csv),
    FileFormat("a zip archive", (".zip",), rb"PK\x03\x04", unpack=packed.zip_member),
    FileFormat(
        "a Parquet file", (".parquet", ".parq", ".pq"), rb"PAR1\x15", open=parquet.open_parquet
    ),
    FileFormat(
        "an Arrow file", (".feather", ".arrow", ".ipc"), rb"ARROW1\0", open=arrow.open_arrow
    ),
    FileFormat("a SAS file", (".sas7bdat",), rb"\0{12}\xc2\xea", open=_STATISTICAL),
    FileFormat(
        "a SAS transport file", (".xpt",), rb"HEADER RECORD\*{7}", open=_STATISTICAL
    ),
    FileFormat("a Stata file", (".dta",), rb"<stata_dta>", open=_STATISTICAL),
    FileFormat(
        "an SPSS file", (".sav", ".zsav", ".por"), rb"\$FL[23]@", open=_STATISTICAL
    ),
    FileFormat("an OpenDocument or Numbers workbook", (".ods", ".numbers")),
    FileFormat("a binary Excel workbook", (".xlsb",)),
    FileFormat("a JSON file", (".json", ".jsonl", ".ndjson")),
    FileFormat("an XML or HTML file", (".xml", ".html", ".htm"), rb"(?i)<\?xml |<!doctype html"),
    FileFormat("an Avro file", (".avro",), rb"Obj\x01"),
    FileFormat("an ORC file", (".orc",)),
    FileFormat("an R file", (".rds", ".rdata", ".rda")),
    FileFormat("a Python pickle", (".pkl", ".pickle"), rb"\x80[\x02-\x05]"),
    FileFormat("an HDF5 file", (".h5", ".hdf5"), rb"\x89HDF"),
    FileFormat(
        "a database", (".sqlite", ".db", ".duckdb", ".mdb", ".accdb", ".dbf"), rb"SQLite format 3\0"
    ),
    FileFormat("a PDF or Word document", (".pdf", ".docx", ".doc"), rb"%PDF-"),
    FileFormat("a tar archive", (".tar", ".tgz"), rb".{257}ustar(\0| {2}\0)"),
    FileFormat("a 7z, RAR or LZ4 archive", (".7z", ".rar", ".lz4"), rb"7z\xbc\xaf|Rar!\x1a"),
]  # fmt: skip
FOLDER_FORMATS = {
    row.endings[0]: row
    for row in [
        FileFormat("a Delta table", ("_delta_log",), open=delta.open_delta),
        FileFormat("an Iceberg table", ("metadata/*.metadata.json",)),
        FileFormat("a Hudi table", (".hoodie",)),
    ]
}

_BY_ENDING = {ending: row for row in FORMATS for ending in row.endings} | FOLDER_FORMATS
TABLE_ENDINGS = {ending for row in FORMATS if row.is_read for ending in row.endings}
TEXT_ENDINGS = {ending for ending in TABLE_ENDINGS if not _BY_ENDING[ending].open}
# It has zeros too, but starts with a byte order mark, or with letters between them.
_UTF_16 = re.compile(rb"\xff\xfe|\xfe\xff|\0?[^\0]\0[^\0]\0")


def format_of(source: Source) -> FileFormat:
    """Tell a file's format by its ending. One that we do not know is taken for text."""
    found = _BY_ENDING.get(source.ending, PLAIN)
    if not found.is_read:
        raise _unread(f"{source.name} is {found.name}")
    return found


def refuse_other_than_text(source: Source, head: bytes, in_utf8: bool) -> None:
    """Name what a file really is, where its first bytes or its inner ending show it."""
    is_packed = format_of(source) is not PLAIN
    inner = os.path.splitext(source.member or os.path.splitext(source.path)[0])[1].lower()
    signed = (row for row in FORMATS if row.signature and re.match(row.signature, head, re.S))
    found = next(signed, _BY_ENDING.get(inner, PLAIN) if is_packed else PLAIN)
    said = f"{source.name} {'holds' if is_packed else 'is'}"
    if not found.is_read:
        raise _unread(f"{said} {found.name}")
    if found is not PLAIN:
        remedy = "Unpack it first" if is_packed else f"Give it the ending {found.endings[0]}"
        raise InputError(f"{said} {found.name}. {remedy}.")
    undecodable = "\ufffd" in head.decode(errors="replace")[:-1]  # the last may be cut in two
    if in_utf8 and undecodable and b"\0" in head and not _UTF_16.match(head):
        raise _unread(f"{said} binary data")


def _unread(what: str) -> InputError:
    remedy = "Save it as CSV, Parquet or xlsx"
    if what.endswith("a database"):
        remedy += ", or for SQLite give sqlite:///FILE and a `query`"
    return InputError(f"{what}, a format that this package does not read. {remedy}.")
